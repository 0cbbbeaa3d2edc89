"""Schemas as a graph of sets and operations on them, and the *shapes* that they expand to.

A shape is a set of JSON values of one kind. `{"type": ["string", "null"], "maxLength": 3}` has two:
`Strings(most=3)` and the constant null. A shape's items and properties are schemas again, left
unexpanded. So only what the text reaches is worked out, and a recursive schema stays finite.

Negation is pushed down this graph and never taken of a computed result. So wherever a result has
to be narrowed, it stands in a positive place, and narrowing it cannot let invalid output through.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

from guided.fsm.language import UNBOUNDED
from guided.regex import terms
from guided.regex.derivatives import matches
from guided.regex.kinds import ANY_CHAR, ANY_TEXT, Term
from guided.schema.numerals.sets import Numbers
from guided.schema.pointers import Notes, Place
from guided.util.memo import TERMS, CacheAccount

_SHARED = CacheAccount(TERMS)  # for what is worked out from schemas that every document shares


class Schema:
    """A set of JSON values: the union of its `shapes`. `normal_form.py` finds a combination's."""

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
        self.origin: tuple[Notes, Place] | None = None  # for notes and errors about it
        self.negation: Schema | None = None
        self.intersections: dict[tuple[Schema, ...], Schema] | None = None
        self.inhabited: bool | None = None  # kept here by `emptiness.py`
        self.witness: Shape | None = None  # likewise: a shape with a value that does not recurse
        self.written: tuple[Shape, ...] | None = None  # kept here by `closing.py`
        # For `json/`, which reads them at most new steps. Weak tables cost a first text 2% more.
        self.openings: Any = None
        self.size: float | None = None


class Derived(Schema):
    """Its shapes are made from those of another schema, once they are needed."""

    __slots__ = ("find",)

    def __init__(self, find: Callable[[], Iterable[Shape]]) -> None:
        super().__init__()
        self.find = find


class Combination(Schema):
    __slots__ = ("parts", "shuns_diagram")

    def __init__(self, parts: tuple[Schema, ...]) -> None:
        super().__init__()
        self.parts = parts
        self.shuns_diagram = False  # kept here by `conditions.py`


class AllOf(Combination):
    __slots__ = ()


class AnyOf(Combination):
    __slots__ = ()


class Conditional(AnyOf):
    """The two sides of an `if` or a dependency, which exclude each other."""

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
ANYTHING = Schema()  # its shapes refer back to it, and come below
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
    return _SHARED.store(owner.intersections, parts, common, 1500)


# null, true and false are kept as their text, since Python takes True for 1.
Scalar: TypeAlias = str | Decimal | bytes


@dataclass(eq=False, slots=True)
class Constants:
    values: Collection[Scalar]
    listing: Any = None  # kept here by `listings.py`


@dataclass(frozen=True, slots=True)
class Strings:
    term: Term = ANY_TEXT
    least: int = 0
    most: int = UNBOUNDED

    def as_term(self) -> Term:
        if self.least == 0 and self.most == UNBOUNDED:
            return self.term
        return terms.both(self.term, terms.repeat(ANY_CHAR, self.least, self.most))


class Contains(NamedTuple):
    """Of the items from number `start` on, `least` to `most` are in `schema`."""

    schema: Schema
    start: int
    least: int
    most: int


@dataclass(eq=False, slots=True)
class Arrays:
    rest: Schema = ANYTHING
    prefix: tuple[Schema, ...] = ()
    least: int = 0
    most: int = UNBOUNDED
    contains: tuple[Contains, ...] = ()
    unique: tuple[Place, ...] = ()  # where the items are asked to differ, if anywhere
    plan: object = None  # kept here by `array_plan.py`

    def item(self, number: int) -> Schema:
        return self.prefix[number] if number < len(self.prefix) else self.rest


class ExistsKey(NamedTuple):
    """Some key that matches `term`, and is not `exempt`, has a value in `schema`."""

    term: Term
    exempt: frozenset[str]
    schema: Schema

    def accepts(self, key: str) -> bool:
        return key not in self.exempt and matches(self.term, key)


class Names(NamedTuple):
    """What the schemas that an object satisfies say of its keys, for `closing.py`.

    Those that it fails say nothing, so a complement has none.
    """

    keys: Mapping[str, object] = MappingProxyType({})
    patterns: tuple[Term, ...] = ()
    has_properties: bool = False
    speaks_of_others: bool = False  # as `additionalProperties` does
    is_class: bool = False  # its reader picks one member of a union, and drops the others' keys

    @property
    def closes(self) -> bool:
        return self.has_properties and not self.speaks_of_others

    def has(self, key: str) -> bool:
        return key in self.keys or any(matches(term, key) for term in self.patterns)

    def joined(self, other: Names) -> Names:
        if self is NO_NAMES or other is NO_NAMES:
            return other if self is NO_NAMES else self
        return Names(
            {**self.keys, **other.keys},
            tuple(dict.fromkeys(self.patterns + other.patterns)),
            self.has_properties or other.has_properties,
            self.speaks_of_others or other.speaks_of_others,
            self.is_class or other.is_class,
        )

    def adds_to(self, other: Names) -> bool:
        """Whether an object with the `other` names would take more keys with these too."""
        return not other.speaks_of_others and (
            self.speaks_of_others
            or not self.keys.keys() <= other.keys.keys()
            or not set(self.patterns) <= set(other.patterns)
        )


NO_NAMES = Names()
ANY_NAMES = Names(speaks_of_others=True)


@dataclass(eq=False, slots=True)
class Objects:
    """`rest`, and each of the `rules` whose term matches, hold for keys not in `properties`."""

    rest: Schema = ANYTHING
    properties: dict[str, Schema] = field(default_factory=dict)
    rules: tuple[tuple[Term, Schema], ...] = ()
    required: dict[str, bool] = field(default_factory=dict)  # whether each has a place in the order
    order: Collection[str] = ()  # the declared keys, unless any order will do
    orders_optional: bool = False  # or else only the required ones keep that order
    rival_orders: tuple[tuple[str, ...], ...] = ()  # keys that these reverse may come either way
    least: int = 0
    most: int = UNBOUNDED
    exists_keys: tuple[ExistsKey, ...] = ()
    conditions: tuple[Any, ...] = ()  # the `Conditions` of `conditions.py`
    names: Names = NO_NAMES
    plan: Any = None  # kept here by `object_plan.py`

    def value(self, key: str) -> Schema:
        schema = self.properties.get(key)
        if schema is not None or not self.rules:
            return schema or self.rest
        return all_of(self.rest, *[each for term, each in self.rules if matches(term, key)])


Shape: TypeAlias = Constants | Strings | Numbers | Arrays | Objects

NULL = Constants((b"null",))
BOOLEANS = Constants((b"true", b"false"))
ALL_STRINGS = Strings()
ALL_NUMBERS = Numbers()
ALL_ARRAYS = Arrays()
ALL_OBJECTS = Objects()
ALL_SHAPES: tuple[Shape, ...] = (NULL, BOOLEANS, ALL_STRINGS, ALL_NUMBERS, ALL_ARRAYS, ALL_OBJECTS)
ANYTHING.shapes = ALL_SHAPES

# The schemas that only name a type recur in every document, and so does all worked out for them.
BY_TYPE = {
    "null": Schema((NULL,)),
    "boolean": Schema((BOOLEANS,)),
    "string": Schema((ALL_STRINGS,)),
    "number": Schema((ALL_NUMBERS,)),
    "integer": Schema((Numbers(integral=True),)),
    "array": Schema((ALL_ARRAYS,)),
    "object": Schema((ALL_OBJECTS,)),
}
for _schema in BY_TYPE.values():
    _schema.is_shared = True


def other_kinds(shape: Strings | Numbers | Arrays | Objects) -> tuple[Shape, ...]:
    return tuple([other for other in ALL_SHAPES if type(other) is not type(shape)])


def keyword_schema(shape: Strings | Numbers | Arrays | Objects) -> Schema:
    """A keyword constrains values of its own kind, and lets all others pass."""
    return Schema((*other_kinds(shape), shape))


def admits(shape: Shape, value: Scalar) -> bool:
    if isinstance(shape, Constants):
        return value in shape.values
    if isinstance(shape, Strings) and isinstance(value, str):
        return shape.least <= len(value) <= shape.most and matches(shape.term, value)
    return isinstance(shape, Numbers) and isinstance(value, Decimal) and shape.admits(value)
