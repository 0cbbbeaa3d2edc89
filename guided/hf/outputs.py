"""Turns generated ids into a result, or says why it cannot."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from guided import Matcher
from guided.decoding.outputs import Reading, cut_off, read_free_text, read_tokens
from guided.errors import GuidedError, IncompleteOutputError, InvalidOutputError
from guided.hf.runs import Output, Run
from guided.hf.settings import TokenLimit


class Press(NamedTuple):
    """A budget first changed a mask after `length` tokens."""

    length: int
    limit: TokenLimit
    is_repeating: bool


class Outcome(NamedTuple):
    value: Any = None
    error: GuidedError | None = None
    press: Press | None = None


def read_outcome(run: Run, output: Output) -> Outcome:
    reader, reading = run.requests[output.place].reader, read_output(run, output)
    # Free text may end where the caller says. So it may at a budget, which then warns.
    may_stop = output.is_stopped or (run.has_budget and output.is_at_limit)
    if not (reading.has_ended or reader.is_over(reading.text)) and not (
        reader.constraint is None and may_stop
    ):
        reading = reading._replace(text=reader.own_text(reading.text))
        return Outcome(error=_incomplete(run, output, reading))
    try:
        value = reader.read(reading.text)
    except InvalidOutputError as error:
        return Outcome(error=error)
    length = None
    if run.has_budget and reader.constraint is None:
        length = None if output.is_stopped or reading.has_ended else len(output.token_ids)
    # A replay, since the processor also saw beams and drafts that were dropped.
    elif run.processor.was_pressed and (matcher := run.processor.new_matcher(output.place)):
        length = _find_first_press(matcher, output.token_ids)
    if length is None:
        return Outcome(value)
    return Outcome(value, press=Press(length, run.limit, loops_before(length, run, output)))


def loops_before(length: int, run: Run, output: Output) -> bool:
    return bool(read_output(run, output._replace(token_ids=output.token_ids[:length])).loop)


def read_output(run: Run, output: Output) -> Reading:
    vocabulary, token_ids = run.processor.vocabulary, output.token_ids
    index = run.processor.indexes[output.place]
    if index is None:
        ends = (n for n, token in enumerate(token_ids) if token in vocabulary.eos_token_ids)
        length = next(ends, len(token_ids))
        text = run.tokenizer.decode(
            token_ids[:length], clean_up_tokenization_spaces=False, skip_special_tokens=True
        )
        return read_free_text(text, length, length < len(token_ids))
    return read_tokens(index, vocabulary, token_ids)


def _incomplete(run: Run, output: Output, reading: Reading) -> IncompleteOutputError:
    if output.is_at_limit and reading.length == len(output.token_ids) and not output.is_stopped:
        return cut_off(reading, run.limit.tokens, run.limit.remedy)
    error = IncompleteOutputError(
        f"the output stopped unfinished after {reading.length} tokens: a stopping criterion ended "
        "it, or beam search found fewer valid outputs than num_return_sequences"
    )
    error.partial_text, error.token_limit = reading.text, None
    return error


def _find_first_press(matcher: Matcher, token_ids: Iterable[int]) -> int | None:
    """How many of the tokens come before the first mask that the matcher's budget changes."""
    for token in token_ids:
        if matcher.is_pressed:
            return matcher.token_count
        if not matcher.advance(token) or matcher.is_finished:
            break
    return None
