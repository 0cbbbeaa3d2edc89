"""From prompts to valid output in one call."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from guided import DraftMemory, Matcher
from guided.hf.outputs import read_output, read_outputs
from guided.hf.prompts import Prompt, is_one_prompt
from guided.hf.runs import Run, run_model
from guided.hf.settings import TokenLimit


class BudgetWarning(UserWarning):
    """An output is valid, but the token limit took tokens out of a mask on the way to it."""

    token_limit: int

    pressed_at: dict[int, int]
    """For each such output, by its number: how many tokens it had when a mask first changed.

    A free output has no mask. It is listed if the limit cut it off.
    """

    outputs: list[Any]
    """Every output of the call, so that a filter that raises the warning loses none."""


def generate(
    model: Any,
    tokenizer: Any,
    prompts: Prompt | Sequence[Prompt],
    constraint: object,
    *,
    budget: bool = False,
    draft: bool | DraftMemory = True,
    **generate_kwargs: Any,
) -> Any:
    """Generate output that satisfies `constraint`.

    A prompt is a string, used as it is, or a list of chat messages, put through the chat template.
    One prompt gives one output. A list of prompts, or `num_return_sequences` above 1, gives a flat
    list, in the order of the prompts. For chats with images, audio or video, `tokenizer` must be
    the model's processor.

    `constraint` is a constraint, a type that Pydantic describes, or a list with one of these or
    None for each prompt. A type, bare or in a `JsonSchema`, gives validated instances; all else
    gives text.

    `generate_kwargs` go to `model.generate()`. If neither they nor the model's generation config
    set a length, it is 512 new tokens.

    Output that reaches that limit raises `IncompleteOutputError`. With `budget=True` it is steered
    to be valid within the limit instead, which may shorten or invent values. A `BudgetWarning` then
    says when that changed a mask, and a limit too small for any output raises `BudgetError`.

    With `draft`, each model call also checks a guess at the next tokens, which gives the same
    output sooner. Calls share only layout, unless `draft` is a `DraftMemory` that shares values.
    """
    run = run_model(model, tokenizer, prompts, constraint, budget, draft, generate_kwargs)
    if run is None:
        return []
    outputs = read_outputs(run)
    if budget and (pressed_at := _find_presses(run)):
        warnings.warn(_make_warning(pressed_at, run.limit, outputs), stacklevel=2)
    return outputs[0] if is_one_prompt(prompts) and len(outputs) == 1 else outputs


def _find_presses(run: Run) -> dict[int, int]:
    """Replay the outputs, since the processor also saw beams and drafts that were dropped."""
    pressed_at = {}
    for number, output in enumerate(run.outputs):
        length = None
        if run.constraints[output.place] is None:
            if not output.is_stopped and not read_output(run, output).has_ended:
                length = len(output.token_ids)
        elif run.processor.was_pressed and (matcher := run.processor.new_matcher(output.place)):
            length = _find_first_press(matcher, output.token_ids)
        if length is not None:
            pressed_at[number] = length
    return pressed_at


def _find_first_press(matcher: Matcher, token_ids: Iterable[int]) -> int | None:
    """How many of the tokens come before the first mask that the matcher's budget changes."""
    for token in token_ids:
        if matcher.is_pressed:
            return matcher.token_count
        if not matcher.advance(token) or matcher.is_finished:
            break
    return None


def _make_warning(
    pressed_at: dict[int, int], limit: TokenLimit, outputs: list[Any]
) -> BudgetWarning:
    number, length = next(iter(pressed_at.items()))
    subject = "the output" if len(outputs) == 1 else f"output {number}"
    others = f" (and {len(pressed_at) - 1} more)" if len(pressed_at) > 1 else ""
    warning = BudgetWarning(
        f"the limit of {limit.tokens} tokens narrowed the choices for {subject} from token "
        f"{length + 1}{others}: it is valid, but may not be what the model would have said. "
        f"To give it room: {limit.remedy}"
    )
    warning.token_limit = limit.tokens
    warning.pressed_at = pressed_at
    warning.outputs = outputs
    return warning
