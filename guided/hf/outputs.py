"""Turns generated ids into texts and objects, or says why it cannot."""

from __future__ import annotations

from typing import Any, NamedTuple

from guided import Constraint, JsonSchema, Vocabulary
from guided.errors import GenerationError
from guided.hf.runs import Output, Run
from guided.schema.load.source import is_type


class IncompleteOutputError(GenerationError):
    """An output stopped before its end-of-sequence token."""

    partial_text: str
    """What the first incomplete output had got to."""

    partial_texts: dict[int, str]
    """The same for every incomplete output, by its number."""

    outputs: list[Any]
    """Every output of the call, with None for the incomplete and the invalid ones."""

    token_limit: int | None
    """The limit that cut `partial_text` off, or None if something else stopped it."""


class InvalidOutputError(GenerationError):
    """An output fits its type's JSON Schema, but one of the type's validators refused it."""

    text: str
    """The first output that was refused."""

    outputs: list[Any]
    """Every output of the call, with None for the incomplete and the invalid ones."""


class Reading(NamedTuple):
    text: str
    length: int  # in tokens, without the end
    has_ended: bool


def read_outputs(run: Run) -> list[Any]:
    """Give each output as a text or an instance, or raise for the first that is neither."""
    results: list[Any] = []
    errors: list[IncompleteOutputError | InvalidOutputError] = []
    partial_texts = {}
    for number, output in enumerate(run.outputs):
        subject = "the output" if len(run.outputs) == 1 else f"output {number}"
        constraint, reading = run.constraints[output.place], read_output(run, output)
        # Free text may end where the caller says. So it may at a budget, which then warns.
        may_stop = output.is_stopped or (run.has_budget and output.is_at_limit)
        results.append(None)
        if not reading.has_ended and not (constraint is None and may_stop):
            partial_texts[number] = reading.text
            errors.append(_incomplete(run, output, reading, subject))
            continue
        try:
            results[number] = _parse(reading.text, constraint, subject)
        except InvalidOutputError as error:
            errors.append(error)
    if not errors:
        return results
    errors[0].outputs = results
    if isinstance(errors[0], IncompleteOutputError):
        errors[0].partial_texts = partial_texts
    raise errors[0]


def read_output(run: Run, output: Output) -> Reading:
    vocabulary, token_ids = run.processor.vocabulary, output.token_ids
    index = run.processor.indexes[output.place]
    if index is None:
        ends = (n for n, token in enumerate(token_ids) if token in vocabulary.eos_token_ids)
        length = next(ends, len(token_ids))
        text = run.tokenizer.decode(
            token_ids[:length], clean_up_tokenization_spaces=False, skip_special_tokens=True
        )
        return Reading(text, length, length < len(token_ids))

    # The row is checked afresh, since other settings can overrule a mask. And the tokenizer would
    # drop special tokens that were asked for, or space them out.
    matcher = index.matcher()
    for length, token in enumerate(token_ids):
        was_whole = matcher.can_end
        if not matcher.advance(token):
            break
        if matcher.is_finished:
            ending = "" if was_whole else name_of(token, vocabulary)
            return Reading(vocabulary.decode(token_ids[:length]) + ending, length, True)
    return Reading(vocabulary.decode(token_ids[: matcher.token_count]), matcher.token_count, False)


def name_of(token: int, vocabulary: Vocabulary) -> str:
    """The name of a special token, or nothing."""
    return next((name for name, each in vocabulary.special_tokens.items() if each == token), "")


def _incomplete(run: Run, output: Output, reading: Reading, subject: str) -> IncompleteOutputError:
    is_whole_row = reading.length == len(output.token_ids)
    is_cut_off = output.is_at_limit and is_whole_row and not output.is_stopped
    if is_cut_off:
        message = f"was cut off at the limit of {run.limit.tokens} tokens: {run.limit.remedy}"
    else:
        message = (
            f"stopped unfinished after {reading.length} tokens: a stopping criterion ended it, or "
            "beam search found fewer valid outputs than num_return_sequences"
        )
    error = IncompleteOutputError(f"{subject} {message}")
    error.partial_text = reading.text
    error.token_limit = run.limit.tokens if is_cut_off else None
    return error


def _parse(text: str, constraint: Constraint | None, subject: str) -> Any:
    """Give an instance if the constraint was made from a type, and otherwise the text."""
    if not isinstance(constraint, JsonSchema) or not is_type(constraint.schema):
        return text
    import pydantic

    type_: Any = constraint.schema
    adapter = type_ if isinstance(type_, pydantic.TypeAdapter) else pydantic.TypeAdapter(type_)
    try:
        return adapter.validate_json(text)
    except pydantic.ValidationError as cause:
        error = InvalidOutputError(f"{subject} fits the schema, but Pydantic refused it: {cause}")
        error.text = text
        raise error from cause
