"""What a unique value may be, and the parser states for one from a list, such as an `enum`.

What follows depends on the value. A short list has an edge for each value that is left, and a long
one is a lookup.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple, cast

import numpy as np

from guided.fsm.language import Edge, Edges, ParserState
from guided.fsm.language.hints import HasUnavoidableBytes, unavoidable_bytes
from guided.fsm.language.listings import (
    ListedDestinations,
    ListedWord,
    Listing,
    Owed,
    OwesValues,
    owed_by,
)
from guided.fsm.language.lookups import Lookup
from guided.fsm.language.measures import DistanceEdges, OneOfMany
from guided.fsm.language.templates import FilledTemplate, Template
from guided.schema.algebra.ir import Scalar
from guided.schema.json.string_capture import StringCapture
from guided.schema.numerals.ranges import loaded_value
from guided.util.memo import STATES, CacheAccount

_SCALAR = re.compile(
    rb'"((?:[^"\\]|\\.)*")|(-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,9})?)|(true|false|null)'
)

_TEMPLATES = CacheAccount(STATES)
_templates: dict[Hashable, Template] = {}


class UniqueChoice(NamedTuple):
    """Any value but those `seen`. Budgets measure `default` in place of each `after_value`."""

    seen: Iterable[Scalar]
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


def listed_edges(listing: Listing, choice: UniqueChoice) -> list[Edge]:
    destinations, is_free = _Values(listing, choice), ~listing.spells(choice.seen)
    if listing.is_short:
        numbers = is_free.nonzero()[0].tolist()
        return [(listing.texts[number], destinations.after_word(number)) for number in numbers]
    words = int.from_bytes(np.packbits(is_free, bitorder="little").tobytes(), "little")
    offers = [dictionary.offering(words) for dictionary in listing.dictionaries]
    return [(entries, Lookup(entries, destinations)) for entries in offers if entries]


class _Values(ListedDestinations):
    def __init__(self, listing: Listing, choice: UniqueChoice) -> None:
        self.listing = listing
        self.choice = choice

    def after_word(self, number: int) -> ParserState:
        return _AfterValue(self, number)

    def farthest(self) -> ParserState:
        return self.choice.default()

    def values_in(self, text: bytes) -> Iterable[Hashable]:
        return scalars_in(text)

    @cached_property
    def owed(self) -> Owed | None:
        return owed_by(self.choice.default())


class _AfterValue(OneOfMany, ListedWord, OwesValues, HasUnavoidableBytes):
    """Few are ever reached, so it puts off making the real parser state."""

    __slots__ = ("destinations", "number")

    destinations: _Values

    def __init__(self, destinations: _Values, number: int) -> None:
        self.edges = None
        self.destinations = destinations
        self.number = number

    @property
    def _value(self) -> Scalar:
        return cast(Scalar, self.destinations.listing.values[self.number])

    def find_edges(self) -> Edges:
        return self.destinations.choice.after_value(self._value).expand()

    def distance_edges(self) -> DistanceEdges:
        return ((0, self.destinations.farthest()),)

    def way_out(self) -> tuple[bytes, ParserState]:
        return b"", self.destinations.farthest()

    def goes_with(self, later: bytes) -> bool:
        return self._value not in scalars_in(later)

    def owed(self) -> Owed | None:
        if (owed := self.destinations.owed) is None:
            return None
        if owed.is_ranked:
            return owed_by(self.destinations.choice.after_value(self._value))
        return owed._replace(free=owed.free[owed.free != owed.listing.numbers.get(self._value, -1)])

    def unavoidable_bytes(self) -> bytes:
        return unavoidable_bytes(self.destinations.farthest())
