"""Captures a string whose value decides what may follow: a key, or a unique item.

In `{"x": 1, "x` the capture holds "x", so the closing quote leads nowhere. Any new key leads to the
default.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple, cast

from guided.fsm.language import ParserState
from guided.fsm.language.captures import Capture
from guided.fsm.language.hints import Mergeable
from guided.fsm.language.templates import FilledTemplate, HasTemplates
from guided.schema.algebra.prefix_index import rests_after
from guided.schema.json.frames import InFrame

# Longer lists are worked out anew each time, or a large object's states would each hold one.
_MAX_KEPT = 64
# A longer text is set aside, or the states within one long key would each hold a copy of it.
_MAX_COPIED = 256

# The whole characters at the start of a string's inside. The lexer has checked all else.
_WHOLE_CHARACTERS = re.compile(
    rb"""(?: [^\\\xc0-\xff]
           | [\xc0-\xdf]. | [\xe0-\xef].. | [\xf0-\xff]...
           | \\[^u] | \\u[dD][89abAB]..\\u.... | \\u(?![dD][89abAB])....
         )*""",
    re.VERBOSE | re.DOTALL,
)


class _Piece(NamedTuple):
    """A part of a long text that has been set aside."""

    text: str
    earlier: _Piece | None


class StringSlot(InFrame):
    """The place of a captured string in its container, which decides where each text leads."""

    __slots__ = ()

    def special_texts(self, prefix: str) -> Collection[str]:
        """What is left after `prefix` of each text that needs its own answer."""
        raise NotImplementedError

    def after_text(self, text: str) -> ParserState | None:
        raise NotImplementedError

    def after_other_text(self) -> ParserState:
        raise NotImplementedError

    def templates(self) -> Sequence[FilledTemplate] | None:
        """Those of the parser state after any other text."""
        return None


class StringCapture(Capture, HasTemplates, Mergeable):
    __slots__ = ("_closed", "_default", "_special_cases", "earlier", "pending", "slot", "text")

    delimiter = ord('"')

    def __init__(
        self,
        slot: StringSlot,
        text: str = "",
        pending: bytes = b"",
        special_cases: Collection[str] | None = None,
        default: ParserState | None = None,
        earlier: _Piece | None = None,
    ) -> None:
        self.slot = slot
        self.earlier = earlier  # the pieces that came before `text`
        self.text = text
        self.pending = pending
        self._special_cases = special_cases
        self._default = default
        self._closed: ParserState | None = None

    def special_cases(self) -> Collection[str]:
        special_cases = self._special_cases
        if special_cases is None:
            special_cases = self.slot.special_texts(self._whole_text())
            if len(special_cases) <= _MAX_KEPT:
                self._special_cases = special_cases
        return special_cases

    @staticmethod
    def decode(text: bytes) -> str | None:
        try:
            return cast(str, json.loads('"' + text.decode()))
        except ValueError:
            return None

    def read(self, data: bytes) -> StringCapture:
        data, pending = self.pending + data, b""
        if data.isascii() and b"\\" not in data:
            more = data.decode()
        else:
            length = cast("re.Match[bytes]", _WHOLE_CHARACTERS.match(data)).end()
            more, pending = self.decode(data[:length] + b'"') or "", data[length:]
        special_cases = self._special_cases and rests_after(more, self._special_cases)
        text, earlier = self.text + more, self.earlier
        if len(text) > _MAX_COPIED:
            text, earlier = "", _Piece(text, earlier)
        return StringCapture(self.slot, text, pending, special_cases, self._default, earlier)

    def _whole_text(self) -> str:
        if (piece := self.earlier) is None:
            return self.text
        texts = [self.text]
        while piece is not None:
            text, piece = piece
            texts.append(text)
        return "".join(reversed(texts))

    def finish(self, data: bytes) -> ParserState | None:
        if data == b'"':  # kept, since the mask has most likely expanded it already
            self._closed = self._closed or self.slot.after_text(self._whole_text())
            return self._closed
        return self.slot.after_text(self._whole_text() + (self.decode(self.pending + data) or ""))

    def default(self) -> ParserState:
        if self._default is None:
            self._default = self.slot.after_other_text()
        return self._default

    def templates(self) -> Sequence[FilledTemplate | ParserState] | None:
        return self.slot.templates()

    def merge_key(self) -> Hashable:
        return self.slot.merge_key(), self._whole_text(), self.pending

    def merged(self, others: Sequence[ParserState]) -> ParserState:
        slot = self.slot.merged([cast(StringCapture, each).slot for each in others])
        return StringCapture(
            cast(StringSlot, slot), self.text, self.pending, self._special_cases, None, self.earlier
        )
