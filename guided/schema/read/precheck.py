"""Works out the costly parts of a schema at once, so that a limit is met before generation starts.

The error can then name its keyword. Most of a schema is never visited, so the rest stays lazy.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from guided.errors import ConstraintError, LimitError
from guided.schema.algebra.conditions import graph_of
from guided.schema.algebra.emptiness import has_value
from guided.schema.algebra.ir import AllOf, Arrays, Combination, Objects, Schema, Shape
from guided.schema.algebra.normal_form import Expansion
from guided.schema.algebra.object_plan import MAX_KEY_CLASSES, plan_of
from guided.schema.pointers import Place, TooCostly, error_at, too_costly
from guided.schema.read.keywords import KeyOptions
from guided.schema.read.reader import DocumentReader

# How much work may go into values within combinations, which a text may never reach.
_MAX_STEPS_AHEAD = 20_000
_FEW_SHAPES = 16
_FEW_ITEMS = 1_000
# Each keyword that lenient mode drops for its cost takes one more attempt at the whole schema.
MAX_DROPPED = 8

Watched = tuple[Schema, Place, str]


def read_within_limits(
    document: object, documents: Mapping[str, object] | None, options: KeyOptions, lenient: bool
) -> tuple[Schema, DocumentReader]:
    dropped: dict[tuple[str, str], str] = {}
    while True:
        reader = DocumentReader(document, documents, options, lenient, dropped)
        root = reader.read_document()
        try:
            _meet_limits(reader)
        except TooCostly as error:
            culprit = error.pointer, error.keyword
            if not lenient or culprit in dropped or len(dropped) == MAX_DROPPED:
                raise
            dropped[culprit] = error.problem
        else:
            return root, reader


def _meet_limits(reader: DocumentReader) -> None:
    expansion = Expansion()
    place: Place = None
    keyword = ""
    try:
        for shape, place, keyword in reader.intricate_shapes:  # noqa: B007
            _check_shape(shape)
        combinations = _without_parts_of_diagrams(reader.combinations, expansion)
        for schema, place, keyword in combinations:  # noqa: B007
            expansion.shapes(schema)
        expansion.steps = 0
        seen: set[Schema] = set()
        for schema, place, keyword in reversed(combinations):  # noqa: B007
            _look_within(schema, expansion, seen)
    except LimitError as error:
        raise too_costly(place, keyword, str(error)) from None
    except ConstraintError as error:
        raise error_at(place, f"{keyword!r}: {error}", ConstraintError) from None


def _without_parts_of_diagrams(combinations: list[Watched], expansion: Expansion) -> list[Watched]:
    """A diagram is made from its conditions as they were read, so they need not be expanded."""
    within: set[Schema] = set()
    kept: list[Watched] = []
    for watched in reversed(combinations):
        schema = watched[0]
        parts = schema.parts if isinstance(schema, AllOf) else (schema,)
        combined = [part for part in parts if isinstance(part, Combination)] if within else ()
        if combined and within.issuperset(combined):
            continue
        kept.append(watched)
        if sources := expansion.diagram_parts(parts):
            with suppress(LimitError, ConstraintError):  # met again in its turn, and blamed then
                if any(isinstance(s, Objects) and s.conditions for s in expansion.shapes(schema)):
                    within.update(graph_of(*sources))
    return kept[::-1]


def _look_within(schema: Schema, expansion: Expansion, seen: set[Schema]) -> None:
    """A combination of containers combines their members too, and those may multiply."""
    pending = [schema]
    for current in pending:
        if expansion.steps > _MAX_STEPS_AHEAD:
            return
        for shape in expansion.shapes(current):
            if isinstance(shape, (Arrays, Objects)) and expansion.steps <= _MAX_STEPS_AHEAD:
                _check_shape(shape)
                members = _members(shape)
                expansion.spend(1 + len(members) // 4)
                costly = [each for each in members if each not in seen and _is_costly(each)]
                seen.update(costly)
                pending += costly


def _members(shape: Arrays | Objects) -> tuple[Schema, ...]:
    return (*(shape.prefix if isinstance(shape, Arrays) else shape.properties.values()), shape.rest)


def _is_costly(schema: Schema) -> bool:
    return isinstance(schema, AllOf) and (
        len(schema.parts) > 2 or any(len(part.shapes or ()) > _FEW_SHAPES for part in schema.parts)
    )


def _check_shape(shape: Shape) -> None:
    if isinstance(shape, Objects):
        if 2 ** (len(shape.rules) + len(shape.exists_keys)) > MAX_KEY_CLASSES:
            plan_of(shape)
    elif isinstance(shape, Arrays) and shape.contains:
        needed = shape.least + sum(condition.least for condition in shape.contains)
        if len(shape.contains) > 2 or needed > _FEW_ITEMS:
            has_value(shape)
