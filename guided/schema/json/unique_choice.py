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

from guided.fsm.language import Edge, Edges, ParserState
from guided.fsm.language.hints import HasUnavoidableBytes, unavoidable_bytes
from guided.fsm.language.lengths import length_of
from guided.fsm.language.measures import DistanceEdges, OneOfMany
from guided.fsm.language.states import Fixed
from guided.fsm.language.templates import BEFORE_HOLE, FilledTemplate, HasTemplates, Template
from guided.schema.algebra.constants import spellings
from guided.schema.algebra.ir import Constants, Scalar
from guided.schema.json.string_capture import StringCapture
from guided.schema.numerals.ranges import loaded_value
from guided.util.memo import STATES, CacheAccount

_SCALAR = re.compile(
    rb'"((?:[^"\\]|\\.)*")|(-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,9})?)|(true|false|null)'
)

_TEMPLATES = CacheAccount(STATES)
_templates: dict[Hashable, Template] = {}

_MAX_UNGROUPED = 32
_HEAD_BYTES = 2  # of a string, its quote and one more

# Each spelling, or what is left of it, with its value.
_Words = list[tuple[bytes, Scalar]]
# By their first bytes, which are none for those that are not grouped.
_Groups = dict[bytes, _Words]


class UniqueChoice(NamedTuple):
    """Any value but those `seen`. Budgets measure `default` in place of each `after_value`."""

    seen: Collection[Scalar]
    after_value: Callable[[Scalar], ParserState]
    default: Callable[[], ParserState]

    def templated(
        self, key: Hashable, make: Callable[[], ParserState], cost: int
    ) -> Sequence[FilledTemplate]:
        """The rest of the value, as a template that all choices share by `key`."""
        template = _templates.get(key) or _TEMPLATES.store(
            _templates, key, Template(make(), _TEMPLATES, has_exact_holes=False), cost
        )
        return ((template, (self.default(),)),)


@lru_cache(maxsize=8)
def scalars_in(text: bytes) -> frozenset[Scalar | None]:
    """All that the rest of a document holds, keys included. `text` starts right after a value."""
    return frozenset(
        StringCapture.decode(string) if string else loaded_value(number) if number else word
        for string, number, word in _SCALAR.findall(text)
    )


def listed_edges(shape: Constants, choice: UniqueChoice) -> Iterator[Edge]:
    if shape.groups is None:
        shape.groups = _grouped(shape.values)
    for head, words in shape.groups.items():
        if not head:
            yield from _edges(words, choice)
        elif free := tuple([text for text, value in words if value not in choice.seen]):
            yield head, _InGroup(words, free, choice)


def _grouped(values: Iterable[Scalar]) -> _Groups:
    words = [(text, value) for value in values for text in spellings(value)]
    if len(words) <= _MAX_UNGROUPED:
        return {b"": words}
    groups: _Groups = {}
    for text, value in sorted(words, key=lambda word: length_of(word[0])):
        cut = _HEAD_BYTES if len(text) > _HEAD_BYTES else 0
        groups.setdefault(text[:cut], []).append((text[cut:], value))
    return groups


def _edges(words: _Words, choice: UniqueChoice) -> list[Edge]:
    seen = choice.seen
    return [(text, _AfterValue(value, choice)) for text, value in words if value not in seen]


class _InGroup(OneOfMany, HasTemplates, HasUnavoidableBytes):
    __slots__ = ("choice", "free", "words")

    def __init__(self, words: _Words, free: tuple[bytes, ...], choice: UniqueChoice) -> None:
        self.edges = None
        self.words = words
        self.free = free  # the shortest first
        self.choice = choice

    def find_edges(self) -> Edges:
        return tuple(_edges(self.words, self.choice))

    def distance_edges(self) -> DistanceEdges:
        return (self.way_out(),)

    def way_out(self) -> tuple[bytes, ParserState]:
        return self.free[0], self.choice.default()

    def goes_with(self, later: bytes) -> bool:
        value = next(value for text, value in self.words if text == self.free[0])
        return value not in scalars_in(later)

    def templates(self) -> Sequence[FilledTemplate]:
        return self.choice.templated(
            self.free,
            lambda: Fixed(tuple([(text, BEFORE_HOLE) for text in self.free])),
            500 + 120 * len(self.free),
        )

    def unavoidable_bytes(self) -> bytes:
        return unavoidable_bytes(self.choice.default())


class _AfterValue(OneOfMany, HasUnavoidableBytes):
    """Few are ever reached, so it puts off making the real parser state."""

    __slots__ = ("choice", "value")

    def __init__(self, value: Scalar, choice: UniqueChoice) -> None:
        self.edges = None
        self.value = value
        self.choice = choice

    def find_edges(self) -> Edges:
        return self.choice.after_value(self.value).expand()

    def distance_edges(self) -> DistanceEdges:
        return ((0, self.choice.default()),)

    def way_out(self) -> tuple[bytes, ParserState]:
        return b"", self.choice.default()

    def goes_with(self, later: bytes) -> bool:
        return self.value not in scalars_in(later)

    def unavoidable_bytes(self) -> bytes:
        return unavoidable_bytes(self.choice.default())
