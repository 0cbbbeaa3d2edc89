"""The ways in which a value of some schema can begin."""

from __future__ import annotations

from decimal import Decimal
from typing import NamedTuple

from guided.fsm.lexeme import Lexeme
from guided.schema.closing import written_shapes
from guided.schema.nodes import Schema
from guided.schema.numbers import Numbers
from guided.schema.scalars import scalar_lexemes
from guided.schema.shapes import Arrays, Constants, Objects, Strings


class Openings(NamedTuple):
    scalars: tuple[Lexeme | bytes, ...]
    containers: tuple[Arrays | Objects, ...]
    is_text: bool  # it may be a string, and cannot be a number


def openings(schema: Schema) -> Openings:
    found: Openings | None = schema.openings
    if found is None:
        scalars: dict[Lexeme | bytes, None] = {}
        containers: list[Arrays | Objects] = []
        kinds: set[type] = set()
        for shape in written_shapes(schema):
            if isinstance(shape, (Arrays, Objects)):
                containers.append(shape)
            else:
                scalars.update(dict.fromkeys(scalar_lexemes(shape)))
                kinds.update(
                    map(type, shape.values) if isinstance(shape, Constants) else [type(shape)]
                )
        is_text = not kinds.isdisjoint([str, Strings]) and kinds.isdisjoint([Decimal, Numbers])
        found = schema.openings = Openings(tuple(scalars), tuple(containers), is_text)
    return found
