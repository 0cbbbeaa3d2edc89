"""Constrained generation with Hugging Face transformers."""

from guided.hf.generation import generate
from guided.hf.outputs import IncompleteOutputError, InvalidOutputError
from guided.hf.processor import LogitsProcessor

__all__ = ["IncompleteOutputError", "InvalidOutputError", "LogitsProcessor", "generate"]
