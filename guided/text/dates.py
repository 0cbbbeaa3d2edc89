"""The dates, times and durations that a text may be read to have."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from decimal import Decimal, localcontext
from functools import cached_property
from typing import TypeVar

from guided.text.numbers import CARDINALS, EXACT, ORDINALS, Reading, read_numbers
from guided.text.tokens import Occurrence, Tokens, fold

Key = TypeVar("Key", bound=Hashable)
Date = tuple[int, int, int]  # 0 for a year or a day that is not given
Time = tuple[int, int, int]

# English, French, German, Spanish, Italian, Portuguese, Dutch, Polish and Russian.
_MONTH_NAMES = """
    january jan janvier janv januar jänner enero ene gennaio janeiro januari stycznia января
    february feb février févr februar febrero febbraio fevereiro fev februari lutego февраля
    march mar mars märz mär marzo março maart marca марта
    april apr avril avr abril abr aprile kwietnia апреля
    may mai mayo maggio maio mei maja мая
    june jun juin juni junio giugno junho czerwca июня
    july jul juillet juil juli julio luglio julho lipca июля
    august aug août agosto augustus sierpnia августа
    september sep sept septembre septiembre settembre setembro września сентября
    october oct octobre oktober okt octubre ottobre outubro października октября
    november nov novembre noviembre novembro listopada ноября
    december dec décembre dezember dez diciembre dic dicembre dezembro grudnia декабря
"""
_MONTHS = {
    name: number
    for number, line in enumerate(fold(_MONTH_NAMES).strip().splitlines(), 1)
    for name in line.split()
}
_DAY = rf"\d\d?(?:st|nd|rd|th|er|o)?|(?:(?:twenty|thirty)[- ])?(?:{'|'.join(ORDINALS)})"
_TO = r" ?(?:-|to|and|until|through|au|al|bis) ?"
_DAY_BEFORE = re.compile(
    rf"(?<![a-z\d:])(?<!\d[.,/])(?:(?P<first>{_DAY})\.?{_TO})?(?P<day>{_DAY})"
    r"(?:\s(?:day of|of|de)\s|[-/.]?\s{0,2})\Z"
)
_DAY_AFTER = re.compile(
    rf"\.?(?:\sthe\s|[-/]|\s{{0,2}})(?P<first>{_DAY})(?:{_TO}(?P<day>{_DAY}))?(?![a-z\d]|[:.]\d)"
)
_YEAR_AFTER = re.compile(
    r"(?:[.,]{0,2}\s{0,2}(?:(?:of|del?)\s)?|[-/])(\d{4})(?!\d)|(?:[-/]|,? ?')(\d\d)(?![\d:])"
)
_SHORT_YEAR = re.compile(r" ?(\d\d)(?![\da-z:]|[.,]\d| ?[ap]\.?m)")
_YEAR_BEFORE = re.compile(r"(?<!\d)(\d{4})[-/. ]{1,2}\Z")
_IN_DIGITS = re.compile(
    r"(?<!\d)(?<!\d[./])(?:"
    r"(?P<year>\d{4}) ?[-/.年년] ?(?P<month>\d\d?)(?: ?[-/.月월] ?(?P<day>\d\d?)[日일号]?|[月월])?"
    r"|(?P<a>\d\d?)(?P<by>[-/.]|\. | / )(?P<b>\d\d?)(?P=by)(?P<c>\d{4}|\d\d)"
    r"|(?P<packed>\d{8})"
    r"|(?P<of>\d\d?)[-/.](?P<in>\d{4})"
    r"|(?P<x>\d\d?)(?:/|\.(?=\d\d?\.)|[月월] ?)(?P<y>\d\d?)[日일号]?"
    r")(?!\d|[./]\d)"
)

_HOUR = rf"\d\d?|{'|'.join(list(CARDINALS)[1:13])}"
_PAST = {"half past": 30, "quarter past": 15, "quarter to": -15}
_TIME = re.compile(
    r"(?P<named>\b(?:12 )?(?:noon|midday|midnight)\b)"
    rf"|(?:(?P<half>上午|下午|晚上|午前|午後)|\b(?P<past>{'|'.join(_PAST)}) )?"
    rf"(?<!\d)(?<!\d[:.])(?P<hour>\d\d?|\b(?:{_HOUR})\b)"
    r"(?:(?P<by>[:.h時时点])(?P<minute>\d\d)分?(?::(?P<second>\d\d)(?:\.\d+)?)?"
    r"|[ -](?P<spelled>fifteen|thirty|forty[ -]five))?(?!\.?\d)"
    r"(?P<mark> ?(?:[ap]\.m\.|[ap]\.?m\b|o'clock|uhr\b|h\b|[時时点]半?))?"
    r"(?P<part> in the (?:morning|afternoon|evening)| at night| tonight)?"
    r"(?: ?\((?:utc|gmt)[-+:\d]{0,6}\)| ?(?:utc|gmt)(?:[-+][:\d]{1,5})?|z\b"
    r"|(?: ?\+| -|(?<=:\d\d:\d\d)-)[01]\d:?[034][05](?![:\d]))?"
)
_LEADS_TIME = re.compile(r"\b(?:at|by|from|until|till|around|um|las) \Z")
_RUNS_ON = re.compile(r"[,/]\d|%")
_OPENS_RANGE = re.compile(rf"{_TO}\d\d?(?:[:.]\d\d)? ?[ap]\.?m\b")
_BETWEEN = re.compile(r"[ ,(@t-]{0,3}(?:[^\W\d]{1,9}[ ,]{1,2}){0,2}")

_DAY_LENGTH = 86400
_UNITS = {
    name: seconds
    for names, seconds in {
        "s sec second seconde sekunde sekunden segundo 秒": 1,
        "m min minute minuten minuto minuti 分 分钟": 60,
        "h hr hour heure std stunde stunden hora 時間 小时": 3600,
        "d day night jour tag tage tagen dia 日 天": _DAY_LENGTH,
        "w wk week semaine woche wochen semana 週間 周": 7 * _DAY_LENGTH,
        "mo month mois monat monate monaten meses": 30 * _DAY_LENGTH,
        "y yr year ans jahr jahre jahren ano": 365 * _DAY_LENGTH,
    }.items()
    for name in names.split()
}
_UNIT = re.compile(
    r"(?: \(\d+\))?(?: an?| business| working| calendar)?[ -]?"
    rf"({'|'.join(sorted(_UNITS, key=len, reverse=True))})(?:(?<=[a-z]{{2}})s)?"
    r"(?![a-z])(?:( and a half)|(?<=h)(\d\d)\b)?"
)
_ONE = re.compile(r"(?<!half )\ban?(?= (?:minute|hour|day|week|month|year)\b)")
_CLOCK = re.compile(r"(?<![\d:])(\d\d?):(\d\d)(?::(\d\d))?(?![\d:]| ?[ap]\.?m\b)")
_AND = re.compile(r",? ?(?:(?:and|et|und|y) )?")

_ISO_DATE = re.compile(r"(\d{4})-(0\d|1[012]|\d\d(?=-\d\d$))(?:-(\d\d)(?:[Tt ](.+))?)?")
_ISO_TIME = re.compile(r"(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)?(?:[Zz]|[-+]\d\d:?\d\d)?")
_ISO_DURATION = re.compile(
    "P(?:#Y)?(?:#M)?(?:#W)?(?:#D)?(?:T(?:#H)?(?:#M)?(?:#S)?)?".replace(
        "#", r"(\d{1,12}(?:\.\d{1,9})?)"
    )
)


def by_value(readings: Iterable[tuple[Key, Occurrence]]) -> dict[Key, list[Occurrence]]:
    found = defaultdict(list)
    for value, place in readings:
        found[value].append(place)
    return dict(found)


def by_place(found: Mapping[Key, list[Occurrence]]) -> dict[tuple[int, int], list[Key]]:
    """The values that each span may be."""
    values = defaultdict[tuple[int, int], dict[Key, None]](dict)
    for value, places in found.items():
        for each in places:
            values[each.start, each.end][value] = None
    return {place: list(each) for place, each in values.items()}


class Calendar:
    """Reads the text for each kind of value only when one is asked for."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    def find(self, value: str) -> list[Occurrence] | None:
        """None if the value is no ISO date, time or duration."""
        if time := _ISO_TIME.fullmatch(value):
            return self._at(time)
        if (duration := _ISO_DURATION.fullmatch(value)) and any(duration.groups()):
            with localcontext(EXACT):
                units = ["y", "mo", "w", "d", "h", "m", "s"]
                counts = [Decimal(each) for each in duration.groups("0")]
                return self._durations.get(sum(map(_seconds, counts, units), Decimal()), [])
        if not (date := _ISO_DATE.fullmatch(value)):
            return None
        days = self._on((int(date[1]), int(date[2]), int(date[3] or 0)))
        if not date[4]:
            return days
        if not (time := _ISO_TIME.fullmatch(date[4])):
            return None
        found = list(self._together(days, self._at(time)))
        if not found and date[4].startswith(("00:00", "23:59")):  # for a date that has no time
            return [day for day in days if not self._beside(day, self._all_times)]
        return found

    def _at(self, time: re.Match[str]) -> list[Occurrence]:
        return self.times.get((int(time[1]), int(time[2]), int(time[3] or 0)), [])

    def _on(self, date: Date) -> list[Occurrence]:
        year, month, day = date
        found = [*self.dates.get(date, [])]
        if year in self._years:
            found += self.dates.get((0, month, day), [])
        if day == 1 and not found:  # a date must have a day, and "April 2025" gives none
            found += self.dates.get((year, month, 0), [])
        return found

    def _together(self, days: list[Occurrence], times: list[Occurrence]) -> Iterator[Occurrence]:
        """A time with its date if they are side by side, or else the time alone."""
        ours = {(day.start, day.end) for day in days}
        for time in times if days else ():
            beside = self._beside(time, self._all_dates)
            if matching := ours.intersection(beside):
                start, end = min(matching)
                yield Occurrence(min(start, time.start), max(end, time.end), time.cost)
            elif not beside:
                at = bisect_left(self._all_dates, (time.start, 0))
                is_under = at > 0 and self._all_dates[at - 1] in ours
                yield time._replace(cost=time.cost + (1 if is_under else 4))

    def _beside(self, place: Occurrence, spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
        plain, at = self._tokens.plain, bisect_left(spans, (place.start, 0))
        return [
            (start, end)
            for start, end in spans[max(at - 3, 0) : at + 3]
            if (end <= place.start and _BETWEEN.fullmatch(plain, end, place.start))
            or (place.end <= start and _BETWEEN.fullmatch(plain, place.end, start))
        ]

    @cached_property
    def dates(self) -> dict[Date, list[Occurrence]]:
        readings = [*_dates_in_digits(self._tokens.plain), *_dates_by_name(self._tokens)]
        return by_value(each for each in readings if 1 <= each[0][1] <= 12 and each[0][2] <= 31)

    @cached_property
    def _all_dates(self) -> list[tuple[int, int]]:
        return sorted({(day.start, day.end) for days in self.dates.values() for day in days})

    @cached_property
    def _all_times(self) -> list[tuple[int, int]]:
        return sorted({(time.start, time.end) for times in self.times.values() for time in times})

    @cached_property
    def _years(self) -> set[int]:
        written = re.findall(r"(?<!\d)\d{4}(?!\d)", self._tokens.plain)
        return {*map(int, written), *(year for year, _, _ in self.dates)}

    @cached_property
    def times(self) -> dict[Time, list[Occurrence]]:
        return by_value(_read_times(self._tokens.plain))

    @cached_property
    def _durations(self) -> dict[Decimal, list[Occurrence]]:
        return by_value(_read_durations(self._tokens))


def _years(digits: str | None) -> list[int]:
    if not digits:
        return [0]
    return [int(digits)] if len(digits) == 4 else [1900 + int(digits), 2000 + int(digits)]


def _day(written: str) -> int:
    if written[0].isdecimal():
        return int(written.rstrip("stndrheo"))
    return sum(CARDINALS.get(word) or ORDINALS[word] for word in re.split("[- ]", written))


def _dates_in_digits(plain: str) -> Iterator[tuple[Date, Occurrence]]:
    for found in _IN_DIGITS.finditer(plain):
        place = Occurrence(*found.span())
        if found["year"]:
            yield (int(found["year"]), int(found["month"]), int(found["day"] or 0)), place
        elif packed := found["packed"]:
            yield (int(packed[:4]), int(packed[4:6]), int(packed[6:])), place
        elif found["of"]:
            yield (int(found["in"]), int(found["of"]), 0), place
        else:
            one, other = int(found["a"] or found["x"]), int(found["b"] or found["y"])
            for year in _years(found["c"]):
                yield (year, one, other), place
                if not re.search("[月월]", found[0]):
                    yield (year, other, one), place


def _dates_by_name(tokens: Tokens) -> Iterator[tuple[Date, Occurrence]]:
    plain = tokens.plain
    for word, start, end in zip(tokens.words, tokens.starts, tokens.ends, strict=True):
        if not (month := _MONTHS.get(word)):
            continue
        before = _DAY_BEFORE.search(plain, max(start - 40, 0), start)
        after = _DAY_AFTER.match(plain, end)
        if after and (year := _YEAR_AFTER.match(plain, after.end())):
            yield from _days(after, month, year[1] or year[2], start, year.end())
            continue
        year = _YEAR_AFTER.match(plain, end)
        if before:
            if short := _SHORT_YEAR.match(plain, end):
                yield from _days(before, month, short[1], before.start(), short.end())
            digits, stop = (year[1] or year[2], year.end()) if year else (None, end)
            yield from _days(before, month, digits, before.start(), stop)
            continue
        if year:
            for each in _years(year[1] or year[2]):
                yield (each, month, 0), Occurrence(start, year.end())
        if after:
            if year := _YEAR_BEFORE.search(plain, max(start - 6, 0), start):
                yield from _days(after, month, year[1], year.start(), after.end())
            yield from _days(after, month, None, start, after.end(), cost=0.5)


def _days(
    days: re.Match[str], month: int, year: str | None, start: int, end: int, cost: float = 0.0
) -> Iterator[tuple[Date, Occurrence]]:
    """The dates of one day or of a range's two ends, which share out the span."""
    first, last = days["first"], days["day"]
    for each in _years(year):
        if first:
            yield (
                (each, month, _day(first)),
                Occurrence(start, days.end("first") if last else end, cost),
            )
        if last:
            yield (
                (each, month, _day(last)),
                Occurrence(days.start("day") if first else start, end, cost),
            )


def _read_times(plain: str) -> Iterator[tuple[Time, Occurrence]]:
    for found in _TIME.finditer(plain):
        start, end = found.span()
        if found["named"]:
            yield (0 if "night" in found[0] else 12, 0, 0), Occurrence(start, end)
            continue
        said = "".join(found[name] or "" for name in ("half", "mark", "part"))
        is_clear = bool(said or found["past"] or found["by"] not in (None, "."))
        if not (
            is_clear
            or found["minute"]
            or (
                _LEADS_TIME.search(plain, max(start - 8, 0), start)
                and not _RUNS_ON.match(plain, end)
            )
            or _OPENS_RANGE.match(plain, end)
        ):
            continue
        hour = CARDINALS.get(found["hour"]) or int(found["hour"])
        minute = int(found["minute"] or 0) + _PAST.get(found["past"], 0) + 30 * ("半" in said)
        minute += sum(CARDINALS[word] for word in re.findall("[a-z]+", found["spelled"] or ""))
        if hour > 12 or hour == 0:
            hours = [hour]
        elif re.search(r"p\.?m|noon|evening|tonight|下|晚|後", said):
            hours = [hour % 12 + 12]
        elif re.search(r"a\.?m|morning|上|前", said):
            hours = [hour % 12]
        elif found["hour"].startswith("0") or found["second"] or hour == 12:
            hours = [hour]
        else:
            hours = [hour, hour + 12]
        for rank, each in enumerate(hours):
            each, minutes = divmod(each * 60 + minute, 60)
            if minute < 60 and hour <= 24:
                place = Occurrence(start, end, rank + (not is_clear))
                yield (each % 24, minutes, int(found["second"] or 0)), place


def _seconds(count: Decimal, unit: str) -> Decimal:
    if _UNITS[unit] == _UNITS["month"]:  # twelve make a year
        return count * _UNITS["month"] + count // 12 * 5 * _DAY_LENGTH
    return count * _UNITS[unit]


def _read_durations(tokens: Tokens) -> Iterator[Reading]:
    plain = tokens.plain
    counts = [(Decimal(1), Occurrence(*found.span())) for found in _ONE.finditer(plain)]
    runs: dict[int, tuple[Decimal, int, int]] = {}  # by their ends: seconds, start, last unit
    for count, place in sorted([*counts, *read_numbers(tokens)], key=lambda each: each[1][:2]):
        if not 0 <= count < 10**12 or not (unit := _UNIT.match(plain, place.end)):
            continue
        seconds = _seconds(count + Decimal("0.5") * bool(unit[2]), unit[1]) + 60 * int(unit[3] or 0)
        start = place.start
        for end in range(place.start, place.start - 7, -1):
            is_next = end in runs and runs[end][2] > _UNITS[unit[1]]
            if is_next and _AND.fullmatch(plain, end, place.start):
                earlier, start, _ = runs.pop(end)
                seconds += earlier
                break
        runs.setdefault(unit.end(), (seconds, start, _UNITS[unit[1]]))
    for end, (seconds, start, _) in runs.items():
        yield seconds, Occurrence(start, end)
    for found in _CLOCK.finditer(plain):
        large, small, place = int(found[1]), int(found[2]), Occurrence(*found.span(), 1.0)
        yield Decimal(large * 3600 + small * 60 + int(found[3] or 0)), place
        if not found[3]:
            yield Decimal(large * 60 + small), place
