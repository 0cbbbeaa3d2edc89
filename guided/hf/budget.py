"""Tells the caller which outputs a token budget had a hand in."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from guided import Matcher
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


def find_first_press(matcher: Matcher, token_ids: Iterable[int]) -> int | None:
    """How many of the tokens come before the first mask that the matcher's budget changes."""
    for token in token_ids:
        if matcher.is_pressed:
            return matcher.token_count
        if not matcher.advance(token) or matcher.is_finished:
            break
    return None


def make_warning(
    pressed_at: Mapping[int, int], limit: TokenLimit, outputs: list[Any]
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
    warning.pressed_at = dict(pressed_at)
    warning.outputs = outputs
    return warning
