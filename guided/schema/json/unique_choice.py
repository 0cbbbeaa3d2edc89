"""What a unique value may be, and the parser states for one from a list, such as an `enum`.

What follows depends on the value, so each needs an edge of its own, at every item. A long list is
therefore grouped by how its values start. An item changes one group, and the others keep their
templates, so that only a group that the text enters is opened.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from guided.fsm.language import (
    BEFORE_HOLE,
    Edge,
    Edges,
    Fixed,
    OneOfMany,
    Outline,
    Outlined,
    Position,
    Shortcuts,
    length_of,
)
from guided.schema.algebra.constants import spellings
from guided.schema.algebra.ir import Constants, Scalar
from guided.schema.json.string_capture import StringReader
from guided.schema.numerals.ranges import loaded_value
from guided.util.memo import STATES, Ledger

_SCALAR = re.compile(
    rb'"((?:[^"\\]|\\.)*")|(-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,9})?)|(true|false|null)'
)

_OUTLINES = Ledger(STATES)
_outlines: dict[Hashable, Outline] = {}


class Offer(NamedTuple):
    """Any value but those `taken`. It leads to `after_value`, which is as long as `stand_in`."""

    taken: Collection[Scalar]
    after_value: Callable[[Scalar], Position]
    stand_in: Callable[[], Position]

    def outlined(
        self, key: Hashable, make: Callable[[], Position], cost: int
    ) -> Sequence[Outlined]:
        """The rest of the value, as an outline that all offers share by `key`."""
        outline = _outlines.get(key) or _OUTLINES.store(
            _outlines, key, Outline(make(), _OUTLINES, has_exact_holes=False), cost
        )
        return ((outline, (self.stand_in(),)),)


@lru_cache(maxsize=8)
def scalars_in(text: bytes) -> frozenset[Scalar | None]:
    """All that the rest of a document holds, keys included. `text` starts right after a value."""
    return frozenset(
        StringReader.decode(string) if string else loaded_value(number) if number else word
        for string, number, word in _SCALAR.findall(text)
    )


_MAX_UNGROUPED = 32
_HEAD_BYTES = 2  # of a string, its quote and one more

# Each spelling, or what is left of it, with its value.
_Words = list[tuple[bytes, Scalar]]
# By their first bytes, which are none for those that are not grouped.
_Groups = dict[bytes, _Words]


def listed_edges(shape: Constants, offer: Offer) -> Iterator[Edge]:
    if shape.groups is None:
        shape.groups = _grouped(shape.values)
    for head, words in shape.groups.items():
        if not head:
            yield from _edges(words, offer)
        elif free := tuple([text for text, value in words if value not in offer.taken]):
            yield head, _InGroup(words, free, offer)


def _grouped(values: Iterable[Scalar]) -> _Groups:
    words = [(text, value) for value in values for text in spellings(value)]
    if len(words) <= _MAX_UNGROUPED:
        return {b"": words}
    groups: _Groups = {}
    for text, value in sorted(words, key=lambda word: length_of(word[0])):
        cut = _HEAD_BYTES if len(text) > _HEAD_BYTES else 0
        groups.setdefault(text[:cut], []).append((text[cut:], value))
    return groups


def _edges(words: _Words, offer: Offer) -> list[Edge]:
    taken = offer.taken
    return [(text, _AfterValue(value, offer)) for text, value in words if value not in taken]


class _InGroup(OneOfMany):
    __slots__ = ("free", "offer", "words")

    may_have_outlines = True

    def __init__(self, words: _Words, free: tuple[bytes, ...], offer: Offer) -> None:
        self.edges = None
        self.words = words
        self.free = free  # the shortest first
        self.offer = offer

    def find_edges(self) -> Edges:
        return tuple(_edges(self.words, self.offer))

    def shortcuts(self) -> Shortcuts:
        return (self.way_out(),)

    def way_out(self) -> tuple[bytes, Position]:
        return self.free[0], self.offer.stand_in()

    def goes_with(self, later: bytes) -> bool:
        value = next(value for text, value in self.words if text == self.free[0])
        return value not in scalars_in(later)

    def outlines(self) -> Sequence[Outlined]:
        return self.offer.outlined(
            self.free,
            lambda: Fixed(tuple([(text, BEFORE_HOLE) for text in self.free])),
            500 + 120 * len(self.free),
        )

    def unavoidable_bytes(self) -> bytes:
        return self.offer.stand_in().unavoidable_bytes()


class _AfterValue(OneOfMany):
    """Few are ever reached, so it puts off making the real position."""

    __slots__ = ("offer", "value")

    def __init__(self, value: Scalar, offer: Offer) -> None:
        self.edges = None
        self.value = value
        self.offer = offer

    def find_edges(self) -> Edges:
        return self.offer.after_value(self.value).expand()

    def shortcuts(self) -> Shortcuts:
        return ((0, self.offer.stand_in()),)

    def way_out(self) -> tuple[bytes, Position]:
        return b"", self.offer.stand_in()

    def goes_with(self, later: bytes) -> bool:
        return self.value not in scalars_in(later)

    def unavoidable_bytes(self) -> bytes:
        return self.offer.stand_in().unavoidable_bytes()
