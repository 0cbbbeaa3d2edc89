"""The places where a schema is not enforced quite as it is written."""

from __future__ import annotations

from collections.abc import Iterable

from guided.constraint import Note
from guided.schema.array_plan import identifying_key
from guided.schema.expansion import shapes_of
from guided.schema.nodes import Combination, Not, OneOf, Schema
from guided.schema.place import Place, pointer
from guided.schema.shapes import Arrays, Objects, Shape


class Notes:
    def __init__(self) -> None:
        self._found: dict[Note, None] = {}

    def add(self, place: Place, keyword: str, message: str) -> None:
        self._found[Note(pointer(place), keyword, message)] = None

    def all(self) -> tuple[Note, ...]:
        return tuple(self._found)

    def add_unique_items(self, arrays: list[tuple[Arrays, Place]], root: Schema) -> None:
        negated = _negated_shapes(root) if arrays else set()
        for shape, place in arrays:
            items = [each for item in (*shape.prefix, shape.rest) for each in shapes_of(item)]
            losses = []
            if any(isinstance(each, Arrays) for each in items):
                losses.append("at most one item is an array")
            if (key := identifying_key(shape)) is not None:
                losses.append(f"objects must differ in the value of one key, here {key!r}")
            elif any(isinstance(each, Objects) for each in items):
                losses.append("at most one item is an object")
            if shape in negated:
                losses.append("where it must fail, a repeated item is not the reason")
            if shape.quotas or (shape.prefix and shape.least > 1):
                losses.append("an array is left out if its required items could run out of values")
            for loss in losses:
                self.add(place, "uniqueItems", f"narrowed: {loss}")


def _negated_shapes(root: Schema) -> set[Shape]:
    """The shapes that some value may have to fail."""
    found: set[Shape] = set()
    seen = {(root, False)}
    pending = list(seen)
    for schema, is_negated in pending:
        below: list[tuple[Schema, bool]] = []
        if isinstance(schema, Combination):
            is_negated |= isinstance(schema, (Not, OneOf))
            below += [(part, is_negated) for part in schema.parts]
        else:
            for shape in shapes_of(schema):
                found.update([shape] * is_negated)
                below += [(part, is_negated or counted) for part, counted in _parts(shape)]
        pending += [each for each in dict.fromkeys(below) if each not in seen]
        seen.update(below)
    return found


def _parts(shape: Shape) -> Iterable[tuple[Schema, bool]]:
    """Each with whether it is counted, which tests items for failing it too."""
    if isinstance(shape, Arrays):
        yield from ((part, False) for part in (*shape.prefix, shape.rest))
        yield from ((quota.schema, True) for quota in shape.quotas)
    elif isinstance(shape, Objects):
        rules = [schema for _, schema in shape.rules]
        yield from ((part, False) for part in (*shape.properties.values(), *rules, shape.rest))
