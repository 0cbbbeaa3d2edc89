"""Follows one output, and gives what a client has not yet been sent of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from guided.chat.reasoning import Reasoned
from guided.chat.replies import Call, Reply
from guided.chat.requests import Request
from guided.decoding.outputs import Output, is_text
from guided.errors import GenerationError, GuidedError, IncompleteOutputError
from guided.jobs.outcomes import read_outcome
from guided.jobs.streaming import UNCHANGED, OutputFollower
from guided.server.logprobs import Token, TokenReader
from guided.server.plans import Plan

_PRESSED, _STUCK = "guided_budget", "guided_loop"


@dataclass
class Delta:
    """Those of a choice add up to its message. The last has a `finish_reason`."""

    number: int
    content: str = ""
    reasoning: str = ""
    calls: dict[int, Call] = field(default_factory=dict)
    tokens: list[Token] = field(default_factory=list)
    finish_reason: str | None = None
    stop_reason: str | None = None
    written: int = 0  # tokens, in the last
    prompt_length: int | None = None  # likewise, if the prompt has images


class _Message(NamedTuple):
    content: str = ""
    reasoning: str = ""
    calls: Sequence[Call] = ()


class Choice:
    def __init__(self, number: int, plan: Plan) -> None:
        self._number, self._plan = number, plan
        self._follower: OutputFollower | None = None
        self._tokens: TokenReader | None = None
        self._partial: Any = None
        self._sent = _Message()
        self._is_pressed = False
        self.written = 0  # tokens, in the passes that are over

    def follow(self, request: Request, output: Output) -> Delta | None:
        """None if nothing is new."""
        self._read(request, output)
        delta = self._delta(self._message(self._partial), output)
        return delta if delta.content or delta.reasoning or delta.calls else None

    def finish(self, request: Request, output: Output) -> Delta | Request:
        """A model that has no markers to think between is run again for its answer."""
        settings = self._plan.settings
        value, error, press = read_outcome(output, request.reader, settings)
        self.written += len(output.token_ids)
        self._is_pressed |= press is not None
        if error is not None and not isinstance(error, IncompleteOutputError):
            raise error
        has_room = self.written < (settings.max_tokens or 0)
        if request.sequel is not None and error is None and has_room:
            self._partial = Reasoned(value.strip(), None)  # in case no answer is begun
            try:
                return request.sequel(value)
            except GuidedError as refusal:
                if not refusal.is_too_long:  # Otherwise the reasoning has filled the context.
                    raise
        is_whole = error is None and request.sequel is None
        if not is_whole:
            self._read(request, output)
            value = self._partial
            # A follower holds back what might have been the start of a stop string.
            if (
                error is not None
                and isinstance(value, str)
                and error.partial_text.startswith(value)
            ):
                value = error.partial_text
        delta = self._delta(self._message(value), output)
        delta.finish_reason, delta.written = "length", self.written
        delta.prompt_length = output.prompt_length
        if is_whole and not self._is_pressed:
            delta.finish_reason = "tool_calls" if self._sent.calls else "stop"
        if output.is_stopped:
            delta.stop_reason = _first_stop(output.read().text, settings.stop)
        elif is_whole and self._is_pressed:
            delta.stop_reason = _PRESSED
        elif not is_whole and output.is_at_limit and len(output.token_ids) < output.limit.tokens:
            delta.stop_reason = _STUCK
        return delta

    def _read(self, request: Request, output: Output) -> None:
        if self._follower is None or self._follower.request is not request:
            self._follower = OutputFollower(request, output, self._plan.settings.stop)
        if (value := self._follower.read()) is not UNCHANGED:
            self._partial = value

    def _message(self, value: Any) -> _Message:
        reasoning = ""
        if isinstance(value, Reasoned):
            reasoning, value = value.reasoning, value.answer
        if not isinstance(value, Reply):
            return _Message(value or "", reasoning)
        content = value.answer if self._plan.has_answer else value.text
        return _Message(content or "", reasoning or value.reasoning, value.calls)

    def _delta(self, message: _Message, output: Output) -> Delta:
        is_start = self._plan.starts_text or output.index is not None
        if message.content and not is_start:
            message = message._replace(content=_first_space(output) + message.content)
        sent, self._sent = self._sent, message
        if not message.content.startswith(sent.content):
            raise GenerationError("the text that was streamed is not how the output began")
        calls = dict(list(enumerate(message.calls))[len(sent.calls) :])
        content = message.content[len(sent.content) :]
        delta = Delta(self._number, content, message.reasoning[len(sent.reasoning) :], calls)
        plan = self._plan
        if plan.top_logprobs is not None and (content or (output.is_done and not plan.is_chat)):
            self._tokens = tokens = self._tokens or TokenReader(output, plan.top_logprobs, is_start)
            # Those who score a prompt with `echo` count on every token that was written.
            delta.tokens = (
                tokens.read(message.content, plan.end_of_thinking)
                if plan.is_chat
                else tokens.read_all()
            )
        return delta


def _first_space(output: Output) -> str:
    """What SentencePiece drops from the start of a text. A completion is no such start."""
    vocabulary = output.vocabulary
    first = [token for token in output.token_ids[:2] if is_text(token, vocabulary)]
    return " " * (len(vocabulary.bytes_of(first, False)) - len(vocabulary.bytes_of(first)))


def _first_stop(text: str, stops: Sequence[str]) -> str | None:
    ends = {stop: start + len(stop) for stop in stops if (start := text.find(stop)) >= 0}
    return min(ends, key=ends.__getitem__, default=None)
