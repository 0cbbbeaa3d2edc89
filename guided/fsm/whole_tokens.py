"""A lexeme that is one whole token, whatever its text. Special tokens have none."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from guided.fsm.lexeme import NO_MOVES, Lexeme, Moves


class TokenNames(NamedTuple):
    """What a vocabulary calls its tokens."""

    texts: Sequence[bytes | None]
    special: Mapping[str, int]
    eos_token_ids: tuple[int, ...]

    def ids(self, token: int | str) -> list[int]:
        if isinstance(token, int):
            return [token] if 0 <= token < len(self.texts) else []
        if token in self.special:
            return [self.special[token]]
        text = token.encode(errors="replace")
        return [number for number, each in enumerate(self.texts) if each == text]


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

    def ids(self, names: TokenNames) -> list[int]:
        """End tokens are left out: they end the output."""
        listed = {number for token in self.tokens for number in names.ids(token)}
        if self.negated:
            real = {number for number, text in enumerate(names.texts) if text}
            listed = real.union(names.special.values()) - listed
        return sorted(listed.difference(names.eos_token_ids))
