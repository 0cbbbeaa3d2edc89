"""Optional, for budgets: values from a long list, of which none may come twice."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from guided.fsm.language.lookups import Destinations, Dictionary
from guided.fsm.language.parser import ParserState

# Up to this many words are handled one by one.
SHORT_LISTING = 32
_SHORT_BYTES = 512  # in all


class Listing:
    """Numbered words, the shortest first. Several may spell one value."""

    def __init__(self, words: Sequence[tuple[bytes, Hashable]], quote: bytes) -> None:
        self.texts = [text for text, _ in words]
        self.values = [value for _, value in words]
        self.quote = quote  # what all the words begin and end with
        self.is_short = len(words) <= SHORT_LISTING and sum(map(len, self.texts)) <= _SHORT_BYTES
        firsts: dict[Hashable, int] = {}
        # For each word, the first that spells its value.
        self.first_words = np.array(
            [firsts.setdefault(value, number) for number, value in enumerate(self.values)], np.intp
        )
        self.numbers = firsts  # of each value's first word

    @cached_property
    def dictionaries(self) -> list[Dictionary]:
        """No word of a dictionary may begin another, as `1` does `12`. Those go by their length."""
        groups: dict[int, dict[int, tuple[bytes]]] = {}
        for number, text in enumerate(self.texts):
            groups.setdefault(0 if text.endswith(b'"') else len(text), {})[number] = (text,)
        return list(map(Dictionary, groups.values()))

    def spells(self, values: Iterable[Hashable]) -> NDArray[np.bool_]:
        """For each word, whether it is one of `values`."""
        flags = np.zeros(len(self.texts), np.bool_)
        flags[[number for number in map(self.numbers.get, values) if number is not None]] = True
        return flags.take(self.first_words)

    def others(self, values: Iterable[Hashable]) -> NDArray[np.intp]:
        """The first word of each value but those."""
        is_first = self.first_words == np.arange(len(self.texts))
        return np.flatnonzero(is_first & ~self.spells(values))


class Owed(NamedTuple):
    """`count` more values must come, each after `separator`. The first of `free` are shortest."""

    listing: Listing
    free: NDArray[np.intp]
    count: int  # type: ignore[assignment]
    separator: bytes
    then: ParserState
    are_captured: bool  # so that an earlier capture may have taken one
    is_ranked: bool  # `free` begins with those that must come, so the next cannot stand in for one


class OwesValues(ParserState):
    """Its completion is a part of a list, which spares a parser state for each value in it."""

    __slots__ = ()

    def owed(self) -> Owed | None:
        """None if nothing is owed, or if it is not that simple."""
        raise NotImplementedError


def owed_by(parser: ParserState) -> Owed | None:
    return parser.owed() if isinstance(parser, OwesValues) else None


class ListedDestinations(Destinations):
    """After each word of `listing` comes what `farthest` allows, less that word's value."""

    __slots__ = ()

    is_priced_in_bulk = True
    listing: Listing

    def nearest(self, words: int) -> int:
        return words & -words

    def values_in(self, text: bytes) -> Iterable[Hashable]:
        """All that a completion from `farthest` may have used."""
        raise NotImplementedError


class ListedWord(ParserState):
    """Where `destinations` lead after one word."""

    __slots__ = ()

    destinations: ListedDestinations
    number: int
