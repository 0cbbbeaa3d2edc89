"""Finds the narrowing that depends on all that applies to a container, and not on one keyword.

It visits the whole schema, so it runs only when the notes are asked for.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from guided.errors import GuidedError
from guided.fsm.language import UNBOUNDED
from guided.schema.algebra.array_plan import has_enough_values, identifying_key
from guided.schema.algebra.emptiness import is_inhabited
from guided.schema.algebra.ir import (
    AllOf,
    Arrays,
    Combination,
    Not,
    Objects,
    OneOf,
    Schema,
    Shape,
    all_of,
    negation,
)
from guided.schema.algebra.normal_form import Expansion, shapes_of
from guided.schema.algebra.object_plan import plan_of
from guided.schema.pointers import Notes, Place

MAX_STEPS = 300_000


def note_narrowing(root: Schema, notes: Notes) -> None:
    for shape in _negated_shapes(root):
        for place in shape.unique if isinstance(shape, Arrays) else ():
            loss = "where it must fail, a repeated item is not the reason"
            notes.add(place, "uniqueItems", f"narrowed: {loss}")
    expansion = Expansion()
    seen: set[Schema | Shape] = {root}
    pending: list[tuple[Schema, Place]] = [(root, None)]
    for schema, outer in pending:
        place = _place_of(schema, outer)
        if expansion.steps > MAX_STEPS:
            message = "may be narrowed here or further in: there are too many combinations to check"
            notes.add(place, "schema", message)
            return
        try:
            # Expanding is itself what notes that only some ways to differ are kept.
            for shape in expansion.shapes(schema):
                if isinstance(shape, (Arrays, Objects)) and shape not in seen:
                    seen.add(shape)
                    _note_losses(shape, place, notes)
                    parts = [each for each in dict.fromkeys(_values(shape)) if each not in seen]
                    seen.update(parts)
                    pending += [(part, place) for part in parts]
        except GuidedError as error:
            notes.add(place, "schema", f"generation fails if it gets here: {error}")


def _place_of(schema: Schema, outer: Place) -> Place:
    """What combining has made has no place of its own."""
    for each in (schema, *(schema.parts if isinstance(schema, AllOf) else ())):
        if each.origin is not None:
            return each.origin[1]
    return outer


def _note_losses(shape: Arrays | Objects, place: Place, notes: Notes) -> None:
    if isinstance(shape, Arrays):
        for loss in _unique_losses(shape) if shape.unique else ():
            for asker in shape.unique:
                notes.add(asker, "uniqueItems", f"narrowed: {loss}")
    elif (shape.rules or shape.exists_keys) and (most := plan_of(shape).most) < shape.most:
        loss = f"an object has at most {most:,} members, so that its keys cannot run out"
        notes.add(place, "patternProperties or propertyNames", f"narrowed: {loss}")


def _unique_losses(shape: Arrays) -> Iterator[str]:
    if shape.most < 2 or shape.least > shape.most:
        return
    items = [each for item in (*shape.prefix, shape.rest) for each in shapes_of(item)]
    if any(isinstance(each, Arrays) for each in items):
        yield "at most one item is an array"
    if (key := identifying_key(shape)) is not None:
        yield f"objects must differ in the value of one key, here {key!r}"
    elif any(isinstance(each, Objects) for each in items):
        yield "at most one item is an object"
    if any(condition.least for condition in shape.contains) and any(
        isinstance(each, (Arrays, Objects)) for each in items
    ):
        yield "until 'contains' is met, an array or object that does not meet it may be left out"
    if shape.contains or shape.prefix or shape.least > 1:
        # Scalars of one kind are counted exactly, unless their shapes may overlap.
        is_exact = len(items) < 2 and not shape.contains and not shape.prefix
        if not is_exact and not has_enough_values(shape, is_inhabited):
            yield "an array is left out, since its required items could run out of values"


def _values(shape: Arrays | Objects) -> Iterator[Schema]:
    """The schemas under which the items or members are written."""
    if isinstance(shape, Arrays):
        for item in (*shape.prefix, shape.rest):
            yield item
            for condition in shape.contains:
                yield all_of(item, condition.schema)
                if condition.most < UNBOUNDED or shape.unique:
                    yield all_of(item, negation(condition.schema))
        return
    others = [key_class.schema for key_class in plan_of(shape).key_classes] if shape.rules else []
    values = [*shape.properties.values(), shape.rest, *others]
    values += [all_of(shape.rest, schema) for _, schema in shape.rules]
    yield from values
    if shape.conditions and (paths := plan_of(shape).paths) is not None:
        yield from paths.values()
    yield from (all_of(value, exists.schema) for exists in shape.exists_keys for value in values)


def _negated_shapes(root: Schema) -> Iterable[Shape]:
    """The shapes that some value may have to fail."""
    found: dict[Shape, None] = {}
    seen = {(root, False)}
    pending = list(seen)
    for schema, is_negated in pending:
        below: list[tuple[Schema, bool]] = []
        if isinstance(schema, Combination):
            is_negated |= isinstance(schema, (Not, OneOf))
            below += [(part, is_negated) for part in schema.parts]
        else:
            for shape in shapes_of(schema):
                if is_negated:
                    found[shape] = None
                below += [(part, is_negated or counted) for part, counted in _parts(shape)]
        pending += [each for each in dict.fromkeys(below) if each not in seen]
        seen.update(below)
    return found


def _parts(shape: Shape) -> Iterable[tuple[Schema, bool]]:
    """Each with whether it is counted, which may test items for failing it too."""
    if isinstance(shape, Arrays):
        yield from ((part, False) for part in (*shape.prefix, shape.rest))
        yield from ((condition.schema, True) for condition in shape.contains)
    elif isinstance(shape, Objects):
        rules = [schema for _, schema in shape.rules]
        yield from ((part, False) for part in (*shape.properties.values(), *rules, shape.rest))
