"""Runs a model under a constraint, and sets its own scores beside each mask."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal

import torch

import guided
from guided.errors import GuidedError
from guided.hf.explanation import Explanation, Step, TokenChoice
from guided.hf.outputs import read_output
from guided.hf.prompts import Prompt, is_one_prompt
from guided.hf.runs import Run, run_model
from guided.hf.settings import find_setting


def explain(
    model: Any,
    tokenizer: Any,
    prompt: Prompt,
    constraint: object,
    *,
    budget: bool = False,
    **generate_kwargs: Any,
) -> Explanation:
    """Generate one output as `generate` does, and say where the model was overruled.

    Output that is cut short is explained, not raised, and no `BudgetWarning` is given.
    """
    if not is_one_prompt(prompt):
        raise GuidedError("explain takes one prompt: a string, or a list of chat messages")
    if isinstance(constraint, (list, tuple)):
        raise GuidedError("explain takes one constraint: for a list of texts, use guided.Choice")
    if find_setting("num_return_sequences", model, generate_kwargs) not in (None, 1):
        raise GuidedError("explain follows one output: num_return_sequences must be 1")
    generate_kwargs.update(output_logits=True, return_dict_in_generate=True)
    run = run_model(model, tokenizer, prompt, constraint, budget, generate_kwargs)
    assert run is not None
    reading = read_output(run, run.outputs[0])
    return Explanation(reading.text, tuple(_replay(run)), run.limit.tokens, reading.has_ended)


def _replay(run: Run) -> Iterator[Step]:
    vocabulary = run.processor.vocabulary
    (index,) = run.processor.indexes
    matcher = run.processor.new_matcher()
    assert index is not None and matcher is not None
    unbudgeted = index.matcher()
    beams = getattr(run.result, "beam_indices", None)
    for number, (token, logits) in enumerate(
        zip(run.outputs[0].token_ids, run.result.logits, strict=False)
    ):
        row = 0 if beams is None else int(beams[0, number])
        probabilities = logits[row].cpu().double().softmax(dim=0)
        favourite = int(probabilities.argmax())
        overruled_by: Literal["constraint", "budget"] | None = None
        if not matcher.count_allowed([favourite]):
            is_budget = matcher.is_pressed and unbudgeted.count_allowed([favourite])
            overruled_by = "budget" if is_budget else "constraint"
        step = Step(
            taken=_describe(token, probabilities, vocabulary),
            favourite=_describe(favourite, probabilities, vocabulary),
            kept=_share_kept(probabilities, matcher, vocabulary),
            overruled_by=overruled_by,
            is_pressed=matcher.is_pressed,
        )
        if not matcher.advance(token):  # A beam that was out of tokens
            return
        unbudgeted.advance(token)
        yield step
        if matcher.is_finished:
            return


def _share_kept(
    probabilities: torch.Tensor, matcher: guided.Matcher, vocabulary: guided.Vocabulary
) -> float:
    bitmask = guided.allocate_bitmask(1, max(len(probabilities), vocabulary.size))
    matcher.fill_bitmask(bitmask)
    marks = torch.zeros(1, len(probabilities))
    guided.apply_bitmask(marks, bitmask)
    return min(float(probabilities[marks[0] == 0].sum()), 1.0)


def _describe(
    token: int, probabilities: torch.Tensor, vocabulary: guided.Vocabulary
) -> TokenChoice:
    is_end = token in vocabulary.eos_token_ids
    label = "<end>" if is_end else _label(token, vocabulary)
    return TokenChoice(token, label, float(probabilities[token]), is_end)


def _label(token: int, vocabulary: guided.Vocabulary) -> str:
    """`repr` spells out whatever a terminal would obey or hide."""
    data = vocabulary.tokens[token] if token < vocabulary.size else None
    if data is None:
        names = (name for name, each in vocabulary.special_tokens.items() if each == token)
        return repr(next(names, f"<id {token}>"))[1:-1]
    try:
        return repr(data.decode())
    except UnicodeDecodeError:  # A part of a character
        return repr(data)
