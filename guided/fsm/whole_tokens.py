"""A lexeme that is one whole token, whatever its text. Special tokens have none."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from guided.fsm.lexeme import NO_MOVES, Lexeme, Moves


class WholeToken(Lexeme):
    """Any one of `tokens`, given by id or by name; or, if `negated`, any other.

    It reads no bytes, so it can only be taken from a state's own threads, between two tokens.
    An end-of-sequence token among them is taken only if the text is complete after it.
    """

    __slots__ = ("negated", "tokens")

    def __init__(self, tokens: Sequence[int | str], negated: bool = False) -> None:
        super().__init__(accepting=False)
        self.tokens = frozenset(tokens)
        self.negated = negated

    def find_moves(self) -> Moves:
        return NO_MOVES

    def shortest(self) -> int:
        return 1

    def state_length(self) -> float:
        return 1


class TokenPlace(NamedTuple):
    """A token that a constraint requires, and whether its text may always end right after it."""

    token: int | str
    may_be_last: bool | None  # None if that is not known


@runtime_checkable
class PlacesTokens(Protocol):
    """A constraint that can show an end token to be no dead end, which spares a search."""

    def token_places(self) -> Iterable[TokenPlace]: ...
