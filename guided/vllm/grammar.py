"""One request on the backend route: what vLLM calls a grammar."""

from __future__ import annotations

import weakref
from typing import Any

import guided
from guided.vllm.endings import INCOMPLETE, PRESSED, StopStrings, has_stopped
from guided.vllm.log import describe, logger
from guided.vllm.model import matcher_within


class RequestGrammar:
    """vLLM's `StructuredOutputGrammar`.

    An exception from any of these methods would stop the engine. So an error is kept instead, and
    the next token is refused, which ends this request alone.
    """

    __slots__ = (
        "_budget",
        "_drafts",
        "_end",
        "_failure",
        "_index",
        "_is_waiting",
        "_matcher",
        "_pressed_at",
        "_request",
        "_spent",
        "_start",
        "_stops",
    )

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
        self._drafts = None if budget is None else drafts
        self._stops = stops
        self.reset()

    def reset(self) -> None:
        self._matcher = self._start = matcher_within(self._index, self._budget)
        self._spent = 0  # on reasoning, as far as the matcher's budget allows for
        self._is_waiting = self._drafts is not None  # for reasoning to end
        self._pressed_at: int | None = None  # how many tokens came before a mask first changed
        self._failure: str | None = None

    def is_terminated(self) -> bool:
        """Never, or vLLM would stop masking, and `ignore_eos` would add free text to the output."""
        return False

    def fill_bitmask(self, bitmask: Any, row: int) -> None:
        if not self._failure:
            try:
                if self._is_waiting:
                    self._count_reasoning(0)
                self._matcher.fill_bitmask(bitmask, row)
                return
            except Exception as error:
                self._fail(error)
        # Something has to be sampled, and this token adds no text.
        words = bitmask[row].numpy().view("uint32")
        words[:] = 0
        words[self._end >> 5] = 1 << (self._end & 31)

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        if self._failure:
            return self._refuse()
        try:
            if self._is_waiting:
                self._count_reasoning(len(tokens))
            for taken, token in enumerate(tokens):
                if not self._advance(token):
                    self._undo(taken)
                    return False
        except Exception as error:
            self._fail(error)
            return self._refuse()
        return True

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        if self._failure:
            return []
        try:
            if self._is_waiting:
                self._count_reasoning(0)
            taken = 0
            while taken < len(tokens) and self._advance(tokens[taken]):
                taken += 1
            self._undo(taken)
        except Exception as error:
            self._fail(error)
            return []
        return tokens[:taken]

    def rollback(self, num_tokens: int) -> None:
        if self._failure:
            return
        try:
            self._undo(num_tokens)
        except Exception as error:
            self._fail(error)

    def review(self, request: Any, tokens: list[int]) -> bool:
        """After a step's tokens are accepted, tell the front end if `stop` would be untrue."""
        matcher, stops = self._matcher, self._stops
        try:
            if stops is not None and any(map(stops.read, tokens)):
                start = len(request.output_token_ids) - matcher.token_count
                is_whole = stops.leaves_valid_text(self._index, start)
            else:  # Nothing keeps the model from ending while it reasons.
                is_whole = matcher.token_count > 0 or matcher.can_end or not has_stopped(request)
        except Exception as error:
            self._fail(error)
            return self._refuse()
        if not is_whole:
            request.stop_reason = INCOMPLETE
        elif self._pressed_at is not None:
            request.stop_reason = PRESSED
        return True

    def _advance(self, token: int) -> bool:
        matcher = self._matcher
        if self._budget is None:
            return matcher.advance(token)
        count = matcher.token_count
        is_first_pressed = self._pressed_at is None and matcher.is_pressed
        if matcher.advance(token):
            if is_first_pressed:
                self._pressed_at = count
            return True
        if count or self._drafts is None:
            return False
        # The token that opens a tool call also ends reasoning, so no mask of ours chose it. If the
        # call no longer fits, it goes on without a budget until vLLM cuts it off.
        unlimited = self._index.matcher()
        if not unlimited.advance(token):
            return False
        self._matcher = unlimited
        return True

    def _undo(self, count: int) -> None:
        self._matcher.rollback(count)
        kept = self._matcher.token_count
        if not kept:
            self._matcher = self._start
        if self._pressed_at is not None and self._pressed_at >= kept:
            self._pressed_at = None

    def _count_reasoning(self, arriving: int) -> None:
        """Take the tokens spent on reasoning, which vLLM never passes here, off the budget."""
        request = self._request()
        if request is None or self._budget is None or self._matcher.token_count:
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
            self._matcher = self._start = matcher_within(self._index, self._budget - spent)
            self._spent = spent

    def _fail(self, error: Exception) -> None:
        self._failure = describe(error)
        request_id = getattr(self._request(), "request_id", None)
        logger.error("%s (ending request %s)", self._failure, request_id)

    def _refuse(self) -> bool:
        if (request := self._request()) is not None:
            request.stop_reason = self._failure  # the one field that leaves the engine with it
        return False
