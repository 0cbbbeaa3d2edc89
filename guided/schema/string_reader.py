"""Reads the text of a string whose value decides what may follow: a key, or a unique item."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import cast

from guided.fsm.outlines import Outlined
from guided.fsm.position import Position, Reader
from guided.schema.frames import InFrame
from guided.schema.shapes import Scalar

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


class Taken:
    """The keys or items of a container so far. Linked, so that each adds one object."""

    __slots__ = ("count", "earlier", "is_member", "value")

    def __init__(self, value: Scalar, earlier: Taken | None, is_member: bool = False) -> None:
        self.is_member = is_member  # the value of an item's identifying key, not an item itself
        self.value = value
        self.earlier = earlier
        self.count: int = earlier.count + 1 if earlier else 1

    def __iter__(self) -> Iterator[Scalar]:
        return (link.value for link in self.links() if not link.is_member)

    def links(self) -> Iterator[Taken]:
        link: Taken | None = self
        while link is not None:
            yield link
            link = link.earlier


class StringSlot(InFrame):
    """Where a string that is read stands. It decides where each text leads.

    Its `outlines` are those of the position after any other text.
    """

    __slots__ = ()

    def special_texts(self) -> Collection[str]:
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
        earlier: Taken | None = None,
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
            awaited = self.slot.special_texts()
            if self.text or self.earlier:
                awaited = _after(self._whole_text(), awaited)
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
        awaited = self._awaited and _after(more, self._awaited)
        text, earlier = self.text + more, self.earlier
        if len(text) > _MAX_COPIED:
            text, earlier = "", Taken(text, earlier)
        return StringReader(self.slot, text, pending, awaited, self._stand_in, earlier)

    def _whole_text(self) -> str:
        return "".join([self.text, *map(str, self.earlier or ())][::-1])

    def finish(self, data: bytes) -> Position | None:
        text = self.text if self.earlier is None else self._whole_text()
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


def _after(prefix: str, texts: Collection[str]) -> list[str]:
    return [text[len(prefix) :] for text in texts if text.startswith(prefix)]
