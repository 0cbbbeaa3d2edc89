"""The ways in which a value of some schema can begin."""

from __future__ import annotations

from typing import TypeAlias

from guided.fsm.lexeme import Lexeme
from guided.schema.closing import written_shapes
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
        for shape in written_shapes(schema):
            if isinstance(shape, (Arrays, Objects)):
                containers.append(shape)
            else:
                scalars.update(dict.fromkeys(scalar_lexemes(shape)))
        found = schema.openings = (tuple(scalars), tuple(containers))
    return found
