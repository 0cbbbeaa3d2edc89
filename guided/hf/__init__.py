"""Constrained generation with Hugging Face transformers."""

# ruff: noqa: E402
from guided.packages import require

require("guided.hf", "transformers", "torch", "transformers")

from guided.errors import IncompleteOutputError, InvalidOutputError
from guided.hf.classification import classify
from guided.hf.continuous import constrain, generate_batch
from guided.hf.explanation import Explanation, Step, TokenChoice, explain
from guided.hf.generation import BudgetWarning, generate
from guided.hf.processor import LogitsProcessor
from guided.hf.streaming import stream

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
