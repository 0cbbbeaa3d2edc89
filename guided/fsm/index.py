"""The token-level FSM of one constraint on one vocabulary, built as it is visited."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from guided.fsm.masks import find_mask
from guided.fsm.matcher import Matcher
from guided.fsm.memo import MEGABYTE, Ledger
from guided.fsm.position import Edges, Position
from guided.fsm.scanner import Scanner
from guided.fsm.state import State
from guided.fsm.threads import feed


class Index:
    """Shared by any number of sequences and threads. `guided.compile` makes one."""

    def __init__(
        self,
        find_start: Callable[[], Position],
        scanner: Scanner,
        tokens: Sequence[bytes | None],
        eos_token_ids: tuple[int, ...],
    ) -> None:
        self.size = len(tokens)
        self._find_start = find_start
        self._scanner = scanner
        self._tokens = tokens
        self._eos_token_ids = eos_token_ids
        self._ledger = Ledger(32 * MEGABYTE)
        # Keyed by threads: first the states where the text cannot end, then those where it can.
        self._states: tuple[dict[Edges, State], ...] = ({}, {})
        # A memo like the others: positions pile up under the start, and must go with it.
        self._start: dict[None, State] = {}
        self.finished = State((), can_end=True)

    def matcher(self) -> Matcher:
        """A matcher at the start of a new sequence."""
        state = self._start.get(None)
        if state is None:
            position = self._find_start()
            state = self._state(position.expand(), position.can_end)
            self._ledger.store(self._start, None, state, 0)
        return Matcher(self, state)

    def find_mask(self, state: State) -> tuple[bytes, tuple[int, ...]]:
        row, extras = find_mask(self._scanner, self._tokens, state.threads)
        if state.can_end:
            extras += self._eos_token_ids
        state.mask = mask = (row, extras)
        return mask

    def find_successor(self, state: State, token: int) -> State | None:
        text = self._tokens[token] if 0 <= token < self.size else None
        if not text:
            return self.finished if state.can_end and token in self._eos_token_ids else None
        threads, can_end = feed(state.threads, text)
        if not threads and not can_end:
            return None
        return self._ledger.store(state.successors, token, self._state(threads, can_end), 80)

    def _state(self, threads: Edges, can_end: bool) -> State:
        states = self._states[can_end]
        return states.get(threads) or self._ledger.store(
            states, threads, State(threads, can_end), 1000 + 100 * len(threads)
        )
