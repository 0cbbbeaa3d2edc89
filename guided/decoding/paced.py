"""Takes a request's slow steps out of the loop, so that its batch goes on without it."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any

from guided.decoding.backend import Logits
from guided.decoding.generation import Generation
from guided.decoding.outputs import is_stuck
from guided.decoding.pacing import Share, Spending
from guided.fsm.draft.drafter import Draft
from guided.util.work import Interrupted, watched

# Seconds for which one request's constraint may hold up the others, in a step.
_PATIENCE = 0.005
_MOST_CHARGED = 0.02


class _Forgiving(Share):
    """Some work cannot pause, such as a tokenizer's. Other requests must not wait off its debt."""

    def charge(self, seconds: float) -> None:
        super().charge(min(seconds, _MOST_CHARGED))


@dataclass(frozen=True)
class Pace:
    """One server's."""

    threads: Executor
    has_others: Callable[[], bool]
    steps: Share = field(default_factory=Share)
    compiles: Share = field(default_factory=_Forgiving)


class PacedGeneration(Generation):
    """A slow step is called off, and done again in another thread while the request sits out.

    What can be called off is finding a mask, a next state or the guesses from there.
    """

    def __init__(self, pace: Pace, ends_loops: bool, *arguments: Any) -> None:
        self._pace, self._spending, self._ends_loops = pace, Spending(), ends_loops
        self._picked: int | None = None  # A second draw would make a seed depend on the clock.
        try:
            with self._in_haste():
                super().__init__(*arguments)
        except Interrupted:  # in the drafter's first guesses
            prompt, output, matcher, sampler, width, _, stops = arguments
            super().__init__(prompt, output, matcher, sampler, width, None, stops)

    def propose(self, most: int) -> Draft:
        if not self._is_costly:
            with contextlib.suppress(Interrupted), self._in_haste():
                return super().propose(most)
        return Draft([], [])

    def positions(self, draft: list[int]) -> list[int]:
        with contextlib.suppress(Interrupted), self._in_haste():
            return super().positions(draft)
        return list(range(len(self.tokens) - 1, len(self.tokens) + len(draft)))

    def take(self, draft: list[int], logits: Mapping[int, Logits]) -> None:
        before = len(self.tokens)
        if not self._is_costly:
            with contextlib.suppress(Interrupted), self._in_haste():
                super().take(draft, logits)
                self._pace.steps.note_ordinary()
                self._pace.compiles.note_ordinary()
                return
        taken, last = self.tokens[before:], len(self.tokens) - 1
        is_right = last in logits and taken == draft[: len(taken)]
        self.sits_out = True
        self._pace.threads.submit(self._take_apart, {last: logits[last].copy()} if is_right else {})

    def _take_apart(self, logits: Mapping[int, Logits]) -> None:
        start = time.thread_time()
        try:
            with self._pace.steps.pacing(lambda: not self.is_done, is_costly=self._is_costly):
                super().take([], logits)
            self._spending.add(time.thread_time() - start, len(self.output.token_ids))
        except Interrupted:
            pass  # Its client has gone.
        except Exception as error:
            if not self.is_done:
                self.end(error)
        finally:
            self.sits_out = self.is_done  # The loop may be past the point where it retires a task.

    @property
    def _is_costly(self) -> bool:
        return self._spending.is_costly(len(self.output.token_ids)) and self._pace.has_others()

    @contextlib.contextmanager
    def _in_haste(self) -> Iterator[None]:
        deadline = time.thread_time() + _PATIENCE

        def check() -> None:
            now = time.thread_time()
            # Alone it may go on, though not so long that its time would go uncounted.
            if now > deadline and (self._pace.has_others() or now > deadline + 20 * _PATIENCE):
                raise Interrupted

        with watched(check):
            yield

    def _next_token(self, logits: Logits | None) -> int | None:
        if self._picked is None:
            self._picked = super()._next_token(logits)
        return self._picked

    def _append(self, token: int) -> None:
        try:
            super()._append(token)
        except Interrupted:
            matcher = self._matcher
            if matcher is not None and matcher.token_count > len(self.output.token_ids):
                matcher.rollback(1)  # The drafter had moved it, and was still guessing.
                self._drafter = None
            raise
        self._picked = None
        if self._ends_loops and not self.is_done and is_stuck(self.output.token_ids):
            self.output.is_at_limit = True
            self.end()
