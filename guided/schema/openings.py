"""The ways in which a value of some schema can begin."""

from __future__ import annotations

from typing import TypeAlias

from guided.fsm.lexeme import Lexeme
from guided.schema.emptiness import has_value
from guided.schema.expansion import shapes_of
from guided.schema.nodes import Schema
from guided.schema.scalars import scalar_lexemes
from guided.schema.shapes import Arrays, Objects

# The lexemes of its scalars, and the shapes of its containers.
Openings: TypeAlias = tuple[tuple[Lexeme | bytes, ...], tuple[Arrays | Objects, ...]]


def openings(schema: Schema) -> Openings:
    found: Openings | None = schema.openings
    if found is None:
        scalars: dict[Lexeme | bytes, None] = {}
        containers: list[Arrays | Objects] = []
        for shape in shapes_of(schema):
            if not has_value(shape):
                continue
            if isinstance(shape, (Arrays, Objects)):
                containers.insert(0 if shape is schema.witness else len(containers), shape)
            else:
                scalars.update(dict.fromkeys(scalar_lexemes(shape)))
        found = schema.openings = (tuple(scalars), tuple(containers))
    return found
