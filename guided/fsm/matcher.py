"""The engine's face: one sequence's way through an index."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

from guided.errors import GuidedError
from guided.fsm.bitmask import BitmaskView
from guided.fsm.state import State

if TYPE_CHECKING:
    from guided.fsm.index import Index

# Earlier states, newest first. Linked, so that forks share their past and cost nothing.
Past: TypeAlias = "tuple[State, Past] | None"


class Matcher:
    """Follows one sequence. Use it from one thread at a time."""

    __slots__ = ("_index", "_past", "_state", "_view")

    def __init__(self, index: Index, state: State, past: Past = None) -> None:
        self._index = index
        self._state = state
        self._past = past
        self._view: BitmaskView | None = None

    @property
    def can_end(self) -> bool:
        """Whether the text so far is valid, so that end-of-sequence is allowed."""
        return self._state.can_end

    @property
    def is_finished(self) -> bool:
        """Whether end-of-sequence has come. From then on nothing else is allowed."""
        return self._state is self._index.finished

    def fill_bitmask(self, bitmask: Any, row: int = 0) -> None:
        """Overwrite `bitmask[row]` with the tokens that are allowed next."""
        view = self._view
        if (
            view is None
            or view.source is not bitmask
            or (view.address is not None and view.address != bitmask.data_ptr())
        ):
            view = self._view = BitmaskView(bitmask, self._index.size)
        if type(row) is not int:
            row = _integer(row, "row")
        if not 0 <= row < view.rows:
            raise GuidedError(f"row {row} is outside a bitmask of {view.rows} rows")
        shared, extras = self._state.mask or self._index.find_mask(self._state)
        view.fill(row, shared, extras)

    def advance(self, token_id: SupportsIndex) -> bool:
        """Take a token. If it is not allowed, return False and change nothing."""
        token = token_id if type(token_id) is int else _integer(token_id, "token_id")
        state = self._state
        successor = state.successors.get(token) or self._index.find_successor(state, token)
        if successor is None:
            return False
        self._past = (state, self._past)
        self._state = successor
        return True

    def rollback(self, n: int = 1) -> None:
        """Undo the last `n` tokens, end-of-sequence included."""
        if _integer(n, "n") < 0:
            raise GuidedError(f"cannot roll back {n} tokens: n must not be negative")
        state, past = self._state, self._past
        for taken in range(n):
            if past is None:
                raise GuidedError(f"cannot roll back {n} tokens: only {taken} were taken")
            state, past = past
        self._state, self._past = state, past

    def fork(self) -> Matcher:
        """An independent matcher at the same point, which can also roll back."""
        return Matcher(self._index, self._state, self._past)

    __copy__ = fork

    def __deepcopy__(self, memo: dict[int, object]) -> Matcher:
        return self.fork()


def _integer(value: SupportsIndex, name: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise GuidedError(f"{name} must be an integer, not {value!r}") from None
