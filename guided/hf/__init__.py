"""Constrained generation with Hugging Face transformers."""

from guided.hf.generation import IncompleteOutputError, generate
from guided.hf.processor import LogitsProcessor

__all__ = ["IncompleteOutputError", "LogitsProcessor", "generate"]
