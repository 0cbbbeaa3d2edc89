"""From prompts to valid output in one call."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeVar, overload

from guided import Constraint, DraftMemory, JsonSchema
from guided.chat.prompts import Prompt, is_one_prompt, listed
from guided.chat.readers import Gives
from guided.decoding.outputs import LOOP_REMEDY
from guided.errors import GuidedError, IncompleteOutputError
from guided.hf.batches import DEFAULT_BATCH_SIZE, check_batch_size, progress_bar, run_in_batches
from guided.hf.jobs import prepare
from guided.hf.outputs import Outcome, Press

Result = TypeVar("Result")


class BudgetWarning(UserWarning):
    """An output is valid, but the token limit took tokens out of a mask on the way to it."""

    token_limit: int

    pressed_at: dict[int, int]
    """For each such output, by its number: how many tokens it had when a mask first changed.

    A free output has no mask. It is listed if the limit cut it off.
    """

    is_repeating: bool
    """Whether the first such output had begun to loop, so that no limit would have been enough."""

    outputs: list[Any]
    """Every output of the call, so that a filter that raises the warning loses none."""


# fmt: off
@overload
def generate(model: Any, tokenizer: Any, prompts: Prompt | Iterable[Prompt], constraint: object, *,
             return_exceptions: Literal[True], **options: Any) -> Any: ...
@overload
def generate(model: Any, tokenizer: Any, prompts: Prompt | Iterable[Prompt], constraint: object, *,
             num_return_sequences: int, **options: Any) -> Any: ...
@overload
def generate(model: Any, tokenizer: Any, prompts: Prompt | Iterable[Prompt],
             constraint: JsonSchema, **options: Any) -> Any: ...
@overload
def generate(model: Any, tokenizer: Any, prompts: Prompt,
             constraint: type[Result] | Gives[Result], **options: Any) -> Result: ...
@overload
def generate(model: Any, tokenizer: Any, prompts: Iterable[Prompt],
             constraint: type[Result] | Gives[Result], **options: Any) -> list[Result]: ...
@overload
def generate(model: Any, tokenizer: Any, prompts: Prompt,
             constraint: Constraint, **options: Any) -> str: ...
@overload
def generate(model: Any, tokenizer: Any, prompts: Iterable[Prompt],
             constraint: Constraint, **options: Any) -> list[str]: ...
@overload
def generate(model: Any, tokenizer: Any, prompts: Prompt | Iterable[Prompt],
             constraint: object, **options: Any) -> Any: ...
# fmt: on


def generate(
    model: Any,
    tokenizer: Any,
    prompts: Prompt | Iterable[Prompt],
    constraint: object,
    *,
    budget: bool = False,
    draft: bool | DraftMemory = True,
    describe: bool | None = None,
    raw: bool = False,
    batch_size: int | None = None,
    progress: bool = True,
    return_exceptions: bool = False,
    **generate_kwargs: Any,
) -> Any:
    """Generate output that satisfies `constraint`.

    A prompt is a list of chat messages, put through the chat template with any
    `chat_template_kwargs`, or a string. That is a user's message, unless it is a rendered chat, the
    model has no template, or `raw` is set. One prompt gives one output. Any other iterable of them,
    or `num_return_sequences` above 1, gives a flat list, in the order of the prompts. For chats
    with images, audio or video, `tokenizer` must be the model's processor.

    `constraint` is a constraint, a type that Pydantic describes, a schema as a dict, or a list with
    one of these or None for each prompt. A type gives validated instances, a dict the data, `Tools`
    a `Reply`, `Reasoning` a `Reasoned`, and all else text. A chat also gets a description of it,
    unless `describe` is False. With True, so does a string that is sent as it is.

    `generate_kwargs` go to `model.generate()`. If neither they nor the model's generation config
    set a length, it is 512 new tokens.

    Output that reaches that limit raises `IncompleteOutputError`. With `budget=True` it is steered
    to be valid within the limit instead, which may shorten or invent values. A `BudgetWarning` then
    says when that changed a mask, and a limit too small for any output raises `BudgetError`.

    All prompts run before an error is raised, and its `outputs` has the good ones, as that of a
    `KeyboardInterrupt` does. With `return_exceptions`, each error stands in place of its output.

    With `draft`, each model call also checks a guess at the next tokens, which gives the same
    output sooner. Calls share only layout, unless `draft` is a `DraftMemory` that shares values.
    """
    check_batch_size(batch_size)
    prompts = listed(prompts)
    refused: dict[int, GuidedError] = {}
    job, requests = prepare(
        model,
        tokenizer,
        prompts,
        constraint,
        budget,
        draft,
        describe,
        generate_kwargs,
        refused,
        raw=raw,
    )
    count = (len(requests) + len(refused)) * job.copies
    outcomes = outcomes_of(refused, job.copies, return_exceptions)
    is_long = len(requests) > (batch_size or DEFAULT_BATCH_SIZE)
    with progress_bar(len(requests), progress and is_long) as bar:
        try:
            run_in_batches(job, requests, batch_size, outcomes.__setitem__, bar)
        except BaseException as stop:
            outputs = [outcomes.get(number, Outcome()).value for number in range(count)]
            with contextlib.suppress(AttributeError):
                stop.outputs = outputs  # type: ignore[attr-defined]
            if isinstance(stop, KeyboardInterrupt) and outcomes and not stop.args:
                stop.args = (
                    f"the {len(outcomes)} finished outputs are in this exception's .outputs",
                )
            raise
    results = gather(outcomes, return_exceptions)
    return results[0] if is_one_prompt(prompts) and count == 1 else results


def outcomes_of(
    refused: Mapping[int, GuidedError], copies: int, return_exceptions: bool = False
) -> dict[int, Outcome]:
    """A malformed prompt is raised before any work. One that is too long fails by itself."""
    for error in () if return_exceptions else refused.values():
        if not error.is_too_long:
            raise error
    return {
        number * copies + copy: Outcome(error=error)
        for number, error in refused.items()
        for copy in range(copies)
    }


def gather(outcomes: Mapping[int, Outcome], return_exceptions: bool = False) -> list[Any]:
    """The outputs in order. Raises the first error, or warns of a budget."""
    ordered = dict(sorted(outcomes.items()))
    errors = {number: each.error for number, each in ordered.items() if each.error is not None}
    if errors and not return_exceptions:
        raise _first_error(errors, [each.value for each in ordered.values()])
    outputs = [errors.get(number, each.value) for number, each in ordered.items()]
    if presses := {number: each.press for number, each in ordered.items() if each.press}:
        warnings.warn(_make_warning(presses, outputs), stacklevel=3)
    return outputs


def _first_error(errors: dict[int, GuidedError], outputs: list[Any]) -> GuidedError:
    number, first = next(iter(errors.items()))
    if len(outputs) > 1:
        text = str(first)
        rest = text.removeprefix("the output") if text.startswith("the output ") else f": {text}"
        good = len(outputs) - len(errors)
        kept = f" ({good} of {len(outputs)} succeeded, and are in this error's .outputs)"
        first.args = (f"output {number}{rest}{kept if good else ''}",)
    vars(first).update(outputs=outputs, errors=errors)
    if isinstance(first, IncompleteOutputError):
        first.partial_texts = {
            number: error.partial_text
            for number, error in errors.items()
            if isinstance(error, IncompleteOutputError)
        }
    return first


def _make_warning(presses: dict[int, Press], outputs: list[Any]) -> BudgetWarning:
    number, (length, limit, is_repeating) = next(iter(presses.items()))
    subject = "the output" if len(outputs) == 1 else f"output {number}"
    others = f" (and {len(presses) - 1} more)" if len(presses) > 1 else ""
    warning = BudgetWarning(
        f"the limit of {limit.tokens} tokens narrowed the choices for {subject} from token "
        f"{length + 1}{others}: it is valid, but may not be what the model would have said. "
        + (
            f"It was repeating: {LOOP_REMEDY}"
            if is_repeating
            else f"To give it room: {limit.remedy}"
        )
    )
    warning.token_limit, warning.is_repeating = limit.tokens, is_repeating
    warning.pressed_at = {number: press.length for number, press in presses.items()}
    warning.outputs = outputs
    return warning
