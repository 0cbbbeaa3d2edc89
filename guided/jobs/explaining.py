"""Runs a model under a constraint, and notes what the mask did to it at each step."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Literal

from guided.chat.prompts import is_one_prompt
from guided.chat.readers import Reader
from guided.chat.requests import Request
from guided.composition.rest import may_begin
from guided.decoding.outputs import Output, name_of
from guided.errors import GuidedError
from guided.jobs.engine import Engine
from guided.jobs.explanation import Explanation, Step, TokenChoice
from guided.jobs.generation import Generate, required
from guided.jobs.outcomes import Outcome, read_text
from guided.jobs.settings import Settings
from guided.vocabulary import Vocabulary


class Explain(Generate):
    """Output that is cut short is explained, not raised, and no `BudgetWarning` is given."""

    def __init__(
        self, engine: Engine, prompt: object, constraint: object, settings: Settings
    ) -> None:
        if not is_one_prompt(prompt):
            raise GuidedError("explain takes one prompt: a string, or a list of chat messages")
        if isinstance(constraint, (list, tuple)):
            raise GuidedError(
                "explain takes one constraint: for a list of texts, use guided.Choice"
            )
        super().__init__(engine, prompt, required(constraint), settings)
        if any(each.sequel for each in self.requests):
            raise GuidedError(
                "this model reasons in two passes, and explain follows one: leave out Reasoning"
            )
        self.call.has_logprobs = True

    def _finish(self, request: Request, output: Output) -> None:
        if output.error is not None:
            raise output.error
        reading = read_text(output, request.reader, self.settings)
        is_repeating = bool(reading.loop) and not reading.has_ended
        if output.pressed_at is not None:
            is_repeating = bool(output.read(output.pressed_at).loop)
        text, steps = (
            request.reader.own_text(reading.text),
            _steps(output, request.reader, self.settings.budget),
        )
        self.outcomes[0] = Outcome(
            Explanation(text, tuple(steps), output.limit.tokens, reading.has_ended, is_repeating)
        )


def _steps(output: Output, reader: Reader, has_budget: bool) -> Iterator[Step]:
    vocabulary, index = output.vocabulary, output.index
    assert index is not None and output.logprobs is not None
    matcher, unbudgeted = (
        index.matcher(output.limit.tokens if has_budget else None),
        index.matcher(),
    )
    for length, logprobs in enumerate(output.logprobs):
        token = output.token_ids[length]
        overruled_by: Literal["constraint", "budget", "layout"] | None = None
        if logprobs.is_overruled:
            is_budget = matcher.is_pressed and unbudgeted.count_allowed([logprobs.favourite])
            overruled_by = "budget" if is_budget else "constraint"
            if not is_budget and _is_layout(output, reader, length, logprobs.favourite):
                overruled_by = "layout"
        yield Step(
            taken=_describe(token, logprobs.before, vocabulary),
            favourite=_describe(logprobs.favourite, logprobs.of_favourite, vocabulary),
            kept=min(math.exp(logprobs.before - logprobs.after), 1.0),
            overruled_by=overruled_by,
            is_pressed=matcher.is_pressed,
        )
        matcher.advance(token)
        unbudgeted.advance(token)


def _is_layout(output: Output, reader: Reader, length: int, favourite: int) -> bool:
    """Whether the favourite was banned only by how guided frames or spaces the answer."""
    vocabulary = output.vocabulary
    if favourite >= vocabulary.size or reader.described is None:
        return False
    text, wanted = vocabulary.decode(output.token_ids[:length]), vocabulary.decode([favourite])
    if output.token_ids[length] in vocabulary.eos_token_ids:
        return reader.is_over(text) or wanted.startswith(('"', '."'))
    return "\n" in wanted and may_begin(reader.described, reader.own_text(text) + wanted)


def _describe(token: int, logprob: float, vocabulary: Vocabulary) -> TokenChoice:
    is_end = token in vocabulary.eos_token_ids
    label = "<end>" if is_end else _label(token, vocabulary)
    return TokenChoice(token, label, math.exp(logprob), is_end)


def _label(token: int, vocabulary: Vocabulary) -> str:
    """`repr` spells out whatever a terminal would obey or hide."""
    data = vocabulary.tokens[token] if token < vocabulary.size else None
    if data is None:
        return repr(name_of(token, vocabulary) or f"<id {token}>")[1:-1]
    try:
        return repr(data.decode())
    except UnicodeDecodeError:  # A part of a character
        return repr(data)
