"""Whether any value satisfies a schema. Branches that none does are never offered."""

from __future__ import annotations

from collections.abc import Callable

from guided.regex import liveness
from guided.schema.algebra import array_plan
from guided.schema.algebra.conditions import is_uncounted
from guided.schema.algebra.ir import (
    ALL_OBJECTS,
    NEVER,
    AllOf,
    Arrays,
    Constants,
    Objects,
    Schema,
    Shape,
    Strings,
)
from guided.schema.algebra.normal_form import Expansion, shapes_of
from guided.schema.algebra.object_plan import plan_of
from guided.schema.algebra.operations import intersect
from guided.schema.numerals.lexers import number_lexer
from guided.schema.numerals.ranges import count_written
from guided.schema.numerals.sets import Numbers
from guided.schema.pointers import Place


def is_inhabited(schema: Schema) -> bool:
    """A least fixed point, since a value is finite and a recursive schema need not allow one."""
    if schema.inhabited is not None:
        return schema.inhabited
    if schema.shapes and has_value(first := schema.shapes[0], _is_known_inhabited):
        schema.witness = schema.witness or first  # most have no part that is still in doubt
        schema.inhabited = True
        return True
    expansion = Expansion()
    waiting_on: dict[Schema, list[Schema]] = {schema: []}
    pending: dict[Schema, None] = {schema: None}  # a stack without repeats
    unexplored: list[Schema] = []

    def known_inhabited(part: Schema) -> bool:
        if part.inhabited is None:
            if part not in waiting_on:
                waiting_on[part] = []
                unexplored.append(part)
            waiting_on[part].append(current)
        return bool(part.inhabited)

    while pending and not schema.inhabited:
        current, _ = pending.popitem()
        expansion.spend(2)
        shapes = expansion.shapes(current)
        witness = next((each for each in shapes if has_value(each, known_inhabited)), None)
        if witness is not None:
            current.witness = current.witness or witness
            current.inhabited = True
            pending.update((each, None) for each in waiting_on[current] if not each.inhabited)
        elif unexplored:
            pending[current] = None  # beneath its parts, to be looked at once, after them all
        pending.update(dict.fromkeys(unexplored))
        unexplored.clear()
    if not schema.inhabited:
        for each in waiting_on:
            if each.inhabited is None:
                each.inhabited = False
    return bool(schema.inhabited)


def _is_known_inhabited(schema: Schema) -> bool:
    return bool(schema.inhabited)


def has_value(shape: Shape, inhabited: Callable[[Schema], bool] = is_inhabited) -> bool:
    if isinstance(shape, Constants):
        return True
    if isinstance(shape, Strings):
        return liveness.fits(shape.term, shape.least, shape.most)
    if isinstance(shape, Numbers):
        return bool(count_written(shape, 1) or number_lexer(shape))
    if shape.least > shape.most:
        return False
    # No short cut: every part that is still unknown must be heard of at once.
    if False in [part.inhabited or inhabited(part) for _, part in needed_parts(shape)]:
        return False
    if isinstance(shape, Objects):
        if is_uncounted(shape) and not shape.conditions:
            return True
        plan = plan_of(shape)
        return plan.can_finish(plan.start, inhabited)
    if shape.contains and not array_plan.can_finish(
        shape, array_plan.start(shape), inhabited, set()
    ):
        return False
    return not shape.unique or array_plan.has_enough_values(shape, inhabited)


def explain_emptiness(schema: Schema) -> tuple[str, Place]:
    """Why a schema is empty, and the innermost subschema that is known to be to blame."""
    path = "$"
    place: Place = None
    visited = set()
    while schema not in visited:
        visited.add(schema)
        place = schema.origin[1] if schema.origin else place
        shape = next(iter(shapes_of(schema)), None) or _discarded_object(schema)
        if isinstance(shape, (Strings, Arrays, Objects)) and shape.least > shape.most:
            bounds = f"at least {shape.least} and at most {shape.most}"
            return f"the size at {path} must be {bounds}", place
        empty = [each for each in needed_parts(shape) if not is_inhabited(each[1])]
        if not empty:
            return f"no value is allowed at {path}", place
        step, schema = empty[0]
        path += f"[{step!r}]"
        if schema is NEVER and isinstance(step, str):
            return f"the key at {path} is required but not allowed", place
    return f"{path} must hold a value like itself, without end", place


def _discarded_object(schema: Schema) -> Shape | None:
    """Expansion drops an object that is plainly impossible, and with it the reason."""
    if not isinstance(schema, AllOf):
        return None
    common: Shape | None = ALL_OBJECTS
    for part in schema.parts:
        objects = [shape for shape in part.shapes or () if isinstance(shape, Objects)]
        if common is None or len(objects) != 1:
            return None
        common = intersect(common, objects[0])
    return common


def needed_parts(shape: Shape | None) -> list[tuple[str | int, Schema]]:
    """The parts that every value of `shape` has."""
    if isinstance(shape, Arrays):
        count = min(shape.least, len(shape.prefix) + 1)
        return [(number, shape.item(number)) for number in range(count)]
    if isinstance(shape, Objects):
        return [(key, shape.value(key)) for key in shape.required]
    return []
