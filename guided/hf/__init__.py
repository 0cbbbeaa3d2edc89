"""Constrained generation with Hugging Face transformers."""

# ruff: noqa: E402
from guided.packages import require

require("guided.hf", "transformers", "torch", "transformers")

from guided.errors import BudgetWarning, IncompleteOutputError, InvalidOutputError
from guided.hf.continuous import constrain, generate_batch
from guided.hf.jobs import classify, explain, generate, stream
from guided.hf.processor import LogitsProcessor
from guided.jobs.explanation import Explanation, Step, TokenChoice

__all__ = [
    "BudgetWarning",
    "Explanation",
    "IncompleteOutputError",
    "InvalidOutputError",
    "LogitsProcessor",
    "Step",
    "TokenChoice",
    "classify",
    "constrain",
    "explain",
    "generate",
    "generate_batch",
    "stream",
]
