"""One request on the backend route: what vLLM calls a grammar."""

from __future__ import annotations

import weakref
from typing import Any

import guided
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
        "_is_finished",
        "_is_waiting",
        "_matcher",
        "_request",
        "_spent",
    )

    def __init__(
        self, index: guided.Index, budget: int, end: int, request: Any, drafts: int | None = None
    ) -> None:
        """`drafts` is None if no reasoning comes first, or else the most draft tokens in a step."""
        self._index = index
        self._budget = budget
        self._end = end
        self._request = weakref.ref(request)  # which owns this grammar
        self._drafts = drafts
        self.reset()

    def reset(self) -> None:
        self._matcher = matcher_within(self._index, self._budget)
        self._spent = 0  # on reasoning, as far as the matcher's budget allows for
        self._is_waiting = self._drafts is not None  # for reasoning to end
        self._is_finished = False
        self._failure: str | None = None

    def is_terminated(self) -> bool:
        return self._is_finished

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
            matcher = self._matcher
            for taken, token in enumerate(tokens):
                if self._is_finished:  # With ignore_eos, tokens keep coming.
                    break
                if not matcher.advance(token):
                    matcher.rollback(taken)
                    return False
                self._is_finished = matcher.is_finished
        except Exception as error:
            self._fail(error)
            return self._refuse()
        return True

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        if self._failure or self._is_finished:
            return []
        try:
            if self._is_waiting:
                self._count_reasoning(0)
            matcher = self._matcher
            taken = 0
            while taken < len(tokens) and not matcher.is_finished:
                if not matcher.advance(tokens[taken]):
                    break
                taken += 1
            matcher.rollback(taken)
        except Exception as error:
            self._fail(error)
            return []
        return tokens[:taken]

    def rollback(self, num_tokens: int) -> None:
        if self._failure:
            return
        try:
            self._matcher.rollback(num_tokens)
            self._is_finished = self._matcher.is_finished
        except Exception as error:
            self._fail(error)

    def _count_reasoning(self, arriving: int) -> None:
        """Take the tokens spent on reasoning, which vLLM never passes here, off the budget."""
        request = self._request()
        if request is None or self._matcher.token_count:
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
            self._matcher = matcher_within(self._index, self._budget - spent)
            self._spent = spent

    def _fail(self, error: Exception) -> None:
        self._failure, self._is_finished = describe(error), False
        request_id = getattr(self._request(), "request_id", None)
        logger.error("%s (ending request %s)", self._failure, request_id)

    def _refuse(self) -> bool:
        if (request := self._request()) is not None:
            request.stop_reason = self._failure  # the one field that leaves the engine with it
        return False
