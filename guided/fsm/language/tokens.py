"""Optional: edges that take one whole token, such as a special one, and no bytes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from guided.fsm.language.lexer import NO_TRANSITIONS, Transitions
from guided.fsm.language.measures import HasLength


class WholeToken(HasLength):
    """Any one of `tokens`, given by id or by name; or, if `negated`, any other.

    `takes_name` adds the special tokens whose names it is true of, but for end tokens.

    It reads no bytes, so it can only be taken from a state's own threads, between two tokens.
    An end-of-sequence token among them is taken only if the text is complete after it.
    """

    __slots__ = ("negated", "takes_name", "tokens")

    def __init__(
        self,
        tokens: Sequence[int | str],
        negated: bool = False,
        takes_name: Callable[[str], bool] | None = None,
    ) -> None:
        super().__init__(accepting=False)
        self.tokens = frozenset(tokens)
        self.negated = negated
        self.takes_name = takes_name

    def find_transitions(self) -> Transitions:
        return NO_TRANSITIONS

    def shortest(self) -> int:
        return 1

    def min_bytes(self) -> float:
        return 1


class TokenPlace(NamedTuple):
    """A token that a constraint requires, and whether its text may always end right after it."""

    token: int | str
    may_be_last: bool | None  # None if that is not known


@runtime_checkable
class PlacesTokens(Protocol):
    """A constraint that can show an end token to be no dead end, which spares a search."""

    def token_places(self) -> Iterable[TokenPlace]: ...
