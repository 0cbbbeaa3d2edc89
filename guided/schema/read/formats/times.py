"""Dates, times and durations (RFC 3339)."""

from __future__ import annotations

from guided.schema.read.formats.format import Format, narrowed

_MULTIPLE_OF_FOUR = "(0[48]|[2468][048]|[13579][26])"
_MONTH_AND_DAY = (
    "((0[13578]|1[02])-(0[1-9]|[12][0-9]|3[01])"
    "|(0[469]|11)-(0[1-9]|[12][0-9]|30)"
    "|02-(0[1-9]|1[0-9]|2[0-8]))"
)
# Python's `datetime` has no year 0, and it is the first that a forced ending would spell.
_YEAR = r"([1-9]\d\d\d|0[1-9]\d\d|00[1-9]\d|000[1-9])"
_LEAP_YEAR = rf"(\d\d{_MULTIPLE_OF_FOUR}|{_MULTIPLE_OF_FOUR}00)"
DATE = f"({_YEAR}-{_MONTH_AND_DAY}|{_LEAP_YEAR}-02-29)"
_ANY_DATE = f"({DATE}|0000-({_MONTH_AND_DAY}|02-29))"

_HOUR_AND_MINUTE = r"([01]\d|2[0-3]):[0-5]\d"
_FRACTION = r"(\.\d+)?"
_OFFSET = f"([Zz]|[+-]{_HOUR_AND_MINUTE})"
_TIME = rf"{_HOUR_AND_MINUTE}:[0-5]\d{_FRACTION}{_OFFSET}"
_ANY_TIME = rf"{_HOUR_AND_MINUTE}:([0-5]\d|60){_FRACTION}{_OFFSET}"
# Neither Python's `datetime` nor Pydantic reads one.
_NO_LEAP_SECONDS = "leap seconds are left out"


def date() -> Format:
    return narrowed(DATE, _ANY_DATE, "the year 0000 is left out")


def time() -> Format:
    return narrowed(_TIME, _ANY_TIME, _NO_LEAP_SECONDS)


def date_time() -> Format:
    return narrowed(
        f"{DATE}[Tt]{_TIME}",
        f"{_ANY_DATE}[Tt]{_ANY_TIME}",
        f"the year 0000 and {_NO_LEAP_SECONDS}",
    )


def duration() -> Format:
    """Appendix A: whole numbers, and no unit skipped between two that are there."""

    def pattern(few: str, many: str) -> str:
        days = f"({few}D|{few}M({few}D)?|{few}Y({few}M({few}D)?)?)"
        seconds = f"T({many}S|{few}M({many}S)?|{few}H({few}M({many}S)?)?)"
        return f"P({days}({seconds})?|{seconds}|{few}W)"

    return narrowed(
        pattern(r"\d{1,5}", r"\d{1,9}"),
        pattern(r"\d+", r"\d+"),
        "numbers have at most five digits, and seconds nine, so that a timedelta can hold them",
    )
