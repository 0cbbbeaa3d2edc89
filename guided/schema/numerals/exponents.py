"""The exponent of a number: an optional sign and up to three digits, for a set of values."""

from __future__ import annotations

from collections.abc import Mapping

from guided.fsm.language import DONE, LexerState, Transitions
from guided.fsm.language.measures import HasLength
from guided.util.ageing import AUTOMATA, Interned

MAX_EXPONENT = 324
_MAX_DIGITS = 3

# A set of exponents is an integer, with bit `exponent + MAX_EXPONENT` set for each member.
Exponents = int
# Per count of digits still to come, a bit for each value that they may spell.
_Endings = tuple[int, ...]

_interned: Interned[Exponents | _Endings, LexerState] = Interned()


def exponents(least: int, most: int) -> Exponents:
    """Those from `least` to `most` that a double can have."""
    least, most = max(least, -MAX_EXPONENT), min(most, MAX_EXPONENT)
    return ((1 << (most - least + 1)) - 1) << (least + MAX_EXPONENT) if least <= most else 0


def exponent_lexer(allowed: Exponents) -> LexerState:
    """What follows the `e`, for a set that is not empty."""
    return _interned.get(allowed) or AUTOMATA.store(_interned, allowed, _Sign(allowed), 700)


def transitions_to(targets: Mapping[str, LexerState | None]) -> Transitions:
    """The transitions on some ASCII characters."""
    table = bytearray(256)
    numbers: dict[LexerState | None, int] = {None: 0}
    for char, target in targets.items():
        table[ord(char)] = numbers.setdefault(target, len(numbers))
    return Transitions(bytes(table), tuple(numbers))


class _Sign(HasLength):
    __slots__ = ("negative", "positive")

    def __init__(self, allowed: Exponents) -> None:
        super().__init__(accepting=False)
        bits = f"{allowed:0{2 * MAX_EXPONENT + 1}b}"
        self.positive = _all_lengths(allowed >> MAX_EXPONENT)
        self.negative = _all_lengths(int(bits[MAX_EXPONENT:][::-1], 2))

    def find_transitions(self) -> Transitions:
        signs = {"+": _digits(self.positive), "-": _digits(self.negative)}
        return transitions_to(signs | _after_digits(self.positive))

    def shortest(self) -> int:
        return min(_fewest(self.positive), 1 + _fewest(self.negative))


class _Digits(HasLength):
    __slots__ = ("endings",)

    def __init__(self, endings: _Endings) -> None:
        super().__init__(accepting=bool(endings[0]))
        self.endings = endings

    def find_transitions(self) -> Transitions:
        return transitions_to(_after_digits(self.endings))

    def shortest(self) -> int:
        return _fewest(self.endings)


def _digits(endings: _Endings) -> LexerState | None:
    if not any(endings[1:]):
        return DONE if endings[0] else None
    return _interned.get(endings) or AUTOMATA.store(_interned, endings, _Digits(endings), 500)


def _after_digits(endings: _Endings) -> dict[str, LexerState | None]:
    targets = {}
    for digit in range(10):
        left = [
            _fitting(values >> digit * 10**count, count) for count, values in enumerate(endings[1:])
        ]
        targets[str(digit)] = _digits((*left, 0))
    return targets


def _all_lengths(values: int) -> _Endings:
    return (0, *(_fitting(values, count) for count in range(1, _MAX_DIGITS + 1)))


def _fitting(values: int, count: int) -> int:
    """The values that `count` digits can spell."""
    size: int = 10**count
    return values & ((1 << size) - 1)


def _fewest(endings: _Endings) -> int:
    return next((count for count, values in enumerate(endings) if values), _MAX_DIGITS + 1)
