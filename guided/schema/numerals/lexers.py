"""The lexer states that spell a set of numbers.

A text such as `2` may be an integer, the start of `2.5`, or the mantissa of `2e-7`. A state follows
every reading: a `Rest` for each plain one, and one for each group of exponents that ask the same of
the mantissa. Only the least and the greatest exponent care about the digits of a bound.
"""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterable, Iterator
from decimal import Decimal

from guided.fsm.language import UNBOUNDED, LexerState, Transitions
from guided.fsm.language.measures import HasLength, shortest
from guided.schema.numerals import ranges
from guided.schema.numerals.digits import Bound, Multiple, Rest, Stage, live
from guided.schema.numerals.exponents import (
    MAX_EXPONENT,
    Exponents,
    exponent_lexer,
    exponents,
    transitions_to,
)
from guided.schema.numerals.ranges import MAX_PLACES, MAX_WHOLE_DIGITS, ZERO
from guided.schema.numerals.sets import Numbers, significand
from guided.util.ageing import AUTOMATA, Interned

_GREATEST_DOUBLE = Decimal(repr(sys.float_info.max))
# Under a step, each exponent needs a mantissa of its own, so few are offered: from the greatest
# that `json.dumps` gives a small number, down to one far finer than any step in practice.
_STEPPED_EXPONENTS = range(-40, -4)
# Where only the sign matters, any mantissa will do, as in `12.5e6`: none of these can overflow.
_ANY_MANTISSA = Rest(Stage.BEFORE_POINT, Bound(1), Bound(MAX_WHOLE_DIGITS))
_SAFE_EXPONENTS = exponents(-MAX_EXPONENT, sys.float_info.max_10_exp - MAX_WHOLE_DIGITS)

_Plains = tuple[Rest, ...]
_Mantissas = tuple[tuple[Rest, Exponents], ...]

_interned: Interned[Hashable, LexerState] = Interned()


def number_lexer(numbers: Numbers) -> LexerState | None:
    """The JSON spellings of a set that are still in it once loaded, if there are any."""
    known = _interned.get(numbers)
    if known is not None:
        return known
    positive, negative = (_first_digit(ranges.magnitudes(numbers, sign)) for sign in (1, -1))
    if positive is None and negative is None:
        return None
    return AUTOMATA.store(_interned, numbers, _Start(positive, negative), 1500)


class _Start(HasLength):
    """Before the sign."""

    __slots__ = ("negative", "positive")

    def __init__(self, positive: _FirstDigit | None, negative: _FirstDigit | None) -> None:
        super().__init__(accepting=False)
        self.positive = positive
        self.negative = negative

    def find_transitions(self) -> Transitions:
        digits = self.positive.after_digits() if self.positive else {}
        return transitions_to({"-": self.negative, **digits})

    def shortest(self) -> int:
        return _shortest_by_steps(self)


class _FirstDigit(HasLength):
    """After the sign."""

    __slots__ = ("mantissas", "plains")

    def __init__(self, plains: _Plains, mantissas: _Mantissas) -> None:
        super().__init__(accepting=False)
        self.plains = plains
        self.mantissas = mantissas

    def after_digits(self) -> dict[str, LexerState | None]:
        plains = _alive(map(_after_leading_zero, self.plains))
        mantissas = _merged((_after_leading_zero(rest), each) for rest, each in self.mantissas)
        return _after_digits(self.plains, self.mantissas) | {"0": _digits(plains, mantissas)}

    def find_transitions(self) -> Transitions:
        return transitions_to(self.after_digits())

    def shortest(self) -> int:
        return _shortest_by_steps(self)


def _after_leading_zero(rest: Rest) -> Rest | None:
    """No digit may follow it."""
    zero = rest.after_digits()[0]
    return live(zero._replace(high=Bound(0))) if zero and zero.high.length else zero


class _Digits(HasLength):
    """After the first digit, and before any exponent."""

    __slots__ = ("mantissas", "plains")

    def __init__(self, plains: _Plains, mantissas: _Mantissas) -> None:
        has_no_transitions = not mantissas and all(
            rest.high.length == 0 if rest.stage is Stage.WHOLE else not rest.room for rest in plains
        )
        super().__init__(any(rest.can_end() for rest in plains), has_no_transitions)
        self.plains = plains
        self.mantissas = mantissas

    def find_transitions(self) -> Transitions:
        targets = _after_digits(self.plains, self.mantissas)
        targets["."] = _digits(
            _alive(rest.after_point() for rest in self.plains),
            _merged((rest.after_point(), allowed) for rest, allowed in self.mantissas),
        )
        ready = 0
        for rest, allowed in self.mantissas:
            ready |= allowed if rest.can_end() else 0
        if ready:
            targets["e"] = targets["E"] = exponent_lexer(ready)
        return transitions_to(targets)

    def shortest(self) -> int:
        if self.accepting:
            return 0
        best = min((rest.shortest() for rest in self.plains), default=UNBOUNDED)
        for rest, allowed in self.mantissas:
            best = min(best, rest.shortest() + 1 + shortest(exponent_lexer(allowed)))
        return best


def _digits(plains: _Plains, mantissas: _Mantissas) -> LexerState | None:
    if not plains and not mantissas:
        return None
    key = (plains, mantissas)
    return _interned.get(key) or AUTOMATA.store(
        _interned, key, _Digits(plains, mantissas), 300 + 400 * len(mantissas)
    )


def _after_digits(plains: _Plains, mantissas: _Mantissas) -> dict[str, LexerState | None]:
    rows = [rest.after_digits() for rest in (*plains, *[rest for rest, _ in mantissas])]
    exponent_sets = [allowed for _, allowed in mantissas]
    targets: dict[str, LexerState | None] = {}
    before, target = None, None
    for char, column in zip("0123456789", zip(*rows, strict=True), strict=True):
        if column != before:  # most digits lead where the last one did
            after_mantissas = zip(column[len(plains) :], exponent_sets, strict=True)
            target = _digits(_alive(column[: len(plains)]), _merged(after_mantissas))
        before, targets[char] = column, target
    return targets


def _alive(rests: Iterable[Rest | None]) -> _Plains:
    return tuple(dict.fromkeys(filter(None, rests)))


def _merged(mantissas: Iterable[tuple[Rest | None, Exponents]]) -> _Mantissas:
    """Drop the dead ones, and join the exponents of those that have become alike."""
    found: dict[Rest, Exponents] = {}
    for rest, allowed in mantissas:
        if rest is not None and allowed:
            found[rest] = found.get(rest, 0) | allowed
    return tuple(found.items())


def _shortest_by_steps(lexer: LexerState) -> int:
    targets = (lexer.transitions or lexer.expand()).targets
    return 1 + min(shortest(target) for target in targets if target)


def _first_digit(numbers: Numbers | None) -> _FirstDigit | None:
    """The lexer state after the sign, or None if no magnitude can be written."""
    if numbers is None:
        return None
    whole = ranges.integers(numbers)
    assert whole.low is not None and whole.high is not None
    low, high = _plain_bound(whole.low, False), _plain_bound(whole.high, True)
    plains = [
        live(Rest(Stage.WHOLE, low, high, *_multiples(whole))) if whole.low < whole.high else None
    ]
    readings: list[tuple[Rest | None, Exponents]] = []
    for piece in ranges.decimals(numbers):
        plain = _with_point(piece)
        is_large = numbers.step and not piece.step  # a multiple only once it has been rounded
        plains.append(None if is_large else live(plain))
        readings += _mantissas(plain, piece.low or ZERO, piece.high or ZERO)
    key = (_FirstDigit, _alive(plains), _merged(readings))
    if not any(key[1:]):
        return None
    lexer = _interned.get(key) or AUTOMATA.store(
        _interned, key, _FirstDigit(*key[1:]), 300 + 800 * len(key[2])
    )
    assert isinstance(lexer, _FirstDigit)
    return lexer


def _with_point(piece: Numbers) -> Rest:
    low, high = piece.low or ZERO, piece.high or ZERO
    is_tiny = 0 < low < ranges.power_of_ten(-MAX_PLACES)  # then any text but zero is above it
    limit = ranges.power_of_ten(MAX_WHOLE_DIGITS)
    return Rest(
        Stage.NEEDS_POINT,
        _plain_bound(ZERO, True) if is_tiny else _plain_bound(low, False),
        _plain_bound(min(high, limit), high >= limit),
        *_multiples(piece),
        whole_part=0 if piece.step is None and piece.not_steps else None,
    )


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


def _mantissas(plain: Rest, low: Decimal, high: Decimal) -> Iterator[tuple[Rest | None, Exponents]]:
    """What each exponent asks of its mantissa, for the numbers that `plain` spells."""
    if not high:
        return
    stepped = plain.required is not None or bool(plain.forbidden)
    if not low and not stepped and high == _GREATEST_DOUBLE:
        yield _ANY_MANTISSA, _SAFE_EXPONENTS
    least = low.adjusted() if low else -MAX_EXPONENT - 1
    most = high.adjusted()

    def mantissa(exponent: int) -> Rest:
        above, below = Bound(1, "1"), Bound(1)
        if low and exponent == least:
            above = Bound(1, significand(low)[0])
        if exponent == most:
            below = Bound(1, significand(high)[0])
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
        last = min(most, _STEPPED_EXPONENTS[-1])  # only 1 is a forbidden step here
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
