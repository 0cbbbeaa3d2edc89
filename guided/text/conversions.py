"""Converts a date or an amount as a text has it into the JSON that a schema may want."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import TypeVar

from guided.text.dates import Calendar, Date, by_value
from guided.text.numbers import LONGEST, read_numbers
from guided.text.tokens import Occurrence, Tokens

Value = TypeVar("Value")

# A day and a month in either order, then a year. A version or an address has more parts, or fewer.
IN_FIGURES = re.compile(r"(?<![\w/.-])(\d\d?)([-/.])(\d\d?)\2(?:\d\d){1,2}(?!\w|[-/.]\d)")
_TWO_DIGIT_YEARS = range(1969, 2069)  # as POSIX reads them


def conversions(said: str, text: str) -> Iterator[list[str]]:
    """For each kind of value that `said` may be, its readings. `text` is what it was said of."""
    tokens = Tokens(said[:LONGEST])
    calendar = Calendar(tokens)
    days, times = _days(calendar, said, text), _only_place(calendar.times)
    clocks = [f"{hour:02}:{minute:02}:{second:02}" for hour, minute, second in times]
    yield [f'"{day}T{clock}"' for day in days for clock in clocks]
    yield [f'"{day}"' for day in days]
    yield [f'"{clock}"' for clock in clocks]
    if not days:
        numbers = [_spelt(each) for each in _only_place(by_value(read_numbers(tokens)))]
        yield numbers
        yield [f'"{each}"' for each in numbers]


def _spelt(number: Decimal) -> str:
    """`normalize` would round it to the precision of the caller's context."""
    digits = f"{number:f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def _only_place(found: Mapping[Value, list[Occurrence]]) -> list[Value]:
    """The readings of the longest occurrence, if all the others lie within it."""
    places = [(value, each) for value, own in found.items() for each in own if not each.needs]
    if not places:
        return []
    start, end = min(each.start for _, each in places), max(each.end for _, each in places)
    whole = [(value, each) for value, each in places if (each.start, each.end) == (start, end)]
    return [value for value, _ in sorted(whole, key=lambda pair: pair[1].cost)]


def _days(calendar: Calendar, said: str, text: str) -> list[str]:
    """The text's other dates give a year that is not said, and show if the day is first."""
    dates = [each for each in _only_place(calendar.dates) if each[2]]
    if len({year for year, _, _ in dates}) > 1:
        dates = [each for each in dates if each[0] in _TWO_DIGIT_YEARS]
    if dates and not dates[0][0]:
        years = {year for year, _, _ in Calendar(Tokens(text)).dates if year in _TWO_DIGIT_YEARS}
        dates = [(min(years), month, day) for _, month, day in dates] if len(years) == 1 else []
    dates = in_order_of(text, said, dates)
    return [f"{year:04}-{month:02}-{day:02}" for year, month, day in dict.fromkeys(dates)]


def in_order_of(text: str, said: str, dates: list[Date]) -> list[Date]:
    """Those readings of `said` that have the day where the text's other dates have it."""
    if (figures := IN_FIGURES.search(said)) and (place := _place_of_day(figures[2], text)):
        return [each for each in dates if each[2] == int(figures[place])] or dates
    return dates


def _place_of_day(separator: str, text: str) -> int | None:
    """Its group in `IN_FIGURES`, if the dates with that separator agree. Dots follow the day."""
    places = set()
    for each in IN_FIGURES.finditer(text):
        (month, _), (day, place) = sorted((int(each[n]), n) for n in (1, 3))
        if each[2] == separator and 1 <= month <= 12 < day <= 31:
            places.add(place)
    if not places and separator == ".":
        return 1
    return places.pop() if len(places) == 1 else None
