"""Constrained generation with Hugging Face transformers."""

from guided.errors import IncompleteOutputError, InvalidOutputError
from guided.hf.classification import classify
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
    "explain",
    "generate",
    "stream",
]
