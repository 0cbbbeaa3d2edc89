"""The texts whose value lies between bounds: numerals, and whatever sorts as it is written."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import NamedTuple

from guided.errors import ConstraintError
from guided.regex import charset, terms
from guided.regex.charset import CODE_POINTS, CharSet
from guided.regex.derivatives import branches, derive
from guided.regex.kinds import EMPTY, NOTHING, Term
from guided.regex.lowering import pattern_term
from guided.regex.terms import either, literal, sequence

# As many as a reader has any use for, and few enough that a model cannot run on.
MAX_DIGITS = 40
_MAX_REMAINDERS = 10_000


class Range(NamedTuple):
    """The multiples of `step` between two bounds. None sets no limit."""

    low: Fraction | None = None
    high: Fraction | None = None
    step: Fraction | None = None
    low_open: bool = False
    high_open: bool = False

    def times(self, factor: Fraction | int) -> Range:
        low, high, step = (None if each is None else each * factor for each in self[:3])
        return self._replace(low=low, high=high, step=step)

    def integers(self, largest: int) -> tuple[int, int, int]:
        """The first and the last whole number of at most that size, and the step between them."""
        low, high = -largest, largest
        if self.low is not None:
            low = max(low, math.floor(self.low) + 1 if self.low_open else math.ceil(self.low))
        if self.high is not None:
            high = min(high, math.ceil(self.high) - 1 if self.high_open else math.floor(self.high))
        return low, high, abs(self.step.numerator) if self.step else 1


def between(term: Term, low: str, high: str | None) -> Term:
    """The texts of `term` that sort from `low` to `high`, all being padded with zeros.

    Of `\\d\\d(\\.\\d+)?`, "07.5" to "12" keeps 07.50, 08 and 12.0, but not 07 or 12.01.
    """
    if not low.strip("0.") and high is None:
        return term
    if high == "":
        high = "0" if derive(term, ord(".")) is NOTHING else "."
    first = ord(low[0]) if low else 0
    last = CODE_POINTS if high is None else ord(high[0])
    options = [EMPTY] if term.nullable and not low.strip("0.") else []
    for members, rest in branches(term):
        inside = charset.intersection(members, charset.from_ranges([(first + 1, last)]))
        options.append(sequence(terms.chars(inside), rest))
        for edge in dict.fromkeys([first, last]):
            if first <= edge <= last and charset.contains(members, edge):
                rest_of_high = high[1:] if high and edge == last else None
                tail = between(rest, low[1:] if edge == first else "", rest_of_high)
                options.append(sequence(literal(chr(edge)), tail))
    return either(*options)


def numerals(values: Range, digits: int = MAX_DIGITS, places: int = 0, zeros: int = 0) -> Term:
    """With up to so many digits before the point and places after it, and then spare zeros."""
    low, high, step = values.times(10**places).integers(10 ** (digits + places) - 1)
    negative = _magnitudes(max(-high, 0 if places and low < 0 else 1), -low, step, places, zeros)
    return either(
        _magnitudes(max(low, 0), high, step, places, zeros), sequence(literal("-"), negative)
    )


def whole_numbers(low: int, high: int, step: int = 1) -> Term:
    return _magnitudes(max(low, 0), high, step, 0, 0)


def _magnitudes(low: int, high: int, step: int, places: int, zeros: int) -> Term:
    """The three numbers count units of the last place."""
    low, high = low + -low % step, high - high % step
    if low > high:
        return NOTHING
    while places and step % 10 == 0:
        low, high, step, places, zeros = low // 10, high // 10, step // 10, places - 1, zeros + 1
    if step % 10 == 0:
        tens = sequence(whole_numbers(max(low // 10, 1), high // 10, step // 10), literal("0"))
        return sequence(either(tens, NOTHING if low else literal("0")), _fraction(0, zeros))
    (low_whole, low_part), (high_whole, high_part) = (divmod(n, 10**places) for n in (low, high))
    first = f"{low_whole}.{low_part:0{places}}" if places else str(low_whole)
    last = f"{high_whole}.{high_part:0{places}}" if places else str(high_whole)
    shortest, longest = len(str(low_whole)), len(str(high_whole))

    def of_width(least: int, most: int) -> Term:
        whole = r"\d" if most == 1 else rf"[1-9]\d{{{least - 1},{most - 1}}}"
        return sequence(pattern_term(whole), _fraction(places, zeros))

    top = last if last.strip("9.") else None
    options = [between(of_width(shortest, shortest), first, top if shortest == longest else None)]
    if shortest < longest:
        options.append(between(of_width(longest, longest), "", last) if top else NOTHING)
        if shortest < (widest := longest - bool(top)):
            options.append(of_width(shortest + 1, widest))
    term = either(*options)
    return term if step == 1 else terms.both(term, _multiples(step, places))


def _fraction(places: int, zeros: int) -> Term:
    if places:
        return pattern_term(rf"(\.\d{{1,{places}}}0{{0,{zeros}}})?")
    return pattern_term(rf"(\.0{{1,{zeros}}})?") if zeros else EMPTY


def _multiples(step: int, places: int) -> Term:
    """A state is a remainder and a stage: 0 before the point, and then 1 + the places read."""
    if step * (places + 2) > 2 * _MAX_REMAINDERS:
        raise ConstraintError("in a string, multiple_of can have about four significant digits")
    digits = [CharSet((code, code + 1)) for code in b"0123456789"]
    transitions: list[list[tuple[CharSet, int]]] = []
    accepting = []
    for stage in range(places + 2):
        for remainder in range(step):
            if remainder * 10 ** (places - max(stage - 1, 0)) % step == 0:
                accepting.append(len(transitions))
            following = (stage + 1) * step if stage else 0
            row = [
                (digit, following + (remainder * 10 + n) % step) for n, digit in enumerate(digits)
            ]
            if stage == 0:
                row.append((charset.from_text("."), step + remainder))
            transitions.append(row if stage <= places else [(digits[0], len(transitions))])
    return terms.automaton(transitions, accepting, 0)
