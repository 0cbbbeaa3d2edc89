"""Structural tags: the JSON format in which XGrammar and vLLM describe tool calls."""

from guided.tags.constraint import StructuralTag
from guided.tags.fields import UnsupportedTagError

__all__ = ["StructuralTag", "UnsupportedTagError"]
