"""Reads the text of an object key, so that no key comes twice and none dodges its schema."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Hashable, Sequence
from typing import TYPE_CHECKING, cast

from guided.fsm.position import Position, Reader

if TYPE_CHECKING:
    from guided.schema.objects import BeforeKey

# The whole characters at the start of a string's inside. The lexeme has checked all else.
_WHOLE_CHARACTERS = re.compile(
    rb"""(?: [^\\\xc0-\xff]
           | [\xc0-\xdf]. | [\xe0-\xef].. | [\xf0-\xff]...
           | \\[^u] | \\u[dD][89abAB]..\\u.... | \\u(?![dD][89abAB])....
         )*""",
    re.VERBOSE | re.DOTALL,
)


class KeyReader(Reader):
    __slots__ = ("awaited", "before", "pending", "text")

    delimiter = ord('"')

    def __init__(self, before: BeforeKey, text: str, pending: bytes, awaited: Collection[str]):
        self.before = before
        self.text = text
        self.pending = pending
        self.awaited = awaited

    @staticmethod
    def decode(text: bytes) -> str | None:
        try:
            return cast(str, json.loads('"' + text.decode()))
        except ValueError:
            return None

    def read(self, data: bytes) -> KeyReader:
        data, pending = self.pending + data, b""
        if data.isascii() and b"\\" not in data:
            more = data.decode()
        else:
            length = cast("re.Match[bytes]", _WHOLE_CHARACTERS.match(data)).end()
            more, pending = self.decode(data[:length] + b'"') or "", data[length:]
        awaited = [rest[len(more) :] for rest in self.awaited if rest.startswith(more)]
        return KeyReader(self.before, self.text + more, pending, awaited)

    def finish(self, data: bytes) -> Position | None:
        if data == b'"':
            return self.before.after_key(self.text)
        return self.before.after_key(self.text + (self.decode(self.pending + data) or ""))

    def stand_in(self) -> Position:
        return self.before.after_other_key()

    def merge_key(self) -> Hashable:
        return self.before.merge_key(), self.text, self.pending

    def merged(self, others: Sequence[Position]) -> Position:
        before = self.before.merged([cast(KeyReader, each).before for each in others])
        before.expand()
        return KeyReader(cast("BeforeKey", before), self.text, self.pending, self.awaited)
