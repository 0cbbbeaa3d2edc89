"""Reads the text of a string whose value decides what may follow: a key, or a unique item."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple, cast

from guided.fsm.language import Outlined, Position, Reader
from guided.schema.algebra.prefix_index import rests_after
from guided.schema.json.frames import InFrame

# Longer lists are worked out anew each time, or a large object's states would each hold one.
_MAX_KEPT = 64
# A longer text is set aside, or the states within one long key would each hold a copy of it.
_MAX_COPIED = 256

# The whole characters at the start of a string's inside. The lexeme has checked all else.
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
    """Where a string that is read stands. It decides where each text leads.

    Its `outlines` are those of the position after any other text.
    """

    __slots__ = ()

    def special_texts(self, prefix: str) -> Collection[str]:
        """What is left after `prefix` of each text that needs its own answer."""
        raise NotImplementedError

    def after_text(self, text: str) -> Position | None:
        raise NotImplementedError

    def after_other_text(self) -> Position:
        raise NotImplementedError


class StringReader(Reader):
    __slots__ = ("_awaited", "_stand_in", "earlier", "pending", "slot", "text")

    delimiter = ord('"')

    def __init__(
        self,
        slot: StringSlot,
        text: str = "",
        pending: bytes = b"",
        awaited: Collection[str] | None = None,
        stand_in: Position | None = None,
        earlier: _Piece | None = None,
    ) -> None:
        self.slot = slot
        self.earlier = earlier  # the pieces that came before `text`
        self.text = text
        self.pending = pending
        self._awaited = awaited
        self._stand_in = stand_in

    def awaited(self) -> Collection[str]:
        awaited = self._awaited
        if awaited is None:
            awaited = self.slot.special_texts(self._whole_text())
            if len(awaited) <= _MAX_KEPT:
                self._awaited = awaited
        return awaited

    @staticmethod
    def decode(text: bytes) -> str | None:
        try:
            return cast(str, json.loads('"' + text.decode()))
        except ValueError:
            return None

    def read(self, data: bytes) -> StringReader:
        data, pending = self.pending + data, b""
        if data.isascii() and b"\\" not in data:
            more = data.decode()
        else:
            length = cast("re.Match[bytes]", _WHOLE_CHARACTERS.match(data)).end()
            more, pending = self.decode(data[:length] + b'"') or "", data[length:]
        awaited = self._awaited and rests_after(more, self._awaited)
        text, earlier = self.text + more, self.earlier
        if len(text) > _MAX_COPIED:
            text, earlier = "", _Piece(text, earlier)
        return StringReader(self.slot, text, pending, awaited, self._stand_in, earlier)

    def _whole_text(self) -> str:
        if (piece := self.earlier) is None:
            return self.text
        texts = [self.text]
        while piece is not None:
            text, piece = piece
            texts.append(text)
        return "".join(reversed(texts))

    def finish(self, data: bytes) -> Position | None:
        text = self._whole_text()
        if data == b'"':
            return self.slot.after_text(text)
        return self.slot.after_text(text + (self.decode(self.pending + data) or ""))

    def stand_in(self) -> Position:
        if self._stand_in is None:
            self._stand_in = self.slot.after_other_text()
        return self._stand_in

    def outlines(self) -> Sequence[Outlined | Position] | None:
        return self.slot.outlines()

    def merge_key(self) -> Hashable:
        return self.slot.merge_key(), self._whole_text(), self.pending

    def merged(self, others: Sequence[Position]) -> Position:
        slot = self.slot.merged([cast(StringReader, each).slot for each in others])
        return StringReader(
            cast(StringSlot, slot), self.text, self.pending, self._awaited, None, self.earlier
        )
