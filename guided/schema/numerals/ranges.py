"""Which numbers of a set can be written so that they are still in it after `json.loads`.

An integer literal is read exactly. One with a point or an exponent becomes the nearest double:
0.99999999999999999 is 1.0. Rounding keeps order, so a text between two doubles of an interval
loads as a double of that interval.

These functions take *magnitudes*: sets with a lower bound of 0 or more.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache

from guided.schema.numerals.sets import Numbers, significand

# So that a model cannot run on. They leave room for 128-bit integers, and for any double.
MAX_WHOLE_DIGITS = 40
MAX_PLACES = 24

ZERO, ONE = Decimal(0), Decimal(1)
NO_INTEGERS = frozenset([ONE])
_EXACT_DIGITS = 15  # a decimal of so many digits comes back from a double unchanged
_LAST_EXACT = Decimal(2**53)  # from here on, every double is whole
_LAST_FRACTION = Decimal("4503599627370495.5")


def power_of_ten(exponent: int) -> Decimal:
    return Decimal((0, (1,), exponent))


def double_value(number: float) -> Decimal:
    """What a double compares as: its shortest decimal, or from where that is whole, itself."""
    return Decimal(f"{number:.1f}" if abs(number) >= _LAST_EXACT else float.__repr__(number))


def loaded_value(text: bytes) -> Decimal:
    return Decimal(text.decode()) if text.lstrip(b"-").isdigit() else double_value(float(text))


def magnitudes(numbers: Numbers, sign: int) -> Numbers | None:
    """Those of the members with a sign, or zero."""
    low, low_open, high, high_open = numbers.low, numbers.low_open, numbers.high, numbers.high_open
    if sign < 0:
        low, high = (each and each.copy_negate() for each in (high, low))
        low_open, high_open = high_open, low_open
    if low is None or low < 0:
        low, low_open = ZERO, False
    if high is not None and high < low:
        return None
    return replace(numbers, low=low, low_open=low_open, high=high, high_open=high_open)


def digit_limit(numbers: Numbers) -> Decimal:
    """The least number with too many digits. It gives way to a set that has only such."""
    digits = max(numbers.low or ONE, numbers.step or ONE, ONE).adjusted() + 1
    return power_of_ten(min(digits - digits % -MAX_WHOLE_DIGITS, 999))


def integers(numbers: Numbers) -> Numbers:
    """Those to write with no point, from `low` up to but not including `high`."""
    low, high = numbers.low or ZERO, numbers.high
    first = math.floor(low) + 1 if numbers.low_open else math.ceil(low)
    first += numbers.low_open and _loads_as(low, first)
    stop = digit_limit(numbers)
    if high is not None and (numbers.integral or high < stop):
        last = math.ceil(high) - 1 if numbers.high_open else math.floor(high)
        stop = Decimal(last + 1 - (numbers.high_open and _loads_as(high, last)))
    # A reader divides by a fraction in doubles, where a large quotient always looks whole.
    if fractions := [step for step in numbers.not_steps if not _is_whole(step)]:
        finest = max(step.as_integer_ratio()[1] for step in fractions)
        stop = min(stop, Decimal(max(2**52 // finest, 1)))
    return Numbers(Decimal(first), False, stop, True, numbers.step, numbers.not_steps, True)


def decimals(numbers: Numbers) -> list[Numbers]:
    """Those to write with a point or an exponent, in pieces with closed bounds."""
    if numbers.integral:
        return []
    step, not_steps = numbers.step, numbers.not_steps
    if step is None and not not_steps:
        return _doubles(numbers, None)
    if step is not None and not not_steps:
        digits, exponent = significand(step)
        is_exact = digits == "1" and exponent <= 0  # rounding never adds a place
        pieces = _doubles(numbers, None if is_exact else _exact_limit(_places(step)))
        if Numbers(step=step).admits(ONE):
            large = numbers.intersect(Numbers(low=_LAST_EXACT))
            limit = power_of_ten(308 - _places(step))  # or the reader's quotient overflows
            pieces += _doubles(replace(large, step=None), limit) if large else []
        return pieces
    finest = max(map(_places, not_steps))
    grids: Sequence[int]
    if step is not None:
        pieces, grids = [], [max(finest, _places(step))]
    elif finest:
        below = power_of_ten(-max(finest, 4))  # any step, and written with an exponent
        tiny = numbers.intersect(Numbers(power_of_ten(-300), high=below, high_open=True))
        pieces = _doubles(replace(tiny, not_steps=frozenset()), None) if tiny else []
        grids = range(finest, max(finest, _EXACT_DIGITS) + 1)
    else:
        pieces, grids = _fractions(numbers), [0]
    for places in grids:
        on_grid = numbers.intersect(Numbers(step=power_of_ten(-places)))
        pieces += _doubles(on_grid, _exact_limit(places)) if on_grid else []
    return pieces


def _is_whole(value: Decimal) -> bool:
    return value == value.to_integral_value()


def _loads_as(bound: Decimal, whole: int) -> bool:
    return not _is_whole(bound) and float(bound) == whole


def _places(step: Decimal) -> int:
    return max(-significand(step)[1], 0)


def _exact_limit(places: int) -> Decimal:
    """Up to here, a decimal with so many places comes back from a double unchanged."""
    return power_of_ten(_EXACT_DIGITS - places) if places else _LAST_EXACT


def _doubles(numbers: Numbers, limit: Decimal | None) -> list[Numbers]:
    """The same set between its least and its greatest double, which is at most `limit`."""
    low = _double_within(numbers.low or ZERO, numbers.low_open, 1)
    high = float(limit or sys.float_info.max)
    if numbers.high is not None:
        high = min(high, _double_within(numbers.high, numbers.high_open, -1))
    if low > high:
        return []
    bounds = Decimal(repr(low)), False, Decimal(repr(abs(high))), False
    return [Numbers(*bounds, numbers.step, numbers.not_steps)]


def _double_within(bound: Decimal, is_open: bool, inwards: int) -> float:
    """The nearest double that obeys `bound`, both as that is written and as it is loaded."""
    double = abs(float(bound))
    value = double_value(double)
    is_outside = value < bound if inwards > 0 else value > bound
    is_on_it = value == bound or not _is_whole(bound)
    if is_outside or (is_open and is_on_it):
        return math.nextafter(double, inwards * math.inf)
    return double


def _fractions(numbers: Numbers) -> list[Numbers]:
    """The doubles that are not whole, between two such."""
    for piece in _doubles(numbers, _LAST_FRACTION):
        low, high = piece.low or ZERO, piece.high or ZERO
        return _doubles(
            Numbers(low, _is_whole(low), high, _is_whole(high), None, NO_INTEGERS), None
        )
    return []


@lru_cache(maxsize=4096)
def count_written(numbers: Numbers, limit: int) -> int:
    """At least this many values that differ once loaded can be written, counting up to `limit`."""
    total = 0
    for sign in (1, -1):
        side = magnitudes(numbers, sign)
        if side is None or total >= limit:
            continue
        if sign < 0 and not side.low:
            side = replace(side, low_open=True)
        count = integers(side).count(limit)
        if count < limit:
            count = max([count, *(_count_decimals(piece, limit) for piece in decimals(side))])
        total += count
    return min(total, limit)


def _count_decimals(piece: Numbers, limit: int) -> int:
    low, high = piece.low or ZERO, piece.high or ZERO
    if piece.step is None and not piece.not_steps:
        return 1 + int(float(high - low) / math.ulp(float(high)) / 2)
    top = min(high, max(low * 10, Decimal(1000)), power_of_ten(_EXACT_DIGITS))
    places = min(_EXACT_DIGITS - 1 - top.adjusted(), MAX_PLACES)
    short = piece.intersect(Numbers(high=top, step=power_of_ten(-places)))
    return short.count(limit) if short else 0
