"""What a number's bounds and steps still ask of its digits, after some have been read.

For the integers from 10 to 25, "2" leaves the `Rest` "one more digit, at most 5". A `Rest` forgets
the digits that led to it, and any bound that they have cleared, so different bounds share states.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from decimal import Decimal
from enum import IntEnum
from typing import NamedTuple

from guided.fsm.language import UNBOUNDED
from guided.schema.numerals.ranges import MAX_PLACES
from guided.util.ageing import AgeingAccount
from guided.util.memo import TERMS

_BELOW, _ABOVE = -1, 1

# The powers of two below which doubles have fractions, cut to each count of digits.
_POWER_PREFIXES = [
    sorted({int(text[:length]) for text in (str(2**n) for n in range(53)) if len(text) >= length})
    for length in range(1, 18)
]


class Stage(IntEnum):
    WHOLE = 0  # in a number that may have no point
    BEFORE_POINT = 1  # in one that may have one
    NEEDS_POINT = 2
    AT_POINT = 3  # a digit must follow
    AFTER_POINT = 4


_MAY_TAKE_POINT = (Stage.BEFORE_POINT, Stage.NEEDS_POINT)
_NEED_FRACTION = (Stage.NEEDS_POINT, Stage.AT_POINT)


class Bound(NamedTuple):
    """A bound on the digits to come: first on how many precede the point, then on their values."""

    length: int
    digits: str | None = None  # with no point and no trailing zeros; None if any will do
    open: bool = False


NO_LOW = Bound(0)


class Multiple(NamedTuple):
    """Makes the number a multiple of a step, which is `modulus` in units of the last place.

    It takes at least `length` more digits to reach that place, and they must spell `residue`,
    modulo `modulus`. Keeping the length least merges remainders that have the same future: a step
    of 1000 has four states.
    """

    modulus: int
    length: int
    residue: int = 0

    def before_point(self, digit: int, places: int) -> Multiple:
        modulus, length, residue = self
        if length == places:
            length, residue = length + 1, residue * 10
        length -= 1
        size = 10**length
        residue = (residue - digit * size) % modulus
        while residue >= size:
            length, size, residue = length + 1, size * 10, residue * 10 % modulus
        return Multiple(modulus, length, residue)

    def after_point(self, digit: int) -> Multiple | None:
        if self.length == 0:
            return None if digit else self
        size = 10 ** (self.length - 1)
        residue = (self.residue - digit * size) % self.modulus
        if residue >= size:
            return None
        return Multiple(min(self.modulus, size), self.length - 1, residue)

    def solve(self, before: int, after: int, places: int) -> tuple[int, int] | None:
        """The (offset, period) of the digits that will do, given how many flank the point."""
        if before + places < self.length:
            return None
        residue = self.residue * pow(10, before + places - self.length, self.modulus) % self.modulus
        scale = 10 ** abs(after - places)
        if after >= places:
            return residue * scale, self.modulus * scale
        shared = math.gcd(scale, self.modulus)
        if residue % shared:
            return None
        period = self.modulus // shared
        return residue // shared * pow(scale // shared, -1, period) % period, period


class Rest(NamedTuple):
    """The ways to finish a plain decimal that has no sign."""

    stage: Stage
    low: Bound
    high: Bound
    places: int = 0  # how many more digits after the point the steps reach
    required: Multiple | None = None
    forbidden: tuple[Multiple, ...] = ()
    room: int = MAX_PLACES  # for digits after the point
    # Where it must not load as a whole number: the digits so far, or others that do as well.
    whole_part: int | None = None

    def after_digits(self) -> tuple[Rest | None, ...]:
        """What is left after each of the ten digits, or None where nothing could finish it."""
        known = _after_digits.get(self)
        if known is not None:
            return known
        read = self._read_before_point if self.stage < Stage.AT_POINT else self._read_after_point
        found = tuple(live(read(digit)) for digit in range(10))
        return _HELPERS.store(_after_digits, self, found, 200 + self.cost())

    def after_point(self) -> Rest | None:
        if self.stage not in _MAY_TAKE_POINT or self.low.length:
            return None
        if self.required and self.required.length > self.places:
            return None
        forbidden = tuple(each for each in self.forbidden if each.length == self.places)
        places = self.places if self.required or forbidden else 0
        low, high = self.low, Bound(0) if self.high.length else self.high
        if self.whole_part is not None:  # a bound with digits left is itself such a fraction
            least, greatest = _fraction_bounds(self.whole_part)
            low = least if low.digits is None else low
            high = greatest if high.digits is None else high
        return live(Rest(Stage.AT_POINT, low, high, places, self.required, forbidden, self.room))

    def can_end(self) -> bool:
        return self.stage not in _NEED_FRACTION and self.low.length == 0 and self._allows(0, 0)

    def can_finish(self) -> bool:
        return any(self._allows(before, self._most_after(before)) for before in self._lengths())

    def shortest(self) -> int:
        """The fewest characters that finish the number."""
        best = UNBOUNDED
        for before in self._lengths():
            if before >= best:
                break
            after = self._fewest_after(before)
            if after is not None:
                point = after > 0 and self.stage in _MAY_TAKE_POINT
                best = min(best, before + point + after)
        return best

    def cost(self) -> int:
        """About how many bytes this holds."""
        multiples = (self.required, *self.forbidden)
        digits = len(self.low.digits or "") + len(self.high.digits or "")
        return 400 + digits + sum(150 + each.modulus.bit_length() for each in multiples if each)

    def _read_before_point(self, digit: int) -> Rest | None:
        stage, low, high, places, required, forbidden, room, whole_part = self
        if high.length == 0:
            return None
        order, rest = _compare(digit, low, _ABOVE)
        if low.length == 0:
            low = NO_LOW
        elif order == 0:
            low = Bound(low.length - 1, rest if rest or low.open else None, low.open)
        else:  # a number that starts too low can make up for it by being longer
            low = Bound(low.length - (order > 0))
        order, rest = _compare(digit, high, _BELOW)
        if order == 0 and (rest or not high.open):
            high = Bound(high.length - 1, rest, high.open)
        else:
            high = Bound(high.length - (1 if order < 0 else 2))
        required = required and required.before_point(digit, places)
        forbidden = tuple(each.before_point(digit, places) for each in forbidden)
        if whole_part is not None:
            whole_part = _least_alike(10 * whole_part + digit)
        return Rest(stage, low, high, places, required, forbidden, room, whole_part)

    def _read_after_point(self, digit: int) -> Rest | None:
        _, low, high, places, required, forbidden, room, _ = self
        if not room:
            return None
        order, rest = _compare(digit, low, _ABOVE)
        if order < 0:
            return None
        low = Bound(0, rest, low.open) if order == 0 and (rest or low.open) else NO_LOW
        order, rest = _compare(digit, high, _BELOW)
        if order > 0:
            return None
        high = Bound(0, rest, high.open) if order == 0 else Bound(0)
        if required and not (required := required.after_point(digit)):
            return None
        forbidden = tuple(left for each in forbidden if (left := each.after_point(digit)))
        places = max(0, places - 1) if required or forbidden else 0
        return Rest(Stage.AFTER_POINT, low, high, places, required, forbidden, room - 1)

    def _lengths(self) -> range:
        """How many more digits might precede the point."""
        least = self.required.length - self.places if self.required else 0
        return range(max(least, self.low.length), self.high.length + 1)

    def _most_after(self, before: int) -> int:
        """So many digits after the point that more would not help."""
        if self.stage is Stage.WHOLE:
            return 0
        longest = max(len(self.low.digits or ""), len(self.high.digits or ""))
        return min(max(longest - before, self.places) + 1, self.room)

    def _fewest_after(self, before: int) -> int | None:
        counts = range(self.stage in _NEED_FRACTION, self._most_after(before) + 1)
        found = bisect_left(counts, True, key=lambda after: self._allows(before, after))
        return counts[found] if found < len(counts) else None

    def _allows(self, before: int, after: int) -> bool:
        """Whether some completion has just these many digits on each side of the point."""
        _, low, high, places, required, forbidden, _, _ = self
        length = before + after
        first = 0
        last: int = 10**length - 1
        if before == low.length and low.digits is not None:
            first = _leading(low.digits, length) + (low.open or len(low.digits) > length)
        if before == high.length and high.digits is not None:
            last = _leading(high.digits, length) - (high.open and len(high.digits) <= length)
        wanted = required.solve(before, after, places) if required else (0, 1)
        if wanted is None:
            return False
        offset, period = wanted
        first += (offset - first) % period
        if first > last or not forbidden:
            return first <= last
        avoided = [found for each in forbidden if (found := each.solve(before, after, places))]
        if any(period % every == 0 and first % every == start for start, every in avoided):
            return False
        # No one step rules out everything, so runs of multiples are short and this ends soon.
        return any(
            all(value % every != start for start, every in avoided)
            for value in range(first, last + 1, period)
        )


# These only help to find transitions, and are many objects for the garbage collector to trace.
_HELPERS = AgeingAccount(TERMS)
_HELPERS.limit = 1 << 20
_after_digits: dict[Rest, tuple[Rest | None, ...]] = {}
_live: dict[Rest, Rest] = {}


def live(rest: Rest | None) -> Rest | None:
    """`rest`, if there is a way to finish it."""
    if rest is None:
        return None
    known = _live.get(rest)
    if known is not None:
        return known
    if rest.can_finish():
        return _HELPERS.store(_live, rest, rest, rest.cost())
    return None


def _least_alike(prefix: int) -> int:
    """The least digits that, however they go on, lie between the same two powers of two."""
    if not prefix:
        return 0
    length = len(str(prefix))
    powers = _POWER_PREFIXES[length - 1]
    below = bisect_right(powers, prefix)
    return min(prefix, powers[below - 1] + 1) if below else int("1".ljust(length, "0"))


def _fraction_bounds(whole: int) -> tuple[Bound, Bound]:
    """The fractions of the doubles next to `whole` and next to `whole + 1`, between them."""
    least, greatest = (
        f"{Decimal(repr(double)):f}".partition(".")[2]
        for double in (math.nextafter(whole, math.inf), math.nextafter(whole + 1, 0))
    )
    return Bound(0, least) if whole else NO_LOW, Bound(0, greatest)


def _compare(digit: int, bound: Bound, clear: int) -> tuple[int, str]:
    """How far `digit` is above the bound's next one (`clear` if it has none), and those after."""
    if bound.digits is None:
        return clear, ""
    return digit - int(bound.digits[:1] or "0"), bound.digits[1:]


def _leading(digits: str, length: int) -> int:
    return int(digits[:length].ljust(length, "0") or "0")
