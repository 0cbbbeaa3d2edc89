"""Closes objects: one that declares `properties` takes only the keys that the schema names for it.

`{"properties": {"a": {}}}` then takes `{"a": 1}`, but not `{"b": 1}`.

It works on a schema's finished shapes, where every `not`, `oneOf` and `if` has had its say, and
only takes values away. So it cannot let an invalid document through.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from guided.regex import terms
from guided.regex.derivatives import matches
from guided.schema.algebra.branch_order import with_early_tags
from guided.schema.algebra.conditions import can_be_planned
from guided.schema.algebra.emptiness import has_value, needed_parts
from guided.schema.algebra.ir import NEVER, NO_NAMES, Arrays, Objects, Schema, Shape
from guided.schema.algebra.normal_form import shapes_of
from guided.schema.algebra.operations import intersect

# Options of an `anyOf` that can hold at once: enough for every subset of five.
MAX_JOINT_SHAPES = 26
_MAX_JOINT_TRIES = 500
# How deep to look for a value that ends without the help of an undeclared key.
_MAX_DEPTH = 8


def written_shapes(schema: Schema) -> tuple[Shape, ...]:
    """The shapes in which values are written. Each has a value, and the first does not recurse."""
    if schema.written is None:
        shapes = [shape for shape in shapes_of(schema) if has_value(shape)]
        if len(shapes) > 1:
            shapes.sort(key=lambda shape: shape is not schema.witness)
        schema.written = with_early_tags(_closed_shapes(shapes, schema))
    return schema.written


def _closed_shapes(shapes: list[Shape], schema: Schema) -> tuple[Shape, ...]:
    objects = [shape for shape in shapes if isinstance(shape, Objects)]
    if not any(shape.names.closes for shape in objects):
        return tuple(shapes)
    search = _Search()
    closed = {shape: search.closed(shape) for shape in objects}
    strays = [shape for shape in objects if _needs_stray_key(shape, closed[shape])]
    if strays and (
        safe := next((s for s in objects if s not in strays and search.ends(closed[s])), None)
    ):
        shapes = list(dict.fromkeys([safe, *[each for each in shapes if each not in strays]]))
    found = [
        closed.get(shape) or shape if isinstance(shape, Objects) else shape for shape in shapes
    ]
    options = [s for s in objects if s not in strays and s.names.closes and not s.names.is_class]
    if len(options) > 1:
        found += filter(None, map(search.closed, _joint_shapes(options, schema)))
    return tuple(found)


def _needs_stray_key(shape: Objects, closed: Objects | None) -> bool:
    """Whether it differs from a negated schema only by a key that nothing else names.

    To fail `{"properties": {"b": {"type": "string"}}}`, an object may add `"b": 1`. No model means
    that, so such a shape is kept only where there is no other.
    """
    names = shape.names
    if closed is None:
        return bool(shape.exists_keys or shape.conditions)
    return names.closes and not all(map(names.has, shape.required))


def _closed(shape: Objects) -> Objects:
    names = shape.names
    if not names.closes:
        return shape
    properties = shape.properties
    if not (properties.keys() == names.keys.keys() >= shape.required.keys()):
        keys = [key for key in properties if any(matches(term, key) for term in names.patterns)]
        properties = {key: shape.value(key) for key in [*names.keys, *keys, *shape.required]}
    if shape.conditions:
        # A key that only some branches name may come only where one of those holds.
        (conditions,) = shape.conditions
        properties = properties | {key: shape.value(key) for key in conditions.keys}
        unnamed = frozenset([key for key in conditions.keys if not names.has(key)])
        conditions = replace(conditions, unnamed=unnamed.difference(shape.required))
        shape = replace(shape, conditions=(conditions,))
    if not names.patterns:
        return replace(
            shape, rest=NEVER, properties=properties, rules=(), names=NO_NAMES, plan=None
        )
    rules = (*shape.rules, (terms.negation(terms.either(*names.patterns)), NEVER))
    return replace(shape, properties=properties, rules=rules, names=NO_NAMES, plan=None)


class _Search:
    """Looks for values that stay finite once objects are closed.

    With `minProperties: 1` and one key that holds the same schema again, only an undeclared key
    ends the nesting. Such an object has to stay open.
    """

    def __init__(self) -> None:
        self._known: dict[tuple[Schema, int], bool] = {}

    def closed(self, shape: Objects) -> Objects | None:
        """None if it has to stay open."""
        closed = _closed(shape)
        has_strays = any(each.has_strays for each in shape.conditions)
        needs_more = shape.exists_keys or shape.least > len(shape.required) or has_strays
        return None if needs_more and closed is not shape and not self.ends(closed) else closed

    def ends(self, shape: Shape | None, depth: int = _MAX_DEPTH) -> bool:
        def has_end(schema: Schema) -> bool:
            if (schema, depth) not in self._known:
                self._known[schema, depth] = any(
                    self.ends(_closed(each) if isinstance(each, Objects) else each, depth - 1)
                    for each in shapes_of(schema)
                    if not (isinstance(each, Objects) and _needs_stray_key(each, each))
                )
            return self._known[schema, depth]

        if shape is None or (depth == 0 and isinstance(shape, (Arrays, Objects))):
            return False
        return all(has_end(part) for _, part in needed_parts(shape)) and has_value(shape, has_end)


def _joint_shapes(options: list[Objects], schema: Schema) -> list[Objects]:
    """The objects that are in several options at once, and so may have the keys of them all."""
    joint: list[Objects] = []
    pairs = _pairs(options, joint)
    for first, second in islice(pairs, _MAX_JOINT_TRIES):
        both = intersect(first, second)
        assert isinstance(both, Objects)
        if can_be_planned(both) and has_value(both):
            # A lone required key has no others of its option to keep an order with.
            for one, other in ((first, second), (second, first)):
                if len(own := one.required.keys() - other.required.keys()) == 1:
                    both.required[own.pop()] = False
            joint.append(replace(both, plan=None))
    if len(joint) > MAX_JOINT_SHAPES and schema.origin is not None:
        notes, place = schema.origin
        loss = "an object may have the keys of several options, but not of every choice of them"
        notes.add(place, "anyOf", f"narrowed: {loss}")
    return joint


def _pairs(options: list[Objects], joint: list[Objects]) -> Iterator[tuple[Objects, Objects]]:
    """Each option with the earlier ones and their joint shapes. Past the limit, with the latest."""
    for number, second in enumerate(options):
        firsts = [*options[:number], *joint] if len(joint) < MAX_JOINT_SHAPES else joint[-1:]
        for first in firsts:
            if first.names.adds_to(second.names) and second.names.adds_to(first.names):
                yield first, second
