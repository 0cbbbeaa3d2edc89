"""One sequence's way through a DFA."""

from __future__ import annotations

import operator
from array import array
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, SupportsIndex, TypeVar, cast

from guided.errors import GuidedError
from guided.fsm.bitmask_view import BitmaskView
from guided.fsm.dfa import Dfa
from guided.fsm.mask.forced import Encode
from guided.fsm.state import TOKEN_SHIFT, DfaState

# A longer rollback replays the tokens. Keeping every state would keep it from being evicted.
_KEPT_STATES = 128

NewMatcher = Callable[[int | None], "Matcher"]
Self = TypeVar("Self", bound="Matcher")


class Past(NamedTuple):
    """The first `length` of `tokens`, which no one changes any more, after those `before`."""

    tokens: array[int]
    length: int
    before: Past | None


class Matcher:
    """Follows one sequence. Use it from one thread at a time."""

    __slots__ = ("_dfa", "_earlier_count", "_new", "_past", "_recent", "_state", "_tokens", "_view")

    def __init__(self, dfa: Dfa, state: DfaState, new: NewMatcher) -> None:
        """`new` is `Index.matcher`. It keeps the index alive, and stands for it in a pickle."""
        self._dfa = dfa
        self._new = new
        self._state = state
        self._past: Past | None = None
        self._earlier_count = 0  # of the tokens in `_past`
        self._tokens = array("i")  # since `_past`
        self._recent: deque[DfaState] = deque(maxlen=_KEPT_STATES)  # the state before each token
        self._view: BitmaskView | None = None

    @property
    def can_end(self) -> bool:
        """Whether the text so far is valid, so that end-of-sequence is allowed."""
        return self._state.can_end

    @property
    def is_finished(self) -> bool:
        """Whether end-of-sequence has come. From then on nothing else is allowed."""
        return self._state is self._dfa.finished

    @property
    def token_count(self) -> int:
        """How many tokens have been taken."""
        return self._earlier_count + len(self._tokens)

    @property
    def max_tokens(self) -> int | None:
        """The budget that this matcher began with."""
        return None

    @property
    def is_pressed(self) -> bool:
        """Whether the budget takes any token out of the next mask."""
        return False

    def fill_bitmask(self, bitmask: Any, row: int = 0) -> None:
        """Overwrite `bitmask[row]` with the tokens that are allowed next."""
        view = self._view
        if (
            view is None
            or view.source is not bitmask
            or view.row is not row
            or (view.address is not None and view.address != bitmask.data_ptr())
        ):
            view = self._view_of(bitmask, row)
        state = self._state
        view.fill(state.mask or self._dfa.find_mask(state), state.patch)

    def _view_of(self, bitmask: Any, row: int) -> BitmaskView:
        view = self._view
        if (
            view is None
            or view.source is not bitmask
            or (view.address is not None and view.address != bitmask.data_ptr())
        ):
            view = self._view = BitmaskView(bitmask, self._dfa.size)
        row = as_integer(row, "row")
        if row != view.row:
            view.move_to(row)
        return view

    def advance(self, token_id: SupportsIndex) -> bool:
        """Take a token. If it is not allowed, return False and change nothing."""
        token = token_id if type(token_id) is int else as_integer(token_id, "token_id")
        state = self._state
        successor = self._dfa.successors.get(token << TOKEN_SHIFT | state.number)
        if successor is None and (successor := self._dfa.find_successor(state, token)) is None:
            return False
        self._recent.append(state)
        self._tokens.append(token)
        self._state = successor
        return True

    def _take(self, token: int) -> None:
        """Take a token that is known to be allowed."""
        state = self._state
        known = self._dfa.successors.get(token << TOKEN_SHIFT | state.number)
        self._state = known or cast(DfaState, self._dfa.step(state, token))
        self._recent.append(state)
        self._tokens.append(token)

    def count_allowed(self, token_ids: Iterable[SupportsIndex]) -> int:
        """How many of some draft tokens could be taken, one after another. Nothing changes."""
        trial = self.fork()
        for token in token_ids:
            if not trial.advance(token):
                break
        return trial.token_count - self.token_count

    def forced_bytes(self) -> bytes:
        """The bytes that must come next, up to 1,024 of them. They may end within a character."""
        return self._dfa.find_forced_bytes(self._state)

    def forced_tokens(self, encode: Encode | None = None) -> list[int]:
        """Tokens that can be taken next without asking the model. Nothing changes.

        They spell the forced bytes, less a tail that a token could merge with what follows.
        `encode` is the tokenizer's own way from text to ids, without special tokens.
        """
        tokens = self._dfa.find_forced_tokens(self._state, encode)
        return tokens[: self.count_allowed(tokens)]

    def rollback(self, n: int = 1) -> None:
        """Undo the last `n` tokens, end-of-sequence included."""
        n = as_integer(n, "n")
        if n < 0:
            raise GuidedError(f"cannot roll back {n} tokens: n must not be negative")
        if n > self.token_count:
            raise GuidedError(f"cannot roll back {n} tokens: only {self.token_count} were taken")
        if n > len(self._recent):
            self._replay(self._all_tokens()[: self.token_count - n])
            return
        for _ in range(n):
            self._state = self._recent.pop()
        own = min(n, len(self._tokens))
        del self._tokens[len(self._tokens) - own :]
        n -= own
        self._earlier_count -= n
        while n and (past := self._past) is not None:
            self._past = past._replace(length=past.length - n) if n < past.length else past.before
            n = max(n - past.length, 0)

    def _replay(self, tokens: Iterable[int]) -> None:
        # On a matcher of its own, so that an error on the way leaves this one as it was.
        fresh = Matcher(self._dfa, self._dfa.start_state(), self._new)
        for token in tokens:
            fresh._take(token)
        self._state, self._recent, self._tokens = fresh._state, fresh._recent, fresh._tokens
        self._past, self._earlier_count = None, 0

    def _all_tokens(self) -> array[int]:
        pieces, past = [self._tokens.tobytes()], self._past
        while past is not None:
            pieces.append(past.tokens[: past.length].tobytes())
            past = past.before
        return array("i", b"".join(reversed(pieces)))

    def _last_token(self) -> int:
        past = self._past
        return self._tokens[-1] if self._tokens or past is None else past.tokens[past.length - 1]

    def fork(self: Self) -> Self:
        """An independent matcher at the same point, which can also roll back."""
        if self._tokens:  # frozen and shared, not copied
            self._past = Past(self._tokens, len(self._tokens), self._past)
            self._earlier_count += len(self._tokens)
            self._tokens = array("i")
        twin = self._unused_twin()
        twin._past, twin._earlier_count = self._past, self._earlier_count
        twin._recent = self._recent.copy()
        return cast(Self, twin)

    def _unused_twin(self) -> Matcher:
        return Matcher(self._dfa, self._state, self._new)

    __copy__ = fork

    def __deepcopy__(self, memo: dict[int, object]) -> Matcher:
        return self.fork()

    def __reduce__(self) -> tuple[object, ...]:
        return self._new, (self.max_tokens,), (self._all_tokens(),)

    def __setstate__(self, state: tuple[Iterable[int]]) -> None:
        self._replay(*state)


def position_of(matcher: Matcher) -> tuple[Dfa, DfaState]:
    return matcher._dfa, matcher._state


def as_integer(value: SupportsIndex, name: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise GuidedError(f"{name} must be an integer, not {value!r}") from None
