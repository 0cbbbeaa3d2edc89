"""Shapes: sets of JSON values of one kind. A schema in normal form is a union of them.

The parts of a shape are schemas again, left unexpanded. So an operation on schemas costs only as
much as the text that is written needs, and a recursive schema stays finite.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

from guided.regex import terms
from guided.regex.derivatives import matches
from guided.regex.terms import ANY_CHAR, ANY_TEXT, UNBOUNDED, Term
from guided.schema.nodes import ANYTHING, Schema, all_of
from guided.schema.numbers import Numbers
from guided.schema.place import Place

# null, true and false are kept as their text, since Python takes True for 1.
Scalar: TypeAlias = str | Decimal | bytes


@dataclass(eq=False, slots=True)
class Constants:
    values: Collection[Scalar]
    groups: Any = None  # kept here by `listed_values.py`


@dataclass(frozen=True, slots=True)
class Strings:
    term: Term = ANY_TEXT
    least: int = 0
    most: int = UNBOUNDED

    def as_term(self) -> Term:
        if self.least == 0 and self.most == UNBOUNDED:
            return self.term
        return terms.both(self.term, terms.repeat(ANY_CHAR, self.least, self.most))


class Quota(NamedTuple):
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
    quotas: tuple[Quota, ...] = ()
    unique: tuple[Place, ...] = ()  # where the items are asked to differ, if anywhere
    plan: object = None  # kept here by `array_plan.py`

    def item(self, number: int) -> Schema:
        return self.prefix[number] if number < len(self.prefix) else self.rest


class Demand(NamedTuple):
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

    @property
    def closes(self) -> bool:
        return self.has_properties and not self.speaks_of_others

    def joined(self, other: Names) -> Names:
        if self is NO_NAMES or other is NO_NAMES:
            return other if self is NO_NAMES else self
        return Names(
            {**self.keys, **other.keys},
            tuple(dict.fromkeys(self.patterns + other.patterns)),
            self.has_properties or other.has_properties,
            self.speaks_of_others or other.speaks_of_others,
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
    rival_orders: tuple[
        tuple[str, ...], ...
    ] = ()  # keys that these put otherwise may come either way
    least: int = 0
    most: int = UNBOUNDED
    demands: tuple[Demand, ...] = ()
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
