"""The lexer states that every vocabulary scans in advance, as llguidance does its slices.

Strings and comments loop on plain text, which nearly all tokens are. A front end that gives it as
the head of a part is left with only the few tokens that hold something else.
"""

from __future__ import annotations

from guided.fsm.language.lexer import LexerState, Transitions

# Each is the boundaries of half-open ranges of ASCII.
_UNESCAPED = (0, 0x22, 0x23, 0x5C, 0x5D, 0x80)  # all but `"` and `\`
_PRINTED = (0x20, 0x22, 0x23, 0x5C, 0x5D, 0x7F)  # and no control characters either


class _Moves(LexerState):
    __slots__ = ("moves",)

    def __init__(self, *moves: tuple[int, int, LexerState], accepting: bool = False) -> None:
        super().__init__(accepting)
        self.moves = moves  # each for the bytes from the first number to the second

    def find_transitions(self) -> Transitions:
        table, numbers = bytearray(256), {target: 0 for _, _, target in self.moves}
        numbers = {target: number for number, target in enumerate(numbers, 1)}
        for first, last, target in self.moves:
            table[first : last + 1] = bytes([numbers[target]]) * (last + 1 - first)
        return Transitions(bytes(table), (None, *numbers))


def _run_of(ascii_bounds: tuple[int, ...]) -> LexerState:
    """Any number of those characters, and of any beyond ASCII, in UTF-8."""
    start = _Moves(accepting=True)
    one = _Moves((0x80, 0xBF, start))
    two = _Moves((0x80, 0xBF, one))
    start.moves = (
        *[
            (ascii_bounds[n], ascii_bounds[n + 1] - 1, start)
            for n in range(0, len(ascii_bounds), 2)
        ],
        (0xC2, 0xDF, one),
        *((0xE0, 0xE0, _Moves((0xA0, 0xBF, one))), (0xE1, 0xEC, two)),
        *((0xED, 0xED, _Moves((0x80, 0x9F, one))), (0xEE, 0xEF, two)),
        *((0xF0, 0xF0, _Moves((0x90, 0xBF, two))), (0xF1, 0xF3, _Moves((0x80, 0xBF, two)))),
        (0xF4, 0xF4, _Moves((0x80, 0x8F, two))),
    )
    return start


# By the boundaries of their ranges of code points, the widest first.
PLAIN_TEXTS = {
    (*_UNESCAPED[:-1], 0xD800, 0xE000, 0x110000): _run_of(_UNESCAPED),
    (*_PRINTED, 0x80, 0xD800, 0xE000, 0x110000): _run_of(_PRINTED),
}
