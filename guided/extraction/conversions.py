"""Converts a date or an amount as a text has it into the JSON that a schema may want."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import TypeVar

from guided.extraction.spans.dates import Calendar, by_value
from guided.extraction.spans.numbers import LONGEST, read_numbers
from guided.extraction.spans.tokens import Occurrence, Tokens

Value = TypeVar("Value")

_DAY_FIRST = re.compile(r"(?<![\d/.-])(?:1[3-9]|2\d|3[01])[-/.]\d\d?[-/.]\d\d|\d\.\d\d?\.\d\d")
_MONTH_FIRST = re.compile(r"(?<![\d/.-])(?:0?\d|1[012])[-/](?:1[3-9]|2\d|3[01])[-/]\d\d")
_TWO_DIGIT_YEARS = range(1969, 2069)  # as POSIX reads them


def conversions(said: str, text: str) -> Iterator[list[str]]:
    """For each kind of value that `said` may be, its readings. `text` is what it was said of."""
    tokens = Tokens(said[:LONGEST])
    calendar = Calendar(tokens)
    days, times = _days(calendar, text), _only_place(calendar.times)
    clocks = [f"{hour:02}:{minute:02}:{second:02}" for hour, minute, second in times]
    yield [f'"{day}T{clock}"' for day in days for clock in clocks]
    yield [f'"{day}"' for day in days]
    yield [f'"{clock}"' for clock in clocks]
    if not days:
        numbers = [f"{each.normalize():f}" for each in _only_place(by_value(read_numbers(tokens)))]
        yield numbers
        yield [f'"{each}"' for each in numbers]


def _only_place(found: Mapping[Value, list[Occurrence]]) -> list[Value]:
    """The readings of the longest occurrence, if all the others lie within it."""
    places = [(value, each) for value, own in found.items() for each in own if not each.needs]
    if not places:
        return []
    start, end = min(each.start for _, each in places), max(each.end for _, each in places)
    whole = [(value, each) for value, each in places if (each.start, each.end) == (start, end)]
    return [value for value, _ in sorted(whole, key=lambda pair: pair[1].cost)]


def _days(calendar: Calendar, text: str) -> list[str]:
    """A year that is not said is the text's only one. Its other dates say if the day is first."""
    dates = [each for each in _only_place(calendar.dates) if each[2]]
    if len({year for year, _, _ in dates}) > 1:
        dates = [each for each in dates if each[0] in _TWO_DIGIT_YEARS]
    if dates and not dates[0][0]:
        years = set(re.findall(r"(?<![\d.,])(?:19|20)\d\d(?!\d)", text))
        dates = [(int(*years), month, day) for _, month, day in dates] if len(years) == 1 else []
    is_day_first, is_month_first = _DAY_FIRST.search(text), _MONTH_FIRST.search(text)
    if len(dates) == 2 and bool(is_day_first) != bool(is_month_first):
        dates = dates[1:] if is_day_first else dates[:1]
    return [f"{year:04}-{month:02}-{day:02}" for year, month, day in dates]
