"""What the mask did to a model at each step, and a verdict on it."""

from __future__ import annotations

import unicodedata
from dataclasses import dataclass
from typing import Literal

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

    overruled_by: Literal["constraint", "budget", "layout"] | None
    """What banned the favourite. None if it was allowed, whether or not it was taken.

    The layout is guided's own: JSON on one line, or the end after a short value.
    """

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
        if all(step.taken == step.favourite or step.overruled_by for step in self.steps):
            but = ", but for layout" * bool(self._overruled("layout"))
            return f"The model wrote this by itself: the mask never banned its favourite{but}."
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
