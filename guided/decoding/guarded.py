"""A matcher for an engine's shared step, where an exception would stop every request."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from guided.decoding.budgets import matcher_within
from guided.decoding.pacing import FREE_CALL, Share, Spending
from guided.errors import LimitError
from guided.fsm.index import Index


class GuardedMatcher:
    """Latches its first error. From then on it takes no token and fills no row.

    Only the constructor raises. `report` is called once, with the error, and its result is kept as
    `failure`. The error is not kept, as its traceback would keep the engine's tensors alive.

    With `notes_pressure`, `pressed_at` is how many tokens came before the budget first changed a
    mask. With `may_overrun`, a first token that leaves too little room is taken, and the budget is
    dropped: the token that ends reasoning may open a tool call, and no mask chose it.

    Slow calls are charged to `share`, and to the request, whose total is limited.
    """

    def __init__(
        self,
        index: Index,
        budget: int | None,
        report: Callable[[Exception], str],
        *,
        notes_pressure: bool = False,
        may_overrun: bool = False,
        share: Share | None = None,
    ) -> None:
        self.matcher = self._start = matcher_within(index, budget)  # to read, not to move
        self.token_count = 0
        self.pressed_at: int | None = None
        self.failure: str | None = None
        self.spending = Spending(share)
        self._index = index
        self._report = report
        self._notes_pressure = notes_pressure and budget is not None
        self._may_overrun = may_overrun and budget is not None

    def fail(self, error: Exception) -> None:
        if self.failure is None:
            self.failure = self._report(error)

    def attempt(self, action: Callable[[int], object], argument: int) -> None:
        """Latch what `action` raises. The methods of every step spell this out, to save a call."""
        if self.failure is None:
            try:
                action(argument)
            except Exception as error:
                self.fail(error)

    def fill(self, bitmask: Any, row: int) -> bool:
        """False after a failure. The caller must then fill the row itself: see `fill_only`."""
        if self.failure is None:
            started = perf_counter()
            try:
                self.matcher.fill_bitmask(bitmask, row)
            except Exception as error:
                self.fail(error)
            if (seconds := perf_counter() - started) > FREE_CALL:
                self._spend(seconds)
        return self.failure is None

    def fill_with_drafts(self, bitmask: Any, row: int, drafts: Sequence[int]) -> int:
        """Fill `row`, and one more after each draft token that the last mask allowed.

        Return how many rows were filled, which is 0 after a failure. Nothing is taken.
        """
        matcher, taken = self.matcher, 0
        if self.failure is None:
            started = perf_counter()
            try:
                matcher.fill_bitmask(bitmask, row)
                if drafts:
                    while taken < len(drafts) and matcher.advance(drafts[taken]):
                        taken += 1
                        matcher.fill_bitmask(bitmask, row + taken)
                    matcher.rollback(taken)
            except Exception as error:
                self.fail(error)
            if (seconds := perf_counter() - started) > FREE_CALL:
                self._spend(seconds)
        return taken + 1 if self.failure is None else 0

    def extend(self, tokens: Sequence[int]) -> int:
        """Take tokens up to the first that is not allowed. Return how many: 0 after a failure."""
        taken = 0
        if self.failure is None:
            started = perf_counter()
            try:
                for token in tokens:
                    is_first_pressed = (
                        self._notes_pressure and self.pressed_at is None and self.matcher.is_pressed
                    )
                    if self.matcher.advance(token):
                        if is_first_pressed:
                            self.pressed_at = self.token_count + taken
                    elif taken or not self._overrun(token):
                        break
                    taken += 1
                self.token_count += taken
            except Exception as error:
                self.fail(error)
            if (seconds := perf_counter() - started) > FREE_CALL:
                self._spend(seconds)
        return taken if self.failure is None else 0

    def prepare(self, bitmask: Any) -> None:
        """Find the first mask in a thread that may take its time. It is charged to no one."""
        self.attempt(partial(self.matcher.fork().fill_bitmask, bitmask), 0)

    def valid_prefix(self, tokens: list[int]) -> list[int]:
        """The tokens that `extend` would take. Nothing is taken."""
        taken = self.extend(tokens)
        self.rollback(taken)
        return tokens[:taken] if self.failure is None else []

    def rollback(self, count: int) -> None:
        if self.failure is None:
            try:
                self.matcher.rollback(count)
            except Exception as error:
                return self.fail(error)
            self.token_count = kept = self.token_count - count
            if not kept:
                self.matcher = self._start
            if self.pressed_at is not None and self.pressed_at >= kept:
                self.pressed_at = None

    def restart(self, budget: int) -> None:
        """Forget every token, and give a matcher that had a budget another."""
        self.attempt(self._restart, budget)

    def _spend(self, seconds: float) -> None:
        try:
            self.spending.add(seconds, self.token_count)
        except LimitError as error:
            self.fail(error)

    def _restart(self, budget: int) -> None:
        self.matcher = self._start = matcher_within(self._index, budget)
        self.token_count, self.pressed_at = 0, None

    def _overrun(self, token: int) -> bool:
        if self.token_count or not self._may_overrun:
            return False
        unlimited = self._index.matcher()
        if is_taken := unlimited.advance(token):
            self.matcher = unlimited
        return is_taken


def fill_only(bitmask: Any, row: int, token: int) -> None:
    """Allow one token in a row, since an engine samples even for a request that has failed."""
    words = np.asarray(bitmask)[row].view(np.uint32)
    words[:] = 0
    words[token >> 5] = 1 << (token & 31)
