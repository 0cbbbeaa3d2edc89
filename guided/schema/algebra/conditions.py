"""Conditions on an object that are kept as a diagram, and which schemas can be kept so."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from guided.fsm.language import UNBOUNDED
from guided.schema.algebra.cells import Cells
from guided.schema.algebra.diagrams import (
    Node,
)
from guided.schema.algebra.ir import (
    ALL_OBJECTS,
    ALL_SHAPES,
    ANYTHING,
    NEVER,
    AllOf,
    AnyOf,
    Between,
    Combination,
    KeyNames,
    Not,
    Objects,
    OneOf,
    Schema,
    all_of,
    any_of,
    negation,
)


@dataclass(eq=False, frozen=True, slots=True)
class Conditions:
    """The objects that fit all of `sources`, among those of the shape that has this."""

    sources: tuple[Schema, ...]
    root: Node
    levels: list[str]  # the key of each
    keys: dict[str, Cells]  # those that some node asks about
    is_loose: bool  # the order in which branches declare keys does not count
    has_strays: bool  # a path may need a key that it does not name
    unnamed: frozenset[str] = frozenset()  # once closed: these need an arc that names them


def is_uncounted(shape: Objects) -> bool:
    return shape.least == 0 and shape.most == UNBOUNDED and not shape.exists_keys


def can_be_planned(shape: Objects) -> bool:
    """A plan follows one diagram, or else finds a host for each `ExistsKey`."""
    return not shape.conditions or (len(shape.conditions) == 1 and not shape.exists_keys)


def objects_of(leaf: Schema) -> list[Objects]:
    return [shape for shape in leaf.shapes or () if isinstance(shape, Objects)]


def keys_of(shape: Objects) -> list[str]:
    return [*shape.properties, *shape.required, *shape.names.keys]


def graph_of(*schemas: Schema) -> list[Schema]:
    """The schemas and all that they combine, each once and in the document's order."""
    found: dict[Schema, None] = {}
    pending = list(reversed(schemas))
    while pending:
        if (schema := pending.pop()) not in found:
            found[schema] = None
            if isinstance(schema, Combination) and not isinstance(schema, KeyNames):
                pending += reversed(schema.parts)
    return list(found)


def stated_objects(graph: Iterable[Schema]) -> list[Objects]:
    return [shape for each in graph if type(each) is Schema for shape in objects_of(each)]


def shun_diagram(*schemas: Schema) -> None:
    """Have these multiplied out however many they are, as long as that stays within the limits."""
    for each in graph_of(*schemas):
        if isinstance(each, Combination) and not each.is_shared:
            each.shuns_diagram = True


def fits_diagram(schema: Schema) -> bool:
    """Whether it counts no keys, and never fails for a key that it does not name."""
    graph = graph_of(schema)
    for each in graph:
        if type(each) is Schema:
            objects = objects_of(each)
            if len(objects) > 1 or any(s.names.is_class or not is_uncounted(s) for s in objects):
                return False
        elif isinstance(each, KeyNames) or not isinstance(each, Combination):
            return False
    negated = graph_of(*[each for each in graph if isinstance(each, (Not, OneOf))])
    return all(map(leaves_others_alone, stated_objects(negated)))


def leaves_others_alone(shape: Objects) -> bool:
    return shape.rest is ANYTHING and not (shape.rules or shape.names.patterns)


def declare_keys(conditions: Sequence[Schema]) -> bool:
    return any(shape.names.has_properties for shape in stated_objects(graph_of(*conditions)))


def keeps_whole_order(condition: Schema) -> bool:
    """Whether it puts optional keys in order too, which a diagram does not."""
    return any(each.orders_optional and each.order for each in stated_objects(graph_of(condition)))


def count_groups(conditions: Sequence[Schema]) -> int:
    """How many groups they fall into, if those that share a key are in the same one."""
    groups: list[set[str]] = []
    for condition in conditions:
        shapes = stated_objects(graph_of(condition))
        if not all(map(leaves_others_alone, shapes)):
            return 1
        keys = {key for shape in shapes for key in keys_of(shape)}
        apart = [group for group in groups if group.isdisjoint(keys)]
        groups = [*apart, keys.union(*[group for group in groups if not group.isdisjoint(keys)])]
    return len(groups)


def without_objects(schema: Schema, known: dict[Schema, Schema]) -> Schema:
    """A schema that agrees with this one on all other values. Mostly it is all of them, or none."""
    if schema not in known:
        if isinstance(schema, Combination):
            parts = [without_objects(part, known) for part in schema.parts]
            known[schema] = _recombined(schema, parts)
        else:
            shapes = tuple([each for each in schema.shapes or () if not isinstance(each, Objects)])
            is_all = {*shapes, ALL_OBJECTS} == set(ALL_SHAPES)
            known[schema] = ANYTHING if is_all else Schema(shapes) if shapes else NEVER
    return known[schema]


def _recombined(schema: Combination, parts: list[Schema]) -> Schema:
    if isinstance(schema, Not):
        return negation(parts[0])
    if isinstance(schema, AllOf):
        return all_of(*parts)
    if isinstance(schema, Between):
        return parts[0] if parts[0] is parts[1] else Between(tuple(parts))
    options = [part for part in parts if part is not NEVER]
    if isinstance(schema, AnyOf) or len(options) < 2:
        return any_of(options)
    one_of = OneOf(tuple(options))
    one_of.origin = schema.origin
    return NEVER if options.count(ANYTHING) > 1 else one_of
