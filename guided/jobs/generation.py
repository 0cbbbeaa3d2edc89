"""From prompts to valid results."""

from __future__ import annotations

import contextlib
from collections import deque
from dataclasses import replace
from typing import Any

from guided.chat.requests import Request
from guided.decoding.outputs import Output
from guided.errors import ConstraintError, GuidedError
from guided.jobs.engine import Engine, Steps
from guided.jobs.job import Job
from guided.jobs.outcomes import Outcome, Press, read_outcome
from guided.jobs.retries import Retries, RetryingCall
from guided.jobs.settings import Settings


class Generate(Job):
    """`constraint` is for all prompts, or is a list. Each prompt gets `copies` outputs."""

    def __init__(
        self,
        engine: Engine,
        prompts: object,
        constraint: object,
        settings: Settings,
        copies: int = 1,
    ) -> None:
        super().__init__(engine, prompts, settings)
        constraints, maker = _list_constraints(constraint, self.count), self.maker
        if not isinstance(constraint, (list, tuple)):  # Its fault would be blamed on each prompt.
            maker.reader(constraint)
        maker.check_examples(constraints)
        self.make_requests(
            lambda n, place, prompt: maker.make(n, place, prompt, constraints[n % len(constraints)])
        )
        used = sorted({request.number % len(constraints) for request in self.requests})
        maker.warn_of_notes([constraints[number] for number in used], stacklevel=3)
        if copies > 1:
            self._multiply(copies)
        self.call = RetryingCall(settings)
        self._retries = Retries(engine, self.call)
        self._pending = deque[Request]()
        self._presses: dict[int, Press | None] = {}  # of the first of two passes

    def _multiply(self, copies: int) -> None:
        each = range(copies)
        self.count, self.is_one = self.count * copies, False
        self.outcomes = {k * copies + n: v for k, v in self.outcomes.items() for n in each}
        self.requests = [
            replace(r, number=r.number * copies + n) for r in self.requests for n in each
        ]

    def steps(self) -> Steps:
        self._pending.extend(self.requests)
        write = self.engine.writer(self._retries.at_worst(self.requests), self.call)
        try:
            with contextlib.closing(write(self._pending)) as steps:
                for news in steps:
                    for request, output in news:
                        if output.is_done:
                            self._finish(request, output)
                    yield news
        finally:
            self.call.unsettled.clear()

    def _finish(self, request: Request, output: Output) -> None:
        number = request.number
        self._retries.begin(request)
        if request.sequel is not None:
            following = self._second_pass(request, output)
        elif self._retries.avoids(request, output):
            following = request
        else:
            following = self._retries.judge(request, output, self._read(request, output))
        if isinstance(following, Request):
            self._pending.appendleft(following)  # while the loop still holds its prefix
            return
        press = self._presses.pop(number, None) or following.press
        self.outcomes[number] = following._replace(press=press)

    def _read(self, request: Request, output: Output) -> Outcome:
        """What `check` is given, and what is tried again if it is an `InvalidOutputError`."""
        return read_outcome(output, request.reader, self.settings)

    def _second_pass(self, request: Request, output: Output) -> Outcome | Request:
        assert request.sequel is not None
        outcome = read_outcome(output, request.reader, self.settings)
        self._presses[request.number] = outcome.press
        if outcome.error is None:
            try:
                return replace(request.sequel(outcome.value), number=request.number)
            except GuidedError as error:
                outcome = Outcome(error=error)
        return self._retries.end(request.number, outcome)


def required(constraint: object) -> object:
    if constraint is None:
        raise ConstraintError("no constraint was given: pass one, or a list with one a prompt")
    return constraint


def _list_constraints(given: object, prompts: int) -> list[Any]:
    """One for all prompts, or one for each."""
    if not isinstance(given, (list, tuple)):
        return [given]
    if len(given) != prompts:
        raise GuidedError(
            f"there are {len(given)} constraints for {prompts} prompts: give one for each, "
            "with None for a free one. For a list of allowed texts, use guided.Choice"
        )
    return list(given)
