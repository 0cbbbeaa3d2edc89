"""The lexemes that spell a set of numbers.

A text such as `2.5` may be a plain decimal, or the mantissa of `2.5e-7`. A state follows both
readings: one `Rest` for the plain one, and one for each group of exponents that ask the same of
the mantissa. Only the least and the greatest exponent care about the digits of a bound.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from decimal import Decimal

from guided.errors import ConstraintError
from guided.fsm.lexeme import UNBOUNDED, Lexeme, Moves
from guided.fsm.memo import AUTOMATA
from guided.regex.lexemes import text_lexeme
from guided.regex.lowering import pattern_term
from guided.schema.number_digits import NO_HIGH, Bound, Multiple, Rest, Stage, live
from guided.schema.number_exponents import (
    MAX_EXPONENT,
    Exponents,
    exponent_lexeme,
    exponents,
    moves_to,
)
from guided.schema.numbers import Numbers, significand

_ZERO = Decimal(0)
_LEAST_DOUBLE = Decimal("5e-324")
_GREATEST_DOUBLE = Decimal("1.7976931348623157e308")
# Under a step, each exponent needs a mantissa of its own, so few are offered: from the greatest
# that `json.dumps` gives a small number, down to one far finer than any step in practice.
_STEPPED_EXPONENTS = range(-40, -4)

_ANY_NUMBER = Numbers()
_ANY_SPELLING = r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?"

_Mantissas = tuple[tuple[Rest, Exponents], ...]

_interned: dict[Hashable, Lexeme] = {}


def number_lexeme(numbers: Numbers) -> Lexeme:
    """The JSON spellings of a set that is not empty."""
    known = _interned.get(numbers)
    if known is not None:
        return known
    if numbers.is_empty():
        raise ConstraintError("no number satisfies these bounds and steps")
    lexeme = text_lexeme(pattern_term(_ANY_SPELLING)) if numbers == _ANY_NUMBER else _Start(numbers)
    return AUTOMATA.store(_interned, numbers, lexeme, 1500)


class _Start(Lexeme):
    """Before the sign."""

    __slots__ = ("numbers",)

    def __init__(self, numbers: Numbers) -> None:
        super().__init__(accepting=False)
        self.numbers = numbers

    def find_moves(self) -> Moves:
        positive = _first_digit(self.numbers)
        minus = {"-": _first_digit(_negated(self.numbers))}
        return moves_to(minus | positive.after_digits() if positive else minus)

    def shortest(self) -> int:
        return _shortest_by_moves(self)


class _FirstDigit(Lexeme):
    """After the sign."""

    __slots__ = ("mantissas", "plain")

    def __init__(self, plain: Rest, mantissas: _Mantissas) -> None:
        super().__init__(accepting=False)
        self.plain = plain
        self.mantissas = mantissas

    def after_digits(self) -> dict[str, Lexeme | None]:
        targets = _after_digits(self.plain, self.mantissas)
        # No digit may follow a leading zero.
        zero = self.plain.after_digits()[0]
        if zero is not None and zero.high.length:
            targets["0"] = _digits(live(zero._replace(high=Bound(0))), ())
        return targets

    def find_moves(self) -> Moves:
        return moves_to(self.after_digits())

    def shortest(self) -> int:
        return _shortest_by_moves(self)


class _Digits(Lexeme):
    """After the first digit, and before any exponent."""

    __slots__ = ("mantissas", "plain")

    def __init__(self, plain: Rest | None, mantissas: _Mantissas) -> None:
        accepting = plain is not None and plain.can_end()
        spent = plain is not None and plain.stage is Stage.WHOLE and plain.high.length == 0
        super().__init__(accepting, spent)
        self.plain = plain
        self.mantissas = mantissas

    def find_moves(self) -> Moves:
        targets = _after_digits(self.plain, self.mantissas)
        targets["."] = _digits(
            self.plain and self.plain.after_point(),
            _merged((rest.after_point(), allowed) for rest, allowed in self.mantissas),
        )
        ready = sum(allowed for rest, allowed in self.mantissas if rest.can_end())
        if ready:
            targets["e"] = targets["E"] = exponent_lexeme(ready)
        return moves_to(targets)

    def shortest(self) -> int:
        if self.accepting:
            return 0
        best = self.plain.shortest() if self.plain else UNBOUNDED
        for rest, allowed in self.mantissas:
            best = min(best, rest.shortest() + 1 + exponent_lexeme(allowed).shortest())
        return best


def _digits(plain: Rest | None, mantissas: _Mantissas) -> Lexeme | None:
    if plain is None and not mantissas:
        return None
    key = (plain, mantissas)
    return _interned.get(key) or AUTOMATA.store(
        _interned, key, _Digits(plain, mantissas), 300 + 400 * len(mantissas)
    )


def _after_digits(plain: Rest | None, mantissas: _Mantissas) -> dict[str, Lexeme | None]:
    plains = plain.after_digits() if plain else (None,) * 10
    rows = [(rest.after_digits(), allowed) for rest, allowed in mantissas]
    return {
        char: _digits(plains[digit], _merged([(row[digit], allowed) for row, allowed in rows]))
        for digit, char in enumerate("0123456789")
    }


def _merged(mantissas: Iterable[tuple[Rest | None, Exponents]]) -> _Mantissas:
    """Drop the dead ones, and join the exponents of those that have become alike."""
    found: dict[Rest, Exponents] = {}
    for rest, allowed in mantissas:
        if rest is not None and allowed:
            found[rest] = found.get(rest, 0) | allowed
    return tuple(found.items())


def _shortest_by_moves(lexeme: Lexeme) -> int:
    targets = (lexeme.moves or lexeme.expand()).targets
    return 1 + min(target.shortest() for target in targets if target)


def _negated(numbers: Numbers) -> Numbers:
    return replace(
        numbers,
        low=None if numbers.high is None else numbers.high.copy_negate(),
        low_open=numbers.high_open,
        high=None if numbers.low is None else numbers.low.copy_negate(),
        high_open=numbers.low_open,
    )


def _first_digit(numbers: Numbers) -> _FirstDigit | None:
    """The lexeme of the members that are not negative, if there are any."""
    low, low_open, high, high_open = numbers.low, numbers.low_open, numbers.high, numbers.high_open
    if low is None or low < 0:
        low, low_open = _ZERO, False
    if high is not None and high < low:
        return None
    if numbers.integral:
        # One form for each range. An open upper bound makes 999 as simple as 1000.
        low, low_open = Decimal(math.floor(low) + 1 if low_open else math.ceil(low)), False
        if high is not None:
            high, high_open = Decimal(math.ceil(high) if high_open else math.floor(high) + 1), True
    plain = live(
        Rest(
            Stage.WHOLE if numbers.integral else Stage.BEFORE_POINT,
            _plain_bound(low, low_open),
            NO_HIGH if high is None else _plain_bound(high, high_open),
            *_multiples(numbers),
        )
    )
    if plain is None:
        return None
    mantissas = (
        () if numbers.integral else _merged(_mantissas(plain, low, low_open, high, high_open))
    )
    key = (_FirstDigit, plain, mantissas)
    lexeme = _interned.get(key) or AUTOMATA.store(
        _interned, key, _FirstDigit(plain, mantissas), 300 + 800 * len(mantissas)
    )
    assert isinstance(lexeme, _FirstDigit)
    return lexeme


def _plain_bound(value: Decimal, is_open: bool) -> Bound:
    if not value:
        return Bound(1, "", is_open)
    power = value.adjusted()
    return Bound(max(1, power + 1), "0" * -power + significand(value)[0], is_open)


def _multiples(numbers: Numbers) -> tuple[int, Multiple | None, tuple[Multiple, ...]]:
    """How many places after the point the steps reach, and the steps in units of the last."""
    step = numbers.unit if numbers.step else None
    if numbers.integral and step == 1:
        step = None
    steps = {each: significand(each) for each in (step, *numbers.not_steps) if each}
    places = max([0, *(-power for _, power in steps.values())])
    multiples = {
        each: Multiple(int(digits) * 10 ** (power + places), places)
        for each, (digits, power) in steps.items()
    }
    forbidden = tuple(multiples[each] for each in sorted(numbers.not_steps))
    return places, multiples[step] if step else None, forbidden


def _mantissas(
    plain: Rest, low: Decimal, low_open: bool, high: Decimal | None, high_open: bool
) -> Iterator[tuple[Rest | None, Exponents]]:
    """What each exponent asks of its mantissa, for the numbers that `plain` spells."""
    if high == 0:
        return
    stepped = plain.required is not None or bool(plain.forbidden)
    # A reader of doubles would get infinity, or a zero that may not be allowed.
    if high is None and low < _GREATEST_DOUBLE:
        high, high_open = _GREATEST_DOUBLE, False
    if not low and (low_open or stepped) and (high is None or high > _LEAST_DOUBLE):
        low, low_open = _LEAST_DOUBLE, False
    least = low.adjusted() if low else -MAX_EXPONENT - 1
    most = MAX_EXPONENT + 1 if high is None else high.adjusted()

    def mantissa(exponent: int) -> Rest:
        above, below = Bound(1, "1"), Bound(1)
        if low and exponent == least:
            above = Bound(1, significand(low)[0], low_open)
        if high and exponent == most:
            below = Bound(1, significand(high)[0], high_open)
        return Rest(Stage.BEFORE_POINT, above, below)

    last = most
    if stepped:
        for exponent in _STEPPED_EXPONENTS:
            if max(least, -plain.places) <= exponent <= most:
                yield (
                    live(_shifted(mantissa(exponent), plain, exponent)),
                    exponents(exponent, exponent),
                )
        if plain.required:
            return
        # A number below the last place is a multiple of no step.
        last = min(most, -plain.places - 1, _STEPPED_EXPONENTS[-1])
    spans = [(least, least), (least + 1, most - 1), (max(least + 1, most), most)]
    for start, stop in spans:
        yield live(mantissa(start)), exponents(start, min(stop, last))


def _shifted(mantissa: Rest, plain: Rest, exponent: int) -> Rest:
    """`mantissa` with the steps of `plain`, for a negative exponent."""
    places = plain.places + exponent
    return mantissa._replace(
        places=places,
        required=plain.required and Multiple(plain.required.modulus, places),
        forbidden=tuple(Multiple(each.modulus, places) for each in plain.forbidden),
    )
