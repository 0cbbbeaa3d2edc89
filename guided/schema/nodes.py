"""Schemas as a graph of sets and operations on them, before anything is worked out.

Negation is pushed down this graph and never taken of a computed result. So wherever a result has
to be narrowed, it stands in a positive place, and narrowing it cannot let invalid output through.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from guided.fsm.memo import AUTOMATA

if TYPE_CHECKING:
    from guided.schema.notes import Notes
    from guided.schema.place import Place
    from guided.schema.shapes import Shape


class Schema:
    """A set of JSON values: the union of its `shapes`. `expansion.py` finds a subclass's."""

    __slots__ = (
        "inhabited",
        "intersections",
        "is_partial",
        "is_shared",
        "negation",
        "openings",
        "origin",
        "shapes",
        "size",
        "witness",
        "written",
    )

    def __init__(self, shapes: tuple[Shape, ...] | None = None) -> None:
        self.shapes = shapes
        self.is_partial = False  # some shapes were left out, there being too many
        self.is_shared = False  # by every document, so that it must not keep any one alive
        self.origin: tuple[Notes, Place] | None = None  # where to say so
        self.negation: Schema | None = None
        self.intersections: dict[tuple[Schema, ...], Schema] | None = None
        self.inhabited: bool | None = None  # kept here by `emptiness.py`
        self.witness: Shape | None = None  # likewise: a shape with a value that does not recurse
        self.written: tuple[Shape, ...] | None = None  # kept here by `closing.py`
        self.openings: Any = None  # kept here by `openings.py`
        self.size: float | None = None  # kept here by `sizes.py`


class Combination(Schema):
    __slots__ = ("parts",)

    def __init__(self, parts: tuple[Schema, ...]) -> None:
        super().__init__()
        self.parts = parts


class AllOf(Combination):
    __slots__ = ()


class AnyOf(Combination):
    __slots__ = ()


class OneOf(Combination):
    __slots__ = ()


class Not(Combination):
    """Its one part is never itself a `Not`."""

    __slots__ = ()


class Between(Combination):
    """A set that is known only to hold its first part, and to lie within its second."""

    __slots__ = ()


class KeyNames(Combination):
    """Any value but an object with a key outside its one part."""

    __slots__ = ()


NEVER = Schema(())
ANYTHING = Schema()  # `shapes.py` gives it its shapes, which refer back to it
NEVER.negation, ANYTHING.negation = ANYTHING, NEVER
NEVER.is_shared = ANYTHING.is_shared = True


def negation(schema: Schema) -> Schema:
    if schema.negation is None:
        opposite = Not((schema,))
        opposite.negation = schema
        opposite.is_shared = schema.is_shared
        schema.negation = opposite
    return schema.negation


def any_of(options: Sequence[Schema]) -> Schema:
    distinct = tuple(dict.fromkeys(option for option in options if option is not NEVER))
    if ANYTHING in distinct:
        return ANYTHING
    return AnyOf(distinct) if len(distinct) > 1 else distinct[0] if distinct else NEVER


def all_of(*schemas: Schema) -> Schema:
    """Interned by its parts, of which there are finitely many, so recursion comes round."""
    found: dict[Schema, None] = {}
    for schema in schemas:
        if schema is NEVER:
            return NEVER
        if isinstance(schema, AllOf):
            found.update(dict.fromkeys(schema.parts))
        elif schema is not ANYTHING:
            found[schema] = None
    parts = tuple(found)
    if len(parts) < 2:
        return parts[0] if parts else ANYTHING
    owner = parts[0]
    for part in parts:
        if part.negation in found:
            return NEVER
        if not part.is_shared:
            owner = part
    if owner.intersections is None:
        owner.intersections = {}
    known = owner.intersections.get(parts)
    if known is not None:
        return known
    common: Schema = AllOf(parts)
    if not owner.is_shared:
        return owner.intersections.setdefault(parts, common)
    common.is_shared = True
    return AUTOMATA.store(owner.intersections, parts, common, 1500)
