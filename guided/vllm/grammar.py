"""One request on the backend route: what vLLM calls a grammar."""

from __future__ import annotations

import weakref
from functools import partial
from typing import Any

import guided
from guided.decoding.guarded import GuardedMatcher, fill_only
from guided.decoding.stop_strings import StopStrings
from guided.vllm.endings import INCOMPLETE, PRESSED, has_stopped
from guided.vllm.isolation import STEPS
from guided.vllm.log import report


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
        self._drafts = None if budget is None else drafts
        self._stops = stops
        self.reset()

    def reset(self) -> None:
        self._is_waiting = may_reason = self._drafts is not None  # for reasoning to end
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
        guard = self._guard
        if self._is_waiting:
            guard.attempt(self._count_reasoning, len(tokens))
        taken = guard.extend(tokens)
        if taken == len(tokens) and guard.failure is None:
            return True
        guard.rollback(taken)
        if guard.failure is not None and (request := self._request()) is not None:
            request.stop_reason = guard.failure  # the one field that leaves the engine with it
        return False

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        if self._is_waiting:
            self._guard.attempt(self._count_reasoning, 0)
        return self._guard.valid_prefix(tokens)

    def rollback(self, num_tokens: int) -> None:
        self._guard.rollback(num_tokens)

    def review(self, request: Any, tokens: list[int]) -> bool:
        """After a step's tokens are accepted, tell the front end if `stop` would be untrue."""
        guard, stops = self._guard, self._stops
        try:
            if stops is not None and any(map(stops.read, tokens)):
                start = len(request.output_token_ids) - guard.token_count
                is_whole = stops.leaves_valid_text(self._index, start)
            else:  # Nothing keeps the model from ending while it reasons.
                is_whole = guard.token_count > 0 or guard.matcher.can_end
                is_whole = is_whole or not has_stopped(request)
        except Exception as error:
            guard.fail(error)
            request.stop_reason = guard.failure
            return False
        if not is_whole:
            request.stop_reason = INCOMPLETE
        elif guard.pressed_at is not None:
            request.stop_reason = PRESSED
        return True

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
