"""Every error that guided raises on purpose."""

from __future__ import annotations


class GuidedError(Exception):
    """The root of every error that guided raises."""


class ConstraintError(GuidedError):
    """A constraint is malformed, cannot be enforced, or matches nothing."""


class LimitError(GuidedError):
    """A constraint needs more work than one request may take."""


class VocabularyError(GuidedError):
    """A tokenizer cannot be read, or does not fit the constraint or the model."""


class GenerationError(GuidedError):
    """Generation ended without a valid output."""
