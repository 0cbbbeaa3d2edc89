"""The one lexer state that every vocabulary scans in advance, as llguidance does its slices.

Strings and comments loop on plain text, which nearly all tokens are. A front end that gives it as
the head of a part is left with only the few tokens that hold something else.
"""

from __future__ import annotations

from guided.fsm.language.lexer import LexerState, Transitions

# The boundaries of half-open ranges of code points: all but controls, `"`, `\` and surrogates.
PLAIN_CHARACTERS = (0x20, 0x22, 0x23, 0x5C, 0x5D, 0x7F, 0x80, 0xD800, 0xE000, 0x110000)


class _Table(LexerState):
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


def _plain_text() -> LexerState:
    """Any number of `PLAIN_CHARACTERS`, in UTF-8."""
    start = _Table(accepting=True)
    one = _Table((0x80, 0xBF, start))
    two = _Table((0x80, 0xBF, one))
    start.moves = (
        *((0x20, 0x21, start), (0x23, 0x5B, start), (0x5D, 0x7E, start), (0xC2, 0xDF, one)),
        *((0xE0, 0xE0, _Table((0xA0, 0xBF, one))), (0xE1, 0xEC, two)),
        *((0xED, 0xED, _Table((0x80, 0x9F, one))), (0xEE, 0xEF, two)),
        *((0xF0, 0xF0, _Table((0x90, 0xBF, two))), (0xF1, 0xF3, _Table((0x80, 0xBF, two)))),
        (0xF4, 0xF4, _Table((0x80, 0x8F, two))),
    )
    return start


PLAIN_TEXT = _plain_text()
