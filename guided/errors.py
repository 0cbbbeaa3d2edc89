"""Every error that guided raises on purpose."""

from __future__ import annotations

import reprlib


class GuidedError(Exception):
    """The root of every error that guided raises."""


class ConstraintError(GuidedError):
    """A constraint is malformed, cannot be enforced, or matches nothing."""


class LimitError(GuidedError):
    """A constraint needs more work than one request may take."""


class BudgetError(GuidedError):
    """No output fits in the token budget. `needed` would do, if any number would."""

    def __init__(self, message: str, needed: int | None = None) -> None:
        super().__init__(message)
        self.needed = needed


class VocabularyError(GuidedError):
    """A tokenizer cannot be read, or does not fit the constraint or the model."""


class GenerationError(GuidedError):
    """Generation ended without a valid output."""


def brief(value: object) -> str:
    """A caller's value, short enough for a message."""
    try:
        return reprlib.repr(value)
    except ValueError:  # Python refuses to print an integer of thousands of digits
        return "a value that large"
