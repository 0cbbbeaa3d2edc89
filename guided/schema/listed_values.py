"""Positions for a unique value that comes from a list, such as an `enum`.

What follows depends on the value, so each needs an edge of its own, at every item. A long list is
therefore grouped by how its values start. An item changes one group, and the others keep their
outlines, so that only a group that the text enters is opened.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from guided.fsm.lengths import length_of
from guided.fsm.outlines import Outlined
from guided.fsm.position import BEFORE_HOLE, Edge, Edges, Fixed, OneOfMany, Position, Shortcuts
from guided.schema.constants import spellings
from guided.schema.offers import Offer, scalars_in
from guided.schema.shapes import Constants, Scalar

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
