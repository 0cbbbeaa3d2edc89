"""Constraints made of other constraints, of free text, and of whole tokens."""

from guided.composition.combinators import Either, Repeat, Sequence
from guided.composition.text import FreeText, Marker, Until
from guided.composition.tokens import Token

__all__ = ["Either", "FreeText", "Marker", "Repeat", "Sequence", "Token", "Until"]
