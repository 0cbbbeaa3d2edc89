"""Repeats, free text and whole tokens."""

from guided.composition.repeat import Repeat
from guided.composition.text import FreeText, Marker, Until
from guided.composition.tokens import Token

__all__ = ["FreeText", "Marker", "Repeat", "Token", "Until"]
