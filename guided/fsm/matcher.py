"""The engine's face: one sequence's way through an index."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex

from guided.errors import GuidedError
from guided.fsm.bitmask import BitmaskView
from guided.fsm.state import State

if TYPE_CHECKING:
    from guided.fsm.index import Index


class Past(NamedTuple):
    """The first `length` of `states`, which no one changes any more, after those `before`."""

    states: list[State]
    length: int
    before: Past | None


class Matcher:
    """Follows one sequence. Use it from one thread at a time."""

    __slots__ = ("_index", "_past", "_recent", "_state", "_view")

    def __init__(self, index: Index, state: State, past: Past | None = None) -> None:
        self._index = index
        self._state = state
        self._past = past
        self._recent: list[State] = []  # the state before each token since `past`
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
        self._recent.append(state)
        self._state = successor
        return True

    def rollback(self, n: int = 1) -> None:
        """Undo the last `n` tokens, end-of-sequence included."""
        n = _integer(n, "n")
        if n < 0:
            raise GuidedError(f"cannot roll back {n} tokens: n must not be negative")
        recent = self._recent
        if n <= len(recent):
            if n:
                self._state = recent[-n]
                del recent[-n:]
            return
        left, past = n - len(recent), self._past
        while past is not None and left > past.length:
            left, past = left - past.length, past.before
        if past is None:
            raise GuidedError(f"cannot roll back {n} tokens: only {n - left} were taken")
        self._state = past.states[past.length - left]
        self._past, self._recent = past._replace(length=past.length - left), []

    def fork(self) -> Matcher:
        """An independent matcher at the same point, which can also roll back."""
        if self._recent:  # frozen and shared, not copied
            self._past, self._recent = Past(self._recent, len(self._recent), self._past), []
        return Matcher(self._index, self._state, self._past)

    __copy__ = fork

    def __deepcopy__(self, memo: dict[int, object]) -> Matcher:
        return self.fork()


def _integer(value: SupportsIndex, name: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise GuidedError(f"{name} must be an integer, not {value!r}") from None
