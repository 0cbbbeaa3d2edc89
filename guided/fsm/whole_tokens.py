"""A lexeme that is one whole token, whatever its text. Special tokens have none."""

from __future__ import annotations

from collections.abc import Sequence

from guided.fsm.lexeme import NO_MOVES, Lexeme, Moves


class WholeToken(Lexeme):
    """Any one of `tokens`, given by id or by name; or, if `negated`, any other.

    It reads no bytes, so it can only be taken from a state's own threads, between two tokens.
    """

    __slots__ = ("negated", "tokens")

    def __init__(self, tokens: Sequence[int | str], negated: bool = False) -> None:
        super().__init__(accepting=False)
        self.tokens = tuple(tokens)
        self.negated = negated

    def find_moves(self) -> Moves:
        return NO_MOVES

    def shortest(self) -> int:
        return 1

    def state_length(self) -> float:
        return 1
