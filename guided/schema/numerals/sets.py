"""Sets of numbers, and exact arithmetic on them.

Decimals are only compared and copied here. Sums and quotients are taken as fractions, because
`Decimal` would round them to the precision of its context.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from itertools import islice

from guided.errors import ConstraintError, LimitError

# How many digits a bound or a step may have on either side of the point, once written out.
MAX_DIGITS = 1000
# How many values `count` may try one by one.
_MAX_TRIED = 100_000

_ONE = Decimal(1)


@dataclass(frozen=True)
class Numbers:
    """The numbers in an interval that are multiples of `step` and of none of `not_steps`.

    If `integral`, they are whole, and are written without a fraction or an exponent. The set
    operations go by value, so 1.0 is not in the complement of the integers.
    """

    low: Decimal | None = None
    low_open: bool = False
    high: Decimal | None = None
    high_open: bool = False
    step: Decimal | None = None
    not_steps: frozenset[Decimal] = frozenset()
    integral: bool = False

    def __post_init__(self) -> None:
        for bound in (self.low, self.high):
            if bound is not None:
                _check_size(bound)
        for step in (self.step, *self.not_steps):
            if step is not None and _check_size(step) <= 0:
                raise ConstraintError(f"a step must be greater than 0, and {step} is not")

    @property
    def unit(self) -> Decimal | None:
        """What every member is a multiple of, given both `step` and `integral`."""
        return _common_multiple(self.step, _ONE) if self.integral else self.step

    def admits(self, value: Decimal) -> bool:
        if not value.is_finite() or not self._spans(value):
            return False
        unit = self.unit
        if unit is not None and not _divides(unit, value):
            return False
        return not any(_divides(step, value) for step in self.not_steps)

    def is_empty(self) -> bool:
        return self.count(1) == 0

    def count(self, limit: int) -> int:
        """How many values there are, or `limit` if there are more."""
        unit = self.unit
        if unit is None:
            if self.low is None or self.high is None or self.low < self.high:
                return limit
            return min(limit, int(self.admits(self.low)))
        # `factor * unit` is a multiple of a step if that step's divisor divides the factor.
        divisors = [_ratio(unit, step).denominator for step in self.not_steps]
        if 1 in divisors:
            return 0
        first, last = self._factors(unit)
        if first is None or last is None:
            return limit
        if not divisors:
            return max(0, min(limit, last - first + 1))
        tried = range(first, min(last + 1, first + _MAX_TRIED))
        kept = (factor for factor in tried if all(factor % each for each in divisors))
        found = sum(1 for _ in islice(kept, min(limit, _MAX_TRIED)))
        if found < limit and tried.stop <= last:
            raise LimitError(f"counting these numbers takes more than {_MAX_TRIED:,} tries")
        return found

    def intersect(self, other: Numbers) -> Numbers | None:
        """The numbers in both, or None if there are none."""
        lows = [(each.low, each.low_open) for each in (self, other) if each.low is not None]
        highs = [(each.high, not each.high_open) for each in (self, other) if each.high is not None]
        low, low_open = max(lows) if lows else (None, False)
        high, high_closed = min(highs) if highs else (None, True)
        both = Numbers(
            low,
            low_open,
            high,
            not high_closed,
            _common_multiple(self.step, other.step),
            self.not_steps | other.not_steps,
            self.integral or other.integral,
        )
        return None if both.is_empty() else both

    def covers(self, other: Numbers) -> bool:
        """Whether every value of `other` is one of these."""
        return all(other.intersect(outside) is None for outside in self.complement())

    def complement(self) -> list[Numbers]:
        """Every other number, in pieces that are not empty and do not overlap."""
        if self.is_empty():
            return [Numbers()]
        pieces = []
        if self.low is not None:
            pieces.append(Numbers(high=self.low, high_open=not self.low_open))
        if self.high is not None:
            pieces.append(Numbers(low=self.high, low_open=not self.high_open))
        inside, unit = Numbers(self.low, self.low_open, self.high, self.high_open), self.unit
        if unit is not None:
            pieces.append(replace(inside, not_steps=frozenset([unit])))
        steps = sorted(self.not_steps)
        for number, step in enumerate(steps):
            earlier = frozenset(steps[:number])
            pieces.append(replace(inside, step=_common_multiple(unit, step), not_steps=earlier))
        return [piece for piece in pieces if not piece.is_empty()]

    def without(self, values: Iterable[Decimal]) -> list[Numbers]:
        """These numbers less `values`, in ascending pieces that are not empty."""
        pieces, low, low_open = [], self.low, self.low_open
        for value in sorted(set(filter(self.admits, values))):
            # A run of integers, such as a list of ids, has no gaps to look into.
            if not (self.integral and low_open and low is not None and low == int(value) - 1):
                pieces.append(replace(self, low=low, low_open=low_open, high=value, high_open=True))
            low, low_open = value, True
        pieces.append(replace(self, low=low, low_open=low_open))
        return [piece for piece in pieces if not piece.is_empty()]

    def _spans(self, value: Decimal) -> bool:
        if self.low is not None and (value <= self.low if self.low_open else value < self.low):
            return False
        return self.high is None or (value < self.high if self.high_open else value <= self.high)

    def _factors(self, unit: Decimal) -> tuple[int | None, int | None]:
        """The least and the greatest whole number that, times `unit`, is in the interval."""
        first = last = None
        if self.low is not None:
            factor, left_over = _divide(self.low, unit)
            first = factor + (left_over or self.low_open)
        if self.high is not None:
            factor, left_over = _divide(self.high, unit)
            last = factor - (self.high_open and not left_over)
        return first, last


def significand(value: Decimal) -> tuple[str, int]:
    """The digits of `value` without zeros at either end, and the power of ten of the last one."""
    digits = f"{value.copy_abs():e}".partition("e")[0].replace(".", "").rstrip("0")
    return digits, (value.adjusted() + 1 - len(digits) if digits else 0)


def _check_size(value: Decimal) -> Decimal:
    if not value.is_finite():
        raise ConstraintError(f"{value} is not a JSON number")
    if value and (value.adjusted() >= MAX_DIGITS or significand(value)[1] < -MAX_DIGITS):
        raise LimitError(
            f"a number near {value:.3e} has more than {MAX_DIGITS:,} digits before or after its "
            "point, when written out"
        )
    return value


def _divide(value: Decimal, step: Decimal) -> tuple[int, bool]:
    """The quotient rounded down, and whether anything is left over."""
    numerator, denominator = value.as_integer_ratio()
    step_numerator, step_denominator = step.as_integer_ratio()
    quotient, remainder = divmod(numerator * step_denominator, denominator * step_numerator)
    return quotient, remainder != 0


def _divides(step: Decimal, value: Decimal) -> bool:
    return not _divide(_check_size(value), step)[1]


def _ratio(first: Decimal, second: Decimal) -> Fraction:
    return Fraction(first) / Fraction(second)


def _common_multiple(first: Decimal | None, second: Decimal | None) -> Decimal | None:
    """The least one."""
    if first is None or second is None:
        return second if first is None else first
    (first_digits, first_power), (second_digits, second_power) = map(significand, (first, second))
    power = min(first_power, second_power)
    multiple = math.lcm(
        int(first_digits) * 10 ** (first_power - power),
        int(second_digits) * 10 ** (second_power - power),
    )
    return Decimal((0, Decimal(multiple).as_tuple().digits, power))
