"""Words a failed generation in terms of the command's flags."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from guided.errors import (
    BudgetError,
    GenerationError,
    GuidedError,
    IncompleteOutputError,
    first_line,
)
from guided.jobs.settings import Settings


def remedy(context_is_full: bool, is_repeating: bool = False) -> str:
    """For an output that has run into its limit."""
    if is_repeating:
        return (
            "it is repeating itself, so bound the string or list that it repeats in, "
            "or try --repetition-penalty or --temperature"
        )
    if context_is_full:
        return (
            "the model's context is full, so shorten the prompt, or for a GGUF file raise --context"
        )
    return "raise --max-tokens"


def cut_off(tokens: int, max_tokens: int, is_repeating: bool) -> str:
    other_way = "" if is_repeating else ", or tighten the constraint"
    return f"cut off after {tokens} tokens: {remedy(tokens < max_tokens, is_repeating)}{other_way}"


def worded(error: GuidedError, settings: Settings) -> GuidedError:
    if (most := settings.max_tokens) is None:  # The job has set the limit.
        return GenerationError(str(error).replace("max_tokens", "--max-tokens"))
    if isinstance(error, IncompleteOutputError) and error.token_limit is not None:
        return GenerationError(
            f"the output was {cut_off(error.token_limit, most, error.is_repeating)}"
        )
    if not isinstance(error, BudgetError):
        return error
    if error.needed is None:
        return GuidedError(f"{error}: leave out --budget")
    needed = f"the shortest output needs {error.needed:,} tokens, with end-of-sequence"
    return GuidedError(f"{needed}: {remedy(context_is_full=error.needed <= most)}")


@contextmanager
def blaming_the_model() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:  # Out of memory, or scores that overflowed
        raise GenerationError(f"the model failed: {first_line(error)}") from error
