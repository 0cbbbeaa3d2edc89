"""Constrained generation with Hugging Face transformers."""

from guided.hf.explanation import Explanation, Step, TokenChoice, explain
from guided.hf.generation import BudgetWarning, generate
from guided.hf.outputs import IncompleteOutputError, InvalidOutputError
from guided.hf.processor import LogitsProcessor

__all__ = [
    "BudgetWarning",
    "Explanation",
    "IncompleteOutputError",
    "InvalidOutputError",
    "LogitsProcessor",
    "Step",
    "TokenChoice",
    "explain",
    "generate",
]
