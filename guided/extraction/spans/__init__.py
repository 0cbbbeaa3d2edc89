"""Finds where in a text each value stands.

`strings` and `guided.text` find every occurrence of a value, and `choice` picks one.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from guided.extraction.fields import Span
from guided.extraction.spans.choice import Sought, choose
from guided.extraction.spans.labels import key_words
from guided.extraction.spans.strings import Strings
from guided.text.dates import Calendar, by_value
from guided.text.numbers import LONGEST, read_numbers
from guided.text.tokens import Occurrence, Tokens

_NUMERAL = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,3})?")


class Wanted(NamedTuple):
    path: tuple[str | int, ...]  # keys and indexes from the root
    value: str | int | float | Decimal  # JSON data, as the model wrote it: a date is an ISO string
    words: str = ""  # the schema's title and description of it


def locate(text: str, wanted: Sequence[Wanted]) -> list[Span | None]:
    """The span of each value, or None. `wanted` is in the order in which they were written."""
    if not wanted:
        return []
    finder = _Finder(Tokens(text))
    sought = []
    for path, value, description in wanted:
        words = key_words(path, description)
        sought.append(Sought(path, words, finder.find(value, frozenset(words))))
    return [place and Span(place.start, place.end) for place in choose(finder.tokens, sought)]


class _Finder:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self._strings, self._calendar = Strings(tokens), Calendar(tokens)
        self._found: dict[str, tuple[list[Occurrence], frozenset[str]]] = {}
        self._usable: dict[tuple[str, frozenset[str]], tuple[Occurrence, ...]] = {}

    def find(self, value: object, words: frozenset[str]) -> tuple[Occurrence, ...]:
        """A value's occurrences in order, for a key with these words."""
        written = _written(value)
        if written not in self._found:
            found = sorted(self._search(written), key=lambda each: (each.start, -each.end))
            self._found[written] = found, frozenset().union(*{place.needs for place in found})
        found, needs = self._found[written]
        key = written, needs & words
        if key not in self._usable:
            usable: dict[int, Occurrence] = {}
            for place in found:
                if not place.needs or place.needs & words:
                    usable.setdefault(place.start, place)
            self._usable[key] = tuple(usable.values())
        return self._usable[key]

    def _search(self, value: str) -> list[Occurrence]:
        if len(value) <= LONGEST and _NUMERAL.fullmatch(value):
            text = self.tokens.text
            found = [
                place._replace(cost=place.cost + 0.2 * (text[place.start : place.end] != value))
                for place in self._numbers.get(Decimal(value), [])
            ]
            is_identifier = len(value) >= 5 and value.isdecimal()
            return self._strings.respaced(value) if is_identifier and not found else found
        dated = self._calendar.find(value)
        return self._strings.find(value) if dated is None else dated or self._strings.quoted(value)

    @cached_property
    def _numbers(self) -> dict[Decimal, list[Occurrence]]:
        return by_value(read_numbers(self.tokens))


def _written(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return ""
    # By way of Decimal, as Python refuses to print an integer of thousands of digits.
    number = Decimal(str(value) if isinstance(value, float) else value)
    return str(number).removesuffix(".0") if number.is_finite() else ""
