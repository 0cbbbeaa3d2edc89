"""What the lexers of GBNF and of llguidance's syntax share.

Their tokens are called *words*, to tell them from a model's.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from guided.composition import Token
from guided.grammar.rules import Location
from guided.util.text import LINE_BREAK
from guided.util.work import check_work

_MAX_TOKEN_IDS = 1 << 20
_TOKEN_IDS = re.compile(r"\s*([0-9]{1,10})\s*(?:-\s*([0-9]{1,10})\s*)?")


class Word(NamedTuple):
    kind: str  # a mark is its own kind
    text: str
    location: Location

    def location_at(self, offset: int) -> Location:
        lines = LINE_BREAK.split(self.text[:offset])
        column = len(lines[-1]) + (self.location.column if len(lines) == 1 else 1)
        return Location(self.location.line + len(lines) - 1, column)


class Places:
    def __init__(self, text: str) -> None:
        self._line_starts = [0, *(match.end() for match in LINE_BREAK.finditer(text))]

    def at(self, offset: int) -> Location:
        line = bisect_right(self._line_starts, offset)
        return Location(line, offset - self._line_starts[line - 1] + 1)


def token_of(word: Word) -> Token:
    """`<think>`, `<[1,5-9]>` or `<[*]>`; or any other, as in `!<think>` and `<[^1]>`."""
    name = word.text.removeprefix("!")
    negate = name != word.text
    if not (name.startswith("<[") and name.endswith("]>")):
        return Token(name, negate=negate)
    if name == "<[*]>" and not negate:
        return Token(negate=True)
    listed = name[2:-2].removeprefix("^")
    return Token(*token_ids(listed.split(","), word), negate=negate != (listed != name[2:-2]))


def token_ids(items: Iterable[str], word: Word) -> list[int]:
    found: list[int] = []
    for item in list(items) or [""]:
        match = _TOKEN_IDS.fullmatch(item)
        if match is None:
            raise word.location.error(f"expected a token id or a range of them, not {item!r:.40}")
        first, last = int(match[1]), int(match[2] or match[1])
        if last < first:
            raise word.location.error(f"the range {first}-{last} runs backwards")
        if len(found) + last - first >= _MAX_TOKEN_IDS:
            raise word.location.error(f"this names more than {_MAX_TOKEN_IDS:,} tokens")
        check_work(50 * (last - first + 1))
        found += range(first, last + 1)
    return found
