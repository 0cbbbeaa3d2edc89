"""Asks again for an output that was refused, with the reason shown to the model."""

from __future__ import annotations

import contextlib
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate

from guided.chat.corrections import MARK, Corrections
from guided.chat.example_turns import THINK_FIRST
from guided.chat.prompts import Encoded
from guided.chat.requests import Request
from guided.decoding.detours import Detours
from guided.decoding.generation import Generation
from guided.decoding.outputs import Output
from guided.decoding.sampling import Sampler
from guided.errors import GuidedError, InvalidOutputError, ServerError
from guided.jobs.checks import reason_of, refusal_of, refused_value, require_plain
from guided.jobs.engine import Call, Engine
from guided.jobs.outcomes import Outcome, read_text
from guided.jobs.settings import Settings

_REFUSAL = "That was refused: {}\nCorrect it."
_TOKENS_OF_WORDS = 256  # about the most, with their turn
# How often one attempt is written again for being an output that was refused before.
_MOST_DETOURS = 4
_LAYOUT = re.compile(r'("(?:\\.|[^"\\])*")|\s+')


class RetryingCall(Call):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.detours: dict[int, Detours] = {}  # of the outputs that are being tried again
        self.usual_sampler: Callable[[Request], Sampler] | None = None  # in place of guided's
        self.unsettled: set[int] = set()  # the outputs that may yet be tried again

    def sampler(self, request: Request) -> Sampler:
        usual = (self.usual_sampler or super().sampler)(request)
        detours = self.detours.get(request.number)
        return usual if detours is None or request.sequel else detours.sampler(usual)

    def prepare(self, request: Request, task: Generation) -> None:
        if self.settings.retries:
            number, unsettled = request.number, self.unsettled
            unsettled.add(number)
            task.is_prefix_needed = lambda: number in unsettled


@dataclass
class Refusals:
    """Of one output."""

    errors: list[InvalidOutputError] = field(default_factory=list)
    texts: dict[str, InvalidOutputError] = field(default_factory=dict)
    # Their white space makes no other result.
    documents: dict[str, InvalidOutputError] = field(default_factory=dict)

    @property
    def words(self) -> str:
        """What the model is told."""
        return _REFUSAL.format(self.errors[-1].reason)

    def add(self, refusal: InvalidOutputError, text: str, is_text: bool) -> None:
        self.errors.append(refusal)
        refusal.reason, refusal.attempts = reason_of(refusal), len(self.errors)
        self.texts[text] = refusal
        if not is_text:
            self.documents[_without_layout(text)] = refusal

    def of(self, text: str) -> InvalidOutputError | None:
        return self.texts.get(text) or self.documents.get(_without_layout(text))

    def last(self, error: GuidedError, settings: Settings) -> GuidedError:
        """A retry that fails in another way leaves the last refusal as the error."""
        is_down = isinstance(error, ServerError) and error.is_down  # It is not the prompt's fault.
        if is_down or not (self.errors and settings.retries):
            return error
        last, count = self.errors[-1], len(self.errors)
        times = "once" if count == 1 else f"in {count} attempts, the last time"
        ending = "" if error is last else f". The next attempt failed: {error}"
        last.args = (f"the output was refused {times} with: {last.reason}{ending}",)
        return last


def avoid(
    detours: Detours,
    refusal: InvalidOutputError,
    request: Request,
    output: Output,
    settings: Settings,
) -> bool:
    """For an output that was refused before: whether the same request will now give another."""
    if detours.count >= _MOST_DETOURS:
        return False
    whole, start = read_text(output, request.reader, settings).text, request.prompt.length
    # A change to any other value would spoil that one, and cure nothing.
    first, stop = _tokens_in(output, whole, refused_value(refusal, whole))
    return detours.avoid_latest(range(start + first, start + stop))


@dataclass
class _History(Refusals):
    first: Request = field(kw_only=True)


class Retries:
    """For one call. An output is known by its request's number, which its retries keep."""

    def __init__(self, engine: Engine, call: RetryingCall) -> None:
        self._engine, self._settings, self._detours = engine, call.settings, call.detours
        self._unsettled = call.unsettled
        self._histories: dict[int, _History] = {}
        if self._settings.check is not None:
            require_plain(self._settings.check)

    def at_worst(self, requests: Sequence[Request]) -> Sequence[Request]:
        """With the longest as long as its retries may get, for an engine to pick its loop by."""
        settings, known = self._settings, [r for r in requests if r.prompt.token_ids is not None]
        if not (settings.retries and known):
            return requests
        longest = max(known, key=lambda each: each.prompt.length)
        length, passes = longest.prompt.length, 2 if longest.sequel else 1
        with contextlib.suppress(GuidedError):  # That request fails in any loop.
            limit = self._engine.limit(length, longest.extra_tokens, settings).tokens
            length += settings.retries * (passes * limit + _TOKENS_OF_WORDS)
        length = min(length, self._engine.target.longest_prompt or longest.prompt.length + 2**20)
        grown = replace(longest, prompt=longest.prompt._replace(token_ids=[0] * length))
        return [grown if each is longest else each for each in requests]

    def begin(self, request: Request) -> None:
        """For each finished request. That of a second pass does not say how its output began."""
        if request.number not in self._histories:
            self._histories[request.number] = _History(first=request)

    def avoids(self, request: Request, output: Output) -> bool:
        """Whether it was refused before, and the same request will now give another output."""
        history = self._histories[request.number]
        if not history.errors or output.error is not None:
            return False
        text = request.reader.own_text(read_text(output, request.reader, self._settings).text)
        refusal, detours = history.of(text), self._detours[request.number]
        return refusal is not None and avoid(detours, refusal, request, output, self._settings)

    def judge(self, request: Request, output: Output, outcome: Outcome) -> Outcome | Request:
        """The outcome that stands, or the request to run next."""
        history, settings, error = self._histories[request.number], self._settings, outcome.error
        check = settings.check if error is None else None
        if check is None and not isinstance(error, InvalidOutputError):
            return self.end(request.number, outcome)
        reading = read_text(output, request.reader, settings)
        text = request.reader.own_text(reading.text)
        error = error if check is None else refusal_of(check, outcome.value, text)
        if not isinstance(error, InvalidOutputError):
            return self.end(request.number, outcome)
        history.add(error, text, is_text=isinstance(outcome.value, str))
        if error.attempts > settings.retries:
            return self.end(request.number, Outcome(error=error))
        # A stop string is in the tokens, and not in the text.
        token_ids = None if output.is_stopped else output.token_ids[: reading.length]
        try:
            return self._retry(history, request.prompt, reading.text, token_ids)
        except GuidedError as obstacle:
            return self.end(request.number, Outcome(error=obstacle))

    def end(self, number: int, outcome: Outcome) -> Outcome:
        history, error = self._histories.pop(number), outcome.error
        self._detours.pop(number, None)
        self._unsettled.discard(number)
        return outcome if error is None else Outcome(error=history.last(error, self._settings))

    def _retry(
        self, history: _History, prompt: Encoded, text: str, token_ids: list[int] | None
    ) -> Request:
        first, words = history.first, history.words
        words += f" {THINK_FIRST}" * bool(first.sequel)
        prompt = self._corrections.corrected(prompt, text, token_ids, words, first.prompt)
        self._detours[first.number] = Detours()
        sequel = first.sequel and partial(self._second_pass, first.sequel, prompt)
        return replace(first, prompt=prompt, sequel=sequel)

    def _second_pass(
        self, sequel: Callable[[str], Request], prompt: Encoded, reasoning: str
    ) -> Request:
        prompt = self._corrections.continued(prompt, reasoning, sequel(MARK).prompt)
        return replace(sequel(reasoning), prompt=prompt)

    @cached_property
    def _corrections(self) -> Corrections:
        settings = self._settings
        return Corrections(self._engine.target, settings.chat_template_kwargs, settings.raw)


def _tokens_in(output: Output, text: str, span: tuple[int, int] | None) -> tuple[int, int]:
    """The first token that has a part of the span, and the one after the last."""
    if span is None:
        return 0, len(output.token_ids)
    start, stop = (len(text[:each].encode()) for each in span)
    pieces = (output.vocabulary.bytes_of([t], not n) for n, t in enumerate(output.token_ids))
    ends = [*accumulate(map(len, pieces))]
    return bisect_right(ends, start), bisect_left(ends, stop) + 1


def _without_layout(text: str) -> str:
    return _LAYOUT.sub(r"\1", text)
