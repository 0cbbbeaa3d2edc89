"""Dates, times and durations, with their bounds."""

from __future__ import annotations

from datetime import date, datetime, time, timedelta, timezone
from fractions import Fraction
from functools import cache

from guided.regex.kinds import EMPTY, NOTHING, Term
from guided.regex.lowering import pattern_term
from guided.regex.terms import both, either, literal, optional, sequence
from guided.schema.pydantic_types.descriptions import Core, Json, noted, string
from guided.schema.read.formats.format import Format, extension
from guided.schema.read.formats.ranges import Range, between, numerals
from guided.schema.read.formats.times import DATE

# Every moment and duration here is a whole number of microseconds.
_SECOND = 10**6
_MINUTE, _HOUR, _DAY = 60 * _SECOND, 3600 * _SECOND, 86400 * _SECOND
_TICK = timedelta(microseconds=1)
_LAST = (datetime.max - datetime.min) // _TICK
# What is in the future when the constraint is built should still be so when the output is read.
_GRACE = timedelta(minutes=5)

_CLOCK = r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?"
_ANY_OFFSET = r"Z|[+-]([01]\d|2[0-3]):[0-5]\d"
# In minutes: those of the world's time zones.
_PART_HOUR_OFFSETS = (-570, -210, -150, 210, 270, 330, 345, 390, 525, 570, 630, 765, 825)
_OFFSETS = (*range(-720, 841, 60), *_PART_HOUR_OFFSETS)

_YEAR, _MONTH, _WEEK, _DAYS = ("Y", 365 * _DAY), ("M", 30 * _DAY), ("W", 7 * _DAY), ("D", _DAY)
_TIME_UNITS = (("H", _HOUR), ("M", _MINUTE), ("S", _SECOND))
# Pydantic adds up the hours, minutes and seconds in 32 bits.
_MAX_TIME = (2**32 - 1) * _SECOND
_ANY_DURATION = (
    r"-?P(\d{1,6}Y)?(\d{1,6}M)?(\d{1,6}W)?(\d{1,6}D)?"
    r"(T(\d{1,5}H)?(\d{1,6}M)?(\d{1,9}(\.\d{1,6})?S)?)?"
)

Bound = tuple[int, int | None]  # on the clock, and the offset of that clock if it has one


def moment(core: Core) -> Json:
    """A `date`, a `time` or a `datetime`."""
    kind = core["type"]
    unit = _DAY if kind == "date" else 1
    limits = [(key, core[key]) for key in ("gt", "ge", "lt", "le") if core.get(key) is not None]
    note = None
    if "now_op" in core:
        seconds = core.get("now_utc_offset")
        zone = None if seconds is None else timezone(timedelta(seconds=seconds))
        now = datetime.now(timezone.utc).astimezone(zone).replace(second=0, microsecond=0)
        key, edge = ("lt", now) if core["now_op"] == "past" else ("gt", now + _GRACE)
        limits.append((key, shown := edge.date() if kind == "date" else edge))
        side = "before" if key == "lt" else "after"
        note = f"it is {side} {shown}, by the clock when the constraint was built"
    lows, highs = [], []
    for key, value in limits:
        clock, offset = _read(value)
        if key[0] == "g":
            lows.append((clock + unit * (key == "gt"), offset))
        else:
            highs.append((clock - unit * (key == "lt"), offset))
    schema = string(kind, _moments, kind, tuple(lows), tuple(highs), core.get("tz_constraint"))
    return noted(schema, kind, note) if note else schema


def duration(core: Core) -> Json:
    def size(key: str, default: timedelta) -> int:
        value: timedelta = core.get(key, default)
        return value // _TICK

    low = max(size("ge", timedelta.min), size("gt", timedelta.min) + ("gt" in core))
    high = min(size("le", timedelta.max), size("lt", timedelta.max) - ("lt" in core))
    return string("timedelta", _durations, low, high, abs(size("multiple_of", _TICK)))


def _read(value: date | time) -> Bound:
    if isinstance(value, time):
        value = datetime.combine(date.min, value)
    elif not isinstance(value, datetime):
        value = datetime.combine(value, time.min)
    offset = value.utcoffset()
    clock = (value.replace(tzinfo=None) - datetime.min) // _TICK
    return clock, None if offset is None else offset // _TICK


def _moments(
    kind: str, lows: tuple[Bound, ...], highs: tuple[Bound, ...], zone: str | int | None
) -> Format:
    """Pydantic compares instants if both sides have an offset, and otherwise clocks."""
    shape = pattern_term({"date": DATE, "time": _CLOCK}.get(kind, f"{DATE}T{_CLOCK}"))
    last = _DAY - 1 if kind == "time" else _LAST

    def spelt(clock: int) -> str:
        text = (datetime.min + clock * _TICK).isoformat(timespec="microseconds")
        return {"date": text[:10], "time": text[11:]}.get(kind, text)

    def clocks(*offsets: int) -> Term:
        """Those that are within the bounds at each of these offsets."""

        def shifted(bounds: tuple[Bound, ...]) -> list[int]:
            return [
                clock + shift
                for clock, own in bounds
                for shift in ([0] if own is None or not offsets else [n - own for n in offsets])
            ]

        low, high = max([0, *shifted(lows)]), min([last, *shifted(highs)])
        if low > high:
            return NOTHING
        return between(shape, spelt(low) if low else "", spelt(high) if high < last else None)

    if kind == "date" or zone == "naive":
        return extension(clocks())
    if isinstance(zone, int):
        return extension(sequence(clocks(zone * _SECOND), _offset(zone * _SECOND)))
    options = [clocks()] if zone is None else []
    options.append(sequence(clocks(-_DAY, _DAY), pattern_term(_ANY_OFFSET)))
    own = [offset for _, offset in lows + highs if offset is not None]
    for offset in dict.fromkeys(
        [*own, *[minutes * _MINUTE for minutes in _OFFSETS]] if own else []
    ):
        options.append(sequence(clocks(offset), _offset(offset)))
    return extension(either(*options))


def _offset(offset: int) -> Term:
    if offset % _MINUTE:
        return NOTHING
    hours, minutes = divmod(abs(offset) // _MINUTE, 60)
    text = literal(f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}")
    return text if offset else either(text, literal("Z"))


def _durations(low: int, high: int, step: int) -> Format:
    options = [
        sequence(literal("P"), _magnitudes(max(low, 0), high, step)),
        sequence(literal("-P"), _magnitudes(max(-high, 1), -low, step)),
    ]
    if (low, high, step) == (timedelta.min // _TICK, timedelta.max // _TICK, 1):
        options.append(pattern_term(_ANY_DURATION))
    return extension(both(either(*options), pattern_term(".*[YMWDHS]")))


def _magnitudes(low: int, high: int, step: int) -> Term:
    """Any unit may lead. Each that follows stays below the one before: PT90M, but not PT1H90M."""

    @cache
    def spelt(units: tuple[tuple[str, int], ...], low: int, high: int) -> Term:
        (letter, size), rest = units[0], units[1:]

        def amounts(first: Fraction, last: Fraction, places: int = 0) -> Term:
            """Each is a multiple of the step by itself, and so their sum is one."""
            number = numerals(Range(first, last, Fraction(step, size)), 10, places)
            written = sequence(number, literal(letter))
            return optional(written) if first == 0 <= last else written

        def then(first: int, last: int, low: int, high: int) -> Term:
            tail = spelt(rest, low, high)
            head = amounts(Fraction(first), Fraction(last))
            return sequence(head, _timed(tail) if letter == "D" else tail)

        if low > high:
            return NOTHING
        if not rest:
            return amounts(Fraction(low, size), Fraction(high, size), 6)
        (first, low_rest), (last, high_rest) = divmod(low, size), divmod(high, size)
        if first == last:
            return then(first, last, low_rest, high_rest)
        return either(
            then(first, first, low_rest, size - 1) if low_rest else NOTHING,
            then(first + bool(low_rest), last - (high_rest < size - 1), 0, size - 1),
            then(last, last, 0, high_rest) if high_rest < size - 1 else NOTHING,
        )

    dated = [(*lead, _DAYS, *_TIME_UNITS) for lead in ([_YEAR], [_MONTH], [_WEEK], [])]
    timed = [spelt(_TIME_UNITS[n:], low, min(high, _MAX_TIME)) for n in range(3)]
    return either(*[spelt(units, low, high) for units in dated], _timed(either(*timed)))


def _timed(term: Term) -> Term:
    return either(sequence(literal("T"), term), EMPTY if term.nullable else NOTHING)
