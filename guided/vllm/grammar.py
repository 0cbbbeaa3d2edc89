"""One request on the backend route: what vLLM calls a grammar."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import guided
from guided.decoding.guarded import GuardedMatcher, fill_only
from guided.decoding.stop_strings import StopStrings
from guided.vllm.endings import INCOMPLETE, PRESSED, receipt
from guided.vllm.internals import misfit
from guided.vllm.isolation import STEPS
from guided.vllm.log import PREFIX, report

_NO_TOKEN_LEFT = (
    f"{PREFIX}a token was sampled against the constraint, as happens when allowed_token_ids or "
    "bad_words ban every token that it allows"
)


class RequestGrammar:
    """vLLM's `StructuredOutputGrammar`.

    After an error the next token is refused, which ends this request alone.
    """

    def __init__(
        self,
        index: guided.Index,
        budget: int | None,
        end: int,
        request: Any,
        drafts: int | None = None,
        stops: StopStrings | None = None,
    ) -> None:
        """`drafts` is None if no reasoning comes first, or else the most draft tokens in a step."""
        self._index = index
        self._budget = budget
        self._end = end
        self._request = weakref.ref(request)  # which owns this grammar
        self._report = partial(report, outcome=f"ending request {request.request_id}")
        self._may_reason = drafts is not None
        self._drafts = None if budget is None else drafts
        self._stops = stops
        self.reset()

    def reset(self) -> None:
        self._is_waiting = may_reason = self._drafts is not None  # for reasoning to end
        self._was_offered = False  # any token, or the end of reasoning
        self._start = None if self._may_reason else 0  # of the answer, in the output
        self._cause: str | None = None
        self._spent = 0  # on reasoning, as far as the matcher's budget allows for
        self._guard = GuardedMatcher(
            self._index,
            self._budget,
            self._report,
            notes_pressure=True,
            may_overrun=may_reason,
            share=STEPS,
        )

    def prepare(self, bitmask: Any) -> None:
        self._guard.prepare(bitmask)

    def fail(self, error: Exception) -> None:
        self._guard.fail(error)

    @property
    def is_costly(self) -> bool:
        return self._guard.spending.is_costly(self._guard.token_count)

    def is_terminated(self) -> bool:
        """Never, or vLLM would stop masking, and `ignore_eos` would add free text to the output."""
        return False

    def fill_bitmask(self, bitmask: Any, row: int) -> None:
        if self._is_waiting:
            self._guard.attempt(self._count_reasoning, 0)
        if not self._guard.fill(bitmask, row):
            fill_only(bitmask, row, self._end)  # It adds no text.

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        guard, self._was_offered = self._guard, True
        if self._is_waiting:
            guard.attempt(self._count_reasoning, len(tokens))
        taken = guard.extend(tokens)
        if taken == len(tokens) and guard.failure is None:
            return True
        guard.rollback(taken)
        return False

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        if self._is_waiting:
            self._guard.attempt(self._count_reasoning, 0)
        return self._guard.valid_prefix(tokens)

    def rollback(self, num_tokens: int) -> None:
        self._guard.rollback(num_tokens)

    def commit(self, request: Any, tokens: list[int], accept: Callable[[], bool]) -> bool:
        """End a step. `accept` is vLLM's, and passes on those of its tokens that follow reasoning.

        `stop_reason` is the one field that leaves the engine with them.
        """
        guard, self._was_offered = self._guard, False
        if is_accepted := accept():
            try:
                self._review(request, tokens)
            except Exception as error:
                guard.fail(error)
        if guard.failure is not None or not is_accepted:
            request.stop_reason = guard.failure or _NO_TOKEN_LEFT
            return False
        cause = self._cause or (None if guard.pressed_at is None else PRESSED)
        request.stop_reason = receipt(len(request.output_token_ids), cause, request.stop_reason)
        return True

    def _review(self, request: Any, tokens: list[int]) -> None:
        guard, stops = self._guard, self._stops
        start = len(request.output_token_ids) - guard.token_count
        if self._start is None:
            self._start = start if self._was_offered else None
        elif start != self._start:
            raise misfit("the engine kept tokens of the answer from the constraint")
        if stops is not None and any(map(stops.read, tokens)):
            is_whole = stops.leaves_valid_text(self._index, start)
        elif str(request.get_finished_reason()) == "stop":  # maybe while the model reasons
            is_whole = guard.matcher.is_finished or guard.matcher.can_end
        else:
            return
        if not is_whole:
            self._cause = INCOMPLETE

    def _count_reasoning(self, arriving: int) -> None:
        """Take the tokens spent on reasoning, which vLLM never passes here, off the budget."""
        request = self._request()
        if request is None or self._budget is None or self._guard.token_count:
            return
        written = len(request.output_token_ids)
        if request.structured_output_request.reasoning_ended is False:
            # vLLM is looking ahead, past drafts that may all be reasoning.
            spent = written + (self._drafts or 0)
        else:
            self._is_waiting = False
            spent = max(written - arriving, 0)
            if arriving and self._spent >= spent:
                return  # Let the budget that chose these tokens be the one that judges them.
        if spent != self._spent:
            self._guard.restart(self._budget - spent)
            self._spent = spent
