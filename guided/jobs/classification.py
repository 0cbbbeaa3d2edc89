"""Gives each prompt a score for each label, a few prompts at a time."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator

from guided.chat.prompts import Prompt
from guided.chat.requests import Request
from guided.decoding.loop import Loop
from guided.errors import GuidedError, ServerError
from guided.jobs.engine import Engine
from guided.jobs.job import Job
from guided.jobs.label_questions import Plan, Questions
from guided.jobs.label_weights import Round, Rounds, Weigher
from guided.jobs.outcomes import Outcome
from guided.jobs.settings import Settings

# Each is a row of logits, as wide as the vocabulary.
_SCORED_AT_A_TIME = 256


class _Running:
    def __init__(self, request: Request, rounds: Rounds[list[float]], loop: Loop) -> None:
        self.request, self.rounds, self.round = request, rounds, Round(loop, [])

    @property
    def scored(self) -> int:
        """The positions that it waits for."""
        return sum(len(t.tokens) - t.first_scored for t in self.round.tasks if not t.is_done)

    def end(self) -> None:
        self.rounds.close()
        for task in self.round.tasks:
            task.end()


class Classify(Job):
    def __init__(self, engine: Engine, prompts: object, labels: object, settings: Settings) -> None:
        super().__init__(engine, prompts, settings)
        self._questions = Questions(engine, self.maker, labels, settings)
        self._weigher = Weigher(engine, self.maker, self._questions, settings.tolerance)
        self._failure: ServerError | None = None  # that the other prompts would meet too
        self._plans: dict[int, Plan] = {}
        self.make_requests(self._request)

    def _request(self, number: int, place: str, prompt: Prompt) -> Request:
        self._plans[number] = self._questions.plan(number, place, prompt)
        return self._plans[number].first.request

    def steps(self) -> Generator[None, None, None]:
        pending, running = deque(self.requests), list[_Running]()
        seen = 0
        try:
            while pending or running:
                if pending and self._has_room(running, pending[0]):
                    request = pending.popleft()
                    rounds = self._weigher.probabilities(self._plans[request.number])
                    running.append(_Running(request, rounds, self.engine.loop))
                    if not self._go_on(running[-1]):
                        running.pop()
                    continue
                for each in list(running):
                    is_due = not each.scored and sum(r.scored for r in running) < _SCORED_AT_A_TIME
                    if is_due and not self._go_on(each):
                        running.remove(each)
                if loop := next((each.round.loop for each in running if each.scored), None):
                    seen = loop.advance(min(seen, loop.steps))
                yield
        finally:
            for each in running:
                each.end()

    def _has_room(self, running: list[_Running], request: Request) -> bool:
        """Between its rounds a prompt is only a kept prefix, and must not be crowded out."""
        if not running:
            return True
        loop = running[-1].round.loop
        length = sum(each.request.prompt.length for each in running) + request.prompt.length
        is_few = len(running) < min(self.settings.batch_size, loop.backend.max_sequences // 4)
        return is_few and loop is self.engine.loop and length <= self.engine.tokens_at_a_time

    def _go_on(self, running: _Running) -> bool:
        """Begin its next round. False if there is none."""
        try:
            if self._failure is not None and not running.round.tasks:
                raise self._failure.again()
            running.round = next(running.rounds)
            running.round.loop.add(running.round.tasks)
            return True
        except StopIteration as stop:
            outcome = Outcome(dict(zip(self._questions.labels, stop.value, strict=True)))
        except GuidedError as error:
            outcome = Outcome(error=error)
            if isinstance(error, ServerError) and error.is_down:
                self._failure = error
        running.end()
        self.outcomes[running.request.number] = outcome
        return False
