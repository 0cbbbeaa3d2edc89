"""The probability of each label, from all of its tokens and the end that follows them."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator
from functools import partial

from guided.chat.descriptions import describe_labels
from guided.chat.requests import Request
from guided.decoding.endings import Endings, Search
from guided.decoding.logprobs import Scoring
from guided.decoding.loop import Loop
from guided.errors import GuidedError
from guided.jobs.engine import Engine
from guided.jobs.job import Job
from guided.jobs.labels import meanings_of, texts_of
from guided.jobs.outcomes import Outcome
from guided.jobs.settings import Settings

_TOKENS_AT_A_TIME = 8192


class _Running:
    def __init__(self, number: int, loop: Loop, search: Search, length: int) -> None:
        self.number, self.loop, self.search, self.length = number, loop, search, length
        self.tasks: list[Scoring] = []
        self._rounds = search.rounds()

    def go_on(self) -> bool:
        """Begin the next round, if the last is over. False if there is none."""
        if all(task.is_done for task in self.tasks):
            self.tasks = next(self._rounds, [])
            self.loop.add(self.tasks)
        return bool(self.tasks)

    def end(self) -> None:
        self.search.is_over = True
        for task in self.tasks:
            task.end()


class Classify(Job):
    def __init__(self, engine: Engine, prompts: object, labels: object, settings: Settings) -> None:
        self._texts = texts_of(labels)
        super().__init__(engine, prompts, settings)
        meanings = meanings_of(labels, self._texts)
        words, are_needed = describe_labels(meanings), any(meanings.values())
        make = partial(self.maker.for_labels, examples=self.maker.examples.labelled(self._texts))
        self.make_requests(partial(make, words=words, are_needed=are_needed))
        by_lead = {each.label_lead: each for each in self.requests}
        self._endings = {lead: self._spell(request) for lead, request in by_lead.items()}

    def _spell(self, request: Request) -> Endings:
        target, spellings = self.engine.target, []
        for text in self._texts.values():
            spellings.append(token_ids := tuple(self.maker.label_ids(request, text)))
            if getattr(target.tokenizer, "unk_token_id", None) in token_ids or not token_ids:
                raise GuidedError(f"the tokenizer cannot spell the label {text!r}")
        if len(set(spellings)) < len(spellings):
            raise GuidedError("the tokenizer spells two labels alike, so it cannot tell them apart")
        return Endings(spellings, target.vocabulary.eos_token_ids)

    def steps(self) -> Generator[None, None, None]:
        pending, running = deque(self.requests), list[_Running]()
        seen = 0
        try:
            while pending or running:
                while pending and self._has_room(running, pending[0]):
                    running += self._start(pending.popleft())
                running = [each for each in running if self._go_on(each)]
                if running:  # They all have one loop.
                    seen = running[0].loop.advance(min(seen, running[0].loop.steps))
                yield
        finally:
            for each in running:
                each.end()

    def _has_room(self, running: list[_Running], request: Request) -> bool:
        """Between its rounds a prompt is only a kept prefix, and must not be crowded out."""
        if not running:
            return True
        loop, length = running[0].loop, sum(each.length for each in running) + request.prompt.length
        is_few = len(running) < min(self.settings.batch_size, loop.backend.max_sequences // 4)
        return is_few and loop is self.engine.loop and length <= _TOKENS_AT_A_TIME

    def _start(self, request: Request) -> list[_Running]:
        endings = self._endings[request.label_lead]
        loop, prompt = self.engine.scoring(request)
        context = loop.backend.context
        if context is not None and len(prompt) + max(map(len, endings.endings)) > context:
            full = self.engine.when_full(context)
            error = GuidedError(f"{request.prompt.place} leaves no room for a label: {full}")
            self.outcomes[request.number] = Outcome(error=error)
            return []
        search = Search(endings, prompt, self.settings.tolerance)
        return [_Running(request.number, loop, search, len(prompt))]

    def _go_on(self, running: _Running) -> bool:
        try:
            if running.go_on():
                return True
            outcome = Outcome(dict(zip(self._texts, running.search.probabilities(), strict=True)))
        except GuidedError as error:
            outcome = Outcome(error=error)
        running.end()
        self.outcomes[running.number] = outcome
        return False
