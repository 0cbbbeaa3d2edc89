"""Shows a model the dates and times of a message in the spelling that it has to write.

A small model begins to copy "23 June 1912" whatever it is told, and the mask makes that 2366-06-23.
"""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from guided.chat import chats
from guided.chat.chats import Chat, Message
from guided.chat.time_zones import zone_in
from guided.text.conversions import in_order_of
from guided.text.dates import Calendar, Date, by_place
from guided.text.tokens import Tokens

_HEADING = "In ISO 8601:"
# A longer list would be a second copy of the text, and a part of one would favour its dates.
_MOST_LINES = 16
_MOST_PLACES = 4 * _MOST_LINES  # Some overlap, and each may cost a search of the text.
_MOST_CHARACTERS = 50_000
# Without the words before each date, small models took the first one for every key.
_WORDS_BEFORE, _CHARACTERS_BEFORE = 3, 40
# A serial number, and a length of time.
_DOUBTFUL = re.compile(r"\d{8}|\d+ ?h")


class Kinds(NamedTuple):
    dates: bool
    times: bool


class _Mention(NamedTuple):
    start: int
    end: int
    spellings: list[str]  # none if the text leaves too much open


def kinds_in(description: str) -> Kinds:
    return Kinds("YYYY-MM-DD" in description, "HH:MM:SS" in description)


def with_iso_dates(chat: Chat, kinds: Kinds) -> Chat:
    """Each of the user's messages has its own list, so a chat that grows keeps its prefix."""
    return [_with_list(each, kinds) if each["role"] == "user" else each for each in chat]


def _with_list(message: Message, kinds: Kinds) -> Message:
    text = "\n".join(chats.texts_of([message]))
    lines = _lines(text, kinds) if len(text) <= _MOST_CHARACTERS else []
    return chats.with_paragraph(message, after="\n".join([_HEADING, *lines])) if lines else message


def _lines(text: str, kinds: Kinds) -> list[str]:
    calendar, mentions = Calendar(Tokens(text)), list[_Mention]()
    if kinds.dates:
        if len(places := by_place(calendar.dates)) > _MOST_PLACES:
            return []
        mentions += (_date_at(text, *place, dates) for place, dates in places.items())
    if kinds.times and not zone_in([text]):  # The model would copy a time without its zone.
        mentions += _times(calendar)
    lines, done, is_new = [], 0, False
    for start, end, spellings in sorted(mentions, key=lambda each: (each.start, -each.end)):
        if start < done or _DOUBTFUL.fullmatch(said := text[start:end]):
            continue
        before = text[max(done, start - _CHARACTERS_BEFORE) : start].rstrip().rpartition("\n")[2]
        value = " or ".join(f'"{each}"' for each in spellings) or said
        lines.append(
            " ".join(["-", *before.strip(" ,.-").split()[-_WORDS_BEFORE:], *value.split()])
        )
        is_new |= any(not each.startswith(said) for each in spellings)
        done = end
    return lines if is_new and len(lines) <= _MOST_LINES else []


def _date_at(text: str, start: int, end: int, dates: list[Date]) -> _Mention:
    # A guess at a year, or at its century, would mislead a model that can work it out.
    has_year = len({year for year, _, _ in dates}) == 1
    dates = in_order_of(text, text[start:end], dates) if has_year else []
    return _Mention(start, end, list(_in_iso(dates)))


def _in_iso(dates: list[Date]) -> Iterator[str]:
    for each in dates:
        with suppress(ValueError):  # It has no year or no day, or is not in the calendar.
            yield datetime.date(*each).isoformat()


def _times(calendar: Calendar) -> Iterator[_Mention]:
    times = calendar.times
    clear = {(each.start, each.end) for own in times.values() for each in own if not each.cost}
    for place, readings in by_place(times).items():
        if place in clear:
            spellings = ["{:02}:{:02}:{:02}".format(*each) for each in readings]
            yield _Mention(*place, spellings if len(spellings) == 1 else [])
