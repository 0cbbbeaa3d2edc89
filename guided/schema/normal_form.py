"""Schemas in normal form: unions of shapes, worked out only when they are asked for.

The parts of a shape are schemas again, left unexpanded. So an operation on schemas costs only as
much as the text that is written needs, and a recursive schema stays finite.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from decimal import Decimal

from guided.errors import LimitError
from guided.schema.shapes import Arrays, Constants, Numbers, Objects, Scalar, Shape, Strings

MAX_SHAPES = 10_000


class Schema:
    """A set of JSON values."""

    __slots__ = ("_shapes", "inhabited", "intersections", "openings", "witness")

    def __init__(self, shapes: tuple[Shape, ...] | None = None) -> None:
        self._shapes = shapes
        self.inhabited: bool | None = None  # kept here by `emptiness.py`
        self.witness: Shape | None = None  # likewise: a shape with a value that does not recurse
        self.openings: object = None  # kept here by `values.py`
        self.intersections: dict[tuple[Schema, ...], Schema] | None = None

    @property
    def shapes(self) -> tuple[Shape, ...]:
        if self._shapes is None:
            self._shapes = self._find_shapes()
        return self._shapes

    def _find_shapes(self) -> tuple[Shape, ...]:
        raise NotImplementedError


class AnyOf(Schema):
    __slots__ = ("options",)

    def __init__(self, options: tuple[Schema, ...]) -> None:
        super().__init__()
        self.options = options

    def _find_shapes(self) -> tuple[Shape, ...]:
        return _distinct(shape for option in self.options for shape in option.shapes)


class AllOf(Schema):
    __slots__ = ("parts",)

    def __init__(self, parts: tuple[Schema, ...]) -> None:
        super().__init__()
        self.parts = parts

    def _find_shapes(self) -> tuple[Shape, ...]:
        shapes = self.parts[0].shapes
        for part in self.parts[1:]:
            common = (_intersect(first, second) for first in shapes for second in part.shapes)
            shapes = _distinct(shape for shape in common if shape is not None)
        return shapes


NEVER = Schema(())
ANYTHING = Schema()
NULL = Constants((b"null",))
BOOLEANS = Constants((b"true", b"false"))
ALL_STRINGS = Strings()
ALL_NUMBERS = Numbers()
INTEGERS = Numbers(integral=True)
ALL_ARRAYS = Arrays(ANYTHING)
ALL_OBJECTS = Objects(ANYTHING)
ANYTHING._shapes = (NULL, BOOLEANS, ALL_STRINGS, ALL_NUMBERS, ALL_ARRAYS, ALL_OBJECTS)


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
    # Kept on a part from the document, so that it is freed along with the document.
    owner = next((part for part in parts if part not in SHARED), parts[0])
    if owner.intersections is None:
        owner.intersections = {}
    return owner.intersections.get(parts) or owner.intersections.setdefault(parts, AllOf(parts))


# The schemas that only name a type recur in every document, and so does all worked out for them.
BY_TYPE = {
    "null": Schema((NULL,)),
    "boolean": Schema((BOOLEANS,)),
    "string": Schema((ALL_STRINGS,)),
    "number": Schema((ALL_NUMBERS,)),
    "integer": Schema((INTEGERS,)),
    "array": Schema((ALL_ARRAYS,)),
    "object": Schema((ALL_OBJECTS,)),
}
SHARED = frozenset(BY_TYPE.values())


def _distinct(shapes: Iterable[Shape]) -> tuple[Shape, ...]:
    found: dict[Shape, None] = {}
    for shape in shapes:
        found[shape] = None
        if len(found) > MAX_SHAPES:
            raise LimitError(f"the schema's alternatives multiply to more than {MAX_SHAPES:,}")
    return tuple(found)


def _intersect(first: Shape, second: Shape) -> Shape | None:
    if isinstance(second, Constants):
        first, second = second, first
    if isinstance(first, Constants):
        values = dict.fromkeys(value for value in first.values if _admits(second, value))
        return Constants(values) if values else None
    if type(first) is not type(second):
        return None
    if first is second or second in ANYTHING.shapes:
        return first
    if first in ANYTHING.shapes:
        return second
    if isinstance(first, Strings) and isinstance(second, Strings):
        return Strings(max(first.least, second.least), min(first.most, second.most))
    if isinstance(first, Arrays) and isinstance(second, Arrays):
        length = max(len(first.prefix), len(second.prefix))
        return Arrays(
            all_of(first.rest, second.rest),
            tuple(all_of(first.item(number), second.item(number)) for number in range(length)),
            max(first.least, second.least),
            min(first.most, second.most),
        )
    if isinstance(first, Objects) and isinstance(second, Objects):
        keys = first.properties | second.properties
        return Objects(
            all_of(first.rest, second.rest),
            {key: all_of(first.value(key), second.value(key)) for key in keys},
            first.required | second.required,
        )
    return INTEGERS


def _admits(shape: Shape, value: Scalar) -> bool:
    if isinstance(shape, Constants):
        return value in shape.values
    if isinstance(shape, Strings):
        return isinstance(value, str) and shape.least <= len(value) <= shape.most
    if isinstance(shape, Numbers) and isinstance(value, Decimal):
        return not shape.integral or value == value.to_integral_value()
    return False
