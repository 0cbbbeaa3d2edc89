"""A model as the jobs see it: what its prompts must fit, and the loop that runs it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import TypeAlias

from guided.chat.memo import Memo
from guided.chat.prompts import Encoded, Target
from guided.chat.requests import Request, Requests
from guided.compiler import compile
from guided.constraint import Constraint
from guided.decoding.backend import Backend
from guided.decoding.budgets import check_budget
from guided.decoding.generation import Generation
from guided.decoding.loop import Loop
from guided.decoding.outputs import Output, TokenLimit
from guided.decoding.sampling import Sampler
from guided.decoding.stop_strings import StopStrings
from guided.errors import GuidedError
from guided.fsm.draft.memory import DraftMemory
from guided.fsm.index import Index
from guided.jobs.settings import DEFAULT_MAX_TOKENS, Settings

_INDEXES_KEPT = 64

News: TypeAlias = list[tuple[Request, Output]]
Steps: TypeAlias = Generator[News, None, None]
# Takes requests from the left, where more may be put meanwhile. After each step it yields the
# outputs that it is at work on, and each once more when it is done. Closing it stops them.
Writer: TypeAlias = Callable[[deque[Request]], Steps]


class Call:
    """What one call asks of a writer."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.is_streamed = self.has_logprobs = False
        self.is_shown = False  # Someone reads the text while it grows.
        self.top_logprobs: int | None = None  # if so many of the likeliest tokens are wanted too
        self.generation: Callable[..., Generation] = Generation
        self.most_running = settings.batch_size  # in guided's loop
        self.seeds: Sequence[int] | None = None  # by output, in place of the one in `settings`

    def entropy(self, request: Request) -> list[int] | None:
        """No two outputs draw alike, nor the two passes of one."""
        seed = self.settings.seed
        own = [seed, request.number] if self.seeds is None else [self.seeds[request.number]]
        entropy = [each for each in own if each is not None] + [request.prompt.length]
        return None if None in own else entropy

    def sampler(self, request: Request) -> Sampler:
        return Sampler(self.settings.sampling, self.entropy(request))

    def prepare(self, request: Request, task: Generation) -> None:
        """A job may tell guided's loop more of a task here."""


class Engine:
    """An integration may subclass it, to send some calls to its engine's own loop."""

    name = "custom"
    limit_name = "max_tokens"
    context_remedy = "shorten the prompt"
    served_model: object = None  # what a server says of it, as plain data
    orders_keys = True  # as guided's masks do
    tokens_at_a_time: float = 8192  # of the texts that a job has begun, beyond the first

    def __init__(self, backend: Backend, target: Target) -> None:
        """`target.vocabulary` is no wider than the backend."""
        self.target = target
        self.loop = Loop(backend)
        self.memory = DraftMemory()
        self.memo = Memo()

    @property
    def context(self) -> int | None:
        return self.loop.backend.context

    def keep_prefixes(self, tokens: int) -> None:
        self.loop.prefixes.most_tokens = tokens

    def writer(self, requests: Sequence[Request], call: Call) -> Writer:
        width = self.loop.backend.width
        if beyond := [token for token in call.settings.sampling.logit_bias if token >= width]:
            raise GuidedError(f"logit_bias has the id {beyond[0]}, and the model {width:,} tokens")
        return partial(self._write, call)

    def scoring(self, request: Request) -> tuple[Loop, list[int]]:
        """A loop, and the tokens after which it scores the answer to a request."""
        assert request.prompt.token_ids is not None
        return self.loop, request.prompt.token_ids

    def scores_prompts(self, prompt: Encoded) -> bool:
        """Whether `loop` gives the model's own logits all through this prompt."""
        return True

    def label_ids(self, maker: Requests, request: Request, label: str, closing: str) -> list[int]:
        """`closing` is what mostly follows it, unless the turn ends. The loop scores that apart."""
        return maker.label_ids(request, label)

    def text_ids(self, maker: Requests, request: Request, text: str, most: int) -> list[int]:
        """Of the start of an answer."""
        return maker.label_ids(request, text)[:most]

    def limit(self, length: int, extra: int, settings: Settings) -> TokenLimit:
        """After a prompt of `length` tokens. `extra` is added to the default."""
        context, limit = self.context, settings.max_tokens
        tokens = limit or DEFAULT_MAX_TOKENS + extra
        if context is not None and (room := context - length) <= tokens:
            return TokenLimit(
                room, f"{self.when_full(context)}: {self.limit_name} cannot help", True
            )
        default = "that is the default, so pass a higher"
        return TokenLimit(tokens, f"{'raise' if limit else default} {self.limit_name}")

    def when_full(self, context: int) -> str:
        return f"the model's {context} positions are full, so {self.context_remedy}"

    def _write(self, call: Call, pending: deque[Request]) -> Steps:
        running: list[tuple[Request, Generation]] = []
        # By identity, so that even a constraint that has no digest is compiled only once.
        indexes: dict[int, tuple[Constraint, Index]] = {}
        seen = self.loop.steps
        try:
            while pending or running:
                first = len(running)
                while pending and len(running) < call.most_running:
                    request = pending.popleft()
                    try:
                        running.append((request, self._start(request, call, indexes)))
                    except GuidedError as error:
                        yield [(request, Output.failed(self.target.vocabulary, error))]
                self.loop.add([task for _, task in running[first:]])
                if not all(task.is_done for _, task in running):
                    seen = self.loop.advance(seen)
                # Another thread's step may end one meanwhile, so its state is read only once.
                news = [(request, task.output.snapshot()) for request, task in running]
                running = [
                    each for each, new in zip(running, news, strict=True) if not new[1].is_done
                ]
                yield news
        finally:
            for _, task in running:
                task.end()

    def _start(
        self, request: Request, call: Call, indexes: dict[int, tuple[Constraint, Index]]
    ) -> Generation:
        settings, vocabulary, matcher = call.settings, self.target.vocabulary, None
        limit = self.limit(request.prompt.length, request.extra_tokens, settings)
        output = Output(vocabulary, None, limit)
        output.logprobs = [] if call.has_logprobs else None
        output.top_logprobs = call.top_logprobs or 0
        if (constraint := request.reader.constraint) is not None:
            if id(constraint) not in indexes:
                if len(indexes) > _INDEXES_KEPT:
                    indexes.clear()
                indexes[id(constraint)] = constraint, compile(constraint, vocabulary)
            output.index = indexes[id(constraint)][1]
            budget = limit.tokens if settings.budget else None
            matcher = output.index.matcher(check_budget(budget, self.limit_name, [output.index]))
        stops = None
        if settings.stop:
            skips = matcher is None
            stops = StopStrings(
                settings.stop, vocabulary, keeps_stop=False, skips_special_tokens=skips
            )
        backend, prompt = self.loop.backend, request.prompt.token_ids
        memory = self.memory if settings.draft is True else settings.draft or None
        assert prompt is not None
        task = call.generation(
            prompt,
            output,
            matcher,
            call.sampler(request),
            backend.width,
            memory if backend.max_draft else None,
            stops,
        )
        call.prepare(request, task)
        return task
