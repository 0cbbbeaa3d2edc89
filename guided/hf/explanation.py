"""Runs a model under a constraint, and says what the mask did to it at each step."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import torch

import guided
from guided.chat.prompts import Prompt, is_one_prompt
from guided.decoding.outputs import name_of
from guided.errors import GuidedError
from guided.hf.jobs import prepare
from guided.hf.outputs import loops_before, read_output
from guided.hf.runs import Run, run_model
from guided.hf.settings import find_setting

# A mask that keeps less of the probability than this leaves the model no answer of its own.
_LITTLE = 0.1


@dataclass(frozen=True)
class TokenChoice:
    """A token, and what the model thought of it."""

    token_id: int

    label: str
    """Safe to print: its text as a Python literal, or `<end>`, or a special token's name."""

    probability: float
    """Before any mask, penalty or temperature."""

    is_end: bool


@dataclass(frozen=True)
class Step:
    taken: TokenChoice
    favourite: TokenChoice

    kept: float
    """The share of the model's probability that the mask allowed."""

    overruled_by: Literal["constraint", "budget"] | None
    """What banned the favourite. None if it was allowed, whether or not it was taken."""

    is_pressed: bool
    """Whether the budget took any token out of this mask."""


@dataclass(frozen=True)
class Explanation:
    """One output, step by step. `str()` gives a table that ends with the verdict."""

    text: str
    steps: tuple[Step, ...]
    token_limit: int

    is_complete: bool
    """Whether end-of-sequence came, so that `text` is valid."""

    is_repeating: bool = False
    """Whether it had begun to loop when it was cut off, or when a budget began to end it."""

    @property
    def verdict(self) -> str:
        """One line that says who made the output what it is, and what to change."""
        if not self.is_complete:
            count = len(self.steps)
            cause = "the token limit" if count >= self.token_limit else "a stopping criterion"
            state = "repeating" if self.is_repeating else "unfinished"
            return f"The output is {state}: {cause} cut it off at step {count}."
        by_constraint, by_budget = self._overruled("constraint"), self._overruled("budget")
        # The first hard push is the cause. Later ones tend to follow from it.
        squeezed = by_budget[0] if by_budget else len(self.steps)
        pushes = [n for n in by_constraint if n < squeezed and self.steps[n].kept < _LITTLE]
        if by_budget:
            shortened = (
                f"the limit of {self.token_limit} tokens made it wrap up from step "
                f"{by_budget[0] + 1}, so raise that for a fuller answer."
            )
            if not pushes:
                return f"The budget overruled the model: {shortened}"
            return f"{self._blame(pushes)}; also, {shortened}"
        if pushes:
            return f"{self._blame(pushes)}."
        if by_constraint:
            least = min(self.steps[n].kept for n in by_constraint)
            return (
                f"The constraint only nudged the model, at {len(by_constraint)} of "
                f"{len(self.steps)} steps, and kept at least {_percent(least)} of its probability "
                "there: the answer is mostly the model's own."
            )
        if all(step.taken == step.favourite for step in self.steps):
            return "The model wrote this by itself: the mask never banned its favourite."
        return (
            "The mask never banned the model's favourite: where another token was taken, "
            "sampling or another decoding setting chose it."
        )

    def __str__(self) -> str:
        rows: list[tuple[str, ...]] = [("step", "taken", "", "favourite", "", "kept", "")]
        for number, step in enumerate(self.steps, 1):
            taken, favourite = step.taken, step.favourite
            rows.append(
                (
                    str(number),
                    *(taken.label, _percent(taken.probability)),
                    *(favourite.label, _percent(favourite.probability)),
                    _percent(step.kept),
                    f"overruled by the {step.overruled_by}" if step.overruled_by else "",
                )
            )
        return "\n".join([*_align(rows, "><><>><"), self.verdict])

    def _overruled(self, cause: str) -> list[int]:
        return [n for n, step in enumerate(self.steps) if step.overruled_by == cause]

    def _blame(self, pushes: list[int]) -> str:
        number = pushes[0]
        step, later = self.steps[number], self.steps[number + 1 : -1]
        wanted = "to stop" if step.favourite.is_end else step.favourite.label
        if len(pushes) == 1 and later and not any(each.overruled_by for each in later):
            advice = "it then went along, so the text after that is its own"
        elif number == 0:
            advice = "it was not trying to write this format, so ask for the format in the prompt"
        elif step.favourite.is_end:
            advice = "the constraint demands more, so ask for that in the prompt, or require less"
        elif step.taken.is_end:
            advice = "it had more to say, so allow more, or ask for less in the prompt"
        else:
            advice = "loosen the constraint there, or say in the prompt what it allows"
        return (
            f"The constraint overruled the model at step {number + 1}, where it wanted {wanted} "
            f"and the mask kept {_percent(step.kept)} of its probability: {advice}"
        )


def explain(
    model: Any,
    tokenizer: Any,
    prompt: Prompt,
    constraint: object,
    *,
    budget: bool = False,
    draft: bool | guided.DraftMemory = True,
    describe: bool | None = None,
    raw: bool = False,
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
    job, requests = prepare(
        model, tokenizer, prompt, constraint, budget, draft, describe, generate_kwargs, raw=raw
    )
    if requests[0].sequel is not None:
        raise GuidedError(
            "this model reasons in two passes, and explain follows one: leave out Reasoning"
        )
    run = run_model(job, requests)
    reading = read_output(run, run.outputs[0])
    reader, steps = requests[0].reader, tuple(_replay(run))
    is_complete = reading.has_ended or reader.is_over(reading.text)
    pressed_at = next((n for n, step in enumerate(steps) if step.is_pressed), None)
    is_repeating = bool(reading.loop) and not is_complete
    if pressed_at is not None:
        is_repeating = loops_before(pressed_at, run, run.outputs[0])
    text = reader.own_text(reading.text)
    return Explanation(text, steps, run.limit.tokens, is_complete, is_repeating)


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
        return repr(name_of(token, vocabulary) or f"<id {token}>")[1:-1]
    try:
        return repr(data.decode())
    except UnicodeDecodeError:  # A part of a character
        return repr(data)


def _percent(share: float) -> str:
    return "<0.1%" if share < 0.001 else f"{share:.1%}"


def _align(rows: list[tuple[str, ...]], sides: str) -> list[str]:
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            f"{cell:{side}{width + len(cell) - _width(cell)}}"
            for cell, side, width in zip(row, sides, widths, strict=True)
        ).rstrip()
        for row in rows
    ]


def _width(text: str) -> int:
    """Columns in a terminal, where a CJK character or an emoji takes two."""
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)
