"""One request's drafts in a vLLM worker, which has the request's tokens but not its grammar."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any

import guided
from guided.decoding.budgets import matcher_within
from guided.decoding.pacing import FREE_CALL, Spending
from guided.serving.sources import from_extra_args, from_structured_outputs
from guided.vllm.isolation import COMPILES
from guided.vllm.log import report
from guided.vllm.model import Model

# With more requests than this, a step is bound by arithmetic, and drafts would only slow it.
MAX_REQUESTS = 32
# Of a longer run of tokens, as after a preemption, the drafter learns only from the last.
_MAX_LEARNT = 40


def _start(
    model: Model, params: Any, prompt_length: int, is_compact: bool, is_wanted: Callable[[], bool]
) -> guided.Matcher:
    source = from_extra_args(params.extra_args)
    source = source or from_structured_outputs(params.structured_outputs, is_compact)
    with COMPILES.pacing(is_wanted):
        return matcher_within(model.compile(source, params), model.budget(params, prompt_length))


class RequestDrafts:
    """No error here ends the request. It only has no more drafts.

    A worker is not told where reasoning ends. So after a token that the constraint forbids it
    starts afresh, and is in step from the first token of the answer.
    """

    def __init__(
        self,
        request: Any,
        model: Model,
        is_compact: bool,
        memory: guided.DraftMemory,
        compiler: Executor,
    ) -> None:
        self.request_id: str = request.req_id
        self._memory = memory
        self._tokens: list[int] = list(request.prefill_token_ids)
        self._followed: int = request.prompt_len
        self._matcher: guided.Matcher | None = None  # None at the start of the constraint
        self._drafter: guided.Drafter | None = None
        self._is_open = True
        self._spending = Spending()
        arguments = model, request.sampling_params, request.prompt_len, is_compact, self._is_wanted
        self._start = compiler.submit(_start, *arguments)  # so that no step waits for it

    def __len__(self) -> int:
        return len(self._tokens)

    def _is_wanted(self) -> bool:
        return self._is_open

    def close(self) -> None:
        self._is_open = False
        self._start.cancel()

    def propose(self, new_tokens: Sequence[int], most: int) -> guided.Draft:
        self._tokens += new_tokens
        draft, count = guided.Draft([], []), len(self._tokens)
        # A costly request has no drafts until its tokens have paid for the last ones.
        if (
            new_tokens
            and self._is_open
            and self._start.done()
            and not self._spending.is_costly(count)
        ):
            try:
                started = time.thread_time()
                self._follow(self._start.result())
                draft = draft if self._drafter is None else self._drafter.propose(most)
                if (seconds := time.thread_time() - started) > FREE_CALL:
                    self._spending.add(seconds, count)
            except Exception as error:
                self._is_open = False
                if not isinstance(error, guided.GuidedError):  # which the request is told itself
                    report(error, f"request {self.request_id} goes on without drafts")
        return draft

    def _follow(self, start: guided.Matcher) -> None:
        tokens = self._tokens
        if len(tokens) - self._followed > _MAX_LEARNT:
            self._drafter = None
        for place in range(self._followed, len(tokens)):
            token, matcher = tokens[place], self._matcher or start.fork()
            is_recent = len(tokens) - place <= _MAX_LEARNT
            if self._drafter is None and is_recent and matcher.count_allowed([token]):
                self._drafter = guided.Drafter(matcher, tokens[:place], self._memory)
                matcher = self._drafter.matcher
            if (self._drafter or matcher).advance(token):
                self._matcher = matcher
            else:
                self._matcher = self._drafter = None
        self._followed = len(tokens)
