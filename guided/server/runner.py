"""Runs requests together in the engine's loop, and all their slow work beside it."""

from __future__ import annotations

import asyncio
import threading
from collections import deque
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from guided.chat.requests import Request
from guided.decoding.logprobs import PromptScoring
from guided.decoding.paced import Pace, PacedGeneration
from guided.jobs.engine import Engine, Steps
from guided.jobs.settings import Settings
from guided.jobs.worker import Worker
from guided.server.choices import Choice, Delta
from guided.server.errors import Refusal
from guided.server.logprobs import token_of
from guided.server.plans import Plan, prepare
from guided.server.sampling import ServedCall

Value = TypeVar("Value")


class Runner:
    """`most_outputs` may be running or waiting. Only the event loop's thread calls it."""

    def __init__(self, engine: Engine, most_outputs: int) -> None:
        self.engine, self.most_outputs, self.outputs = engine, most_outputs, 0
        self._worker = Worker()
        # Costly work sleeps in its thread, so each output may need one. They start on demand.
        self._threads = ThreadPoolExecutor(2 * most_outputs, "guided-request")
        self._pace = Pace(self._threads, lambda: self.outputs > 1)

    @contextmanager
    def places(self, count: int) -> Iterator[None]:
        if count > self.most_outputs:
            raise Refusal(f"this server takes at most {self.most_outputs} outputs at once", "n")
        if self.outputs + count > self.most_outputs:
            raise Refusal(f"the queue of {self.most_outputs} is full: try again", status=429)
        self.outputs += count
        try:
            yield
        finally:
            self.outputs -= count

    async def apart(self, function: Callable[..., Value], *arguments: Any) -> Value:
        """In another thread, and within the share of costly requests."""
        is_over = threading.Event()

        def call() -> Value:
            with self._pace.compiles.pacing(lambda: not is_over.is_set()):
                return function(*arguments)

        try:
            return await asyncio.wrap_future(self._threads.submit(call))
        finally:
            is_over.set()

    def start(self, plan: Plan, is_streamed: bool) -> AsyncGenerator[Delta, None]:
        """What the engine refuses is raised now, while it can still be the response's status."""
        is_scored = plan.echoes is not None and plan.top_logprobs is not None
        if is_scored and not all(map(self.engine.scores_prompts, plan.prompts)):
            raise Refusal("this model cannot give the logprobs of this prompt", "echo")
        steps = (
            self._steps(plan, plan.requests, plan.settings) if plan.settings.max_tokens else None
        )
        return self._deltas(plan, steps, is_streamed)

    def _steps(self, plan: Plan, requests: list[Request], settings: Settings) -> Steps:
        paced = partial(PacedGeneration, self._pace, plan.ends_loops)
        call = ServedCall(settings, plan.top_logprobs, paced, self.engine.target.has_encoder)
        return self.engine.writer(requests, call)(deque(requests))

    async def _deltas(
        self, plan: Plan, steps: Steps | None, is_streamed: bool
    ) -> AsyncGenerator[Delta, None]:
        copies = len(plan.requests) // len(plan.prompts)
        for place in range(len(plan.echoes or ())):
            echo = await self._echo(plan, place)
            for number in range(place * copies, (place + 1) * copies):
                yield replace(echo, number=number, finish_reason=None if steps else "length")
        choices = [Choice(number, plan) for number in range(len(plan.requests))]
        passes = deque([steps] if steps else [])
        while passes:
            async with aclosing(self._worker.iterate(passes.popleft())) as running:
                async for news in running:
                    for request, output in news:
                        choice = choices[request.number]
                        if not output.is_done:
                            new: Delta | Request | None = None
                            if is_streamed:
                                new = choice.follow(request, output)
                        else:
                            new = await self.apart(choice.finish, request, output)
                        if isinstance(new, Request):
                            second = replace(new, number=request.number)
                            passes.append(await self.apart(self._sequel, plan, second, choice))
                        elif new is not None:
                            yield new

    def _sequel(self, plan: Plan, request: Request, choice: Choice) -> Steps:
        """The reasoning counts against the limit."""
        settings = replace(
            plan.settings, max_tokens=(plan.settings.max_tokens or 0) - choice.written
        )
        plan.indexes += prepare(self.engine, request, settings)
        return self._steps(plan, [request], settings)

    async def _echo(self, plan: Plan, place: int) -> Delta:
        assert plan.echoes is not None
        echo, token_ids = Delta(0, plan.echoes[place]), plan.prompts[place].token_ids or []
        if (count := plan.top_logprobs) is not None:
            task = PromptScoring(token_ids, count)
            async with aclosing(self._worker.iterate(self._score(task))) as steps:
                async for _ in steps:
                    pass
            echo.tokens = [
                token_of(self.engine.target.vocabulary, token, record, count, record is None)
                for token, record in zip(token_ids, [None, *task.logprobs], strict=True)
            ]
        return echo

    def _score(self, task: PromptScoring) -> Generator[None, None, None]:
        loop = self.engine.loop
        try:
            loop.add([task])
            while not task.is_done:
                loop.advance(loop.steps)
                yield
            if task.error is not None:
                raise task.error
        finally:
            task.end()
