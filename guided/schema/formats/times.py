"""Dates, times and durations (RFC 3339)."""

from __future__ import annotations

from guided.schema.formats.format import Format, exact, narrowed

_MULTIPLE_OF_FOUR = "(0[48]|[2468][048]|[13579][26])"
_MONTH_AND_DAY = (
    "((0[13578]|1[02])-(0[1-9]|[12][0-9]|3[01])"
    "|(0[469]|11)-(0[1-9]|[12][0-9]|30)"
    "|02-(0[1-9]|1[0-9]|2[0-8]))"
)
# Python's `datetime` has no year 0, and it is the first that a forced ending would spell.
_YEAR = r"([1-9]\d\d\d|0[1-9]\d\d|00[1-9]\d|000[1-9])"
_LEAP_YEAR = rf"(\d\d{_MULTIPLE_OF_FOUR}|{_MULTIPLE_OF_FOUR}00)"
_DATE = f"({_YEAR}-{_MONTH_AND_DAY}|{_LEAP_YEAR}-02-29)"
_ANY_DATE = f"({_DATE}|0000-({_MONTH_AND_DAY}|02-29))"

_HOUR_AND_MINUTE = r"([01]\d|2[0-3]):[0-5]\d"
_FRACTION = r"(\.\d+)?"
_OFFSET = f"([Zz]|[+-]{_HOUR_AND_MINUTE})"
_TIME = rf"{_HOUR_AND_MINUTE}:[0-5]\d{_FRACTION}{_OFFSET}"
_ANY_TIME = rf"{_HOUR_AND_MINUTE}:([0-5]\d|60){_FRACTION}{_OFFSET}"
# To check one against any other offset, each minute of the day would need states of its own.
_LEAP_SECOND = f"23:59:60{_FRACTION}([Zz]|[+-]00:00)"


def date() -> Format:
    return narrowed(_DATE, _ANY_DATE, "the year 0000 is left out")


def time() -> Format:
    return narrowed(f"{_TIME}|{_LEAP_SECOND}", _ANY_TIME, "leap seconds are written only in UTC")


def date_time() -> Format:
    return narrowed(
        f"{_DATE}[Tt]{_TIME}|{_YEAR}-(06-30|12-31)[Tt]{_LEAP_SECOND}",
        f"{_ANY_DATE}[Tt]{_ANY_TIME}",
        "the year 0000 is left out, and leap seconds are written only in UTC, "
        "at the end of June or December",
    )


def duration() -> Format:
    """Appendix A: whole numbers, and no unit skipped between two that are there."""
    days = r"\d+(D|M(\d+D)?|Y(\d+M(\d+D)?)?)"
    seconds = r"T\d+(S|M(\d+S)?|H(\d+M(\d+S)?)?)"
    return exact(rf"P({days}({seconds})?|{seconds}|\d+W)")
