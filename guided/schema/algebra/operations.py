"""The intersection of two shapes, the complement of one, and quick comparisons of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal

from guided.fsm.language import UNBOUNDED
from guided.regex import liveness, terms
from guided.regex.finite import one_of_texts
from guided.regex.kinds import ANY_TEXT
from guided.schema.algebra.ir import (
    ALL_ARRAYS,
    ALL_NUMBERS,
    ALL_OBJECTS,
    ANYTHING,
    NEVER,
    AllOf,
    Arrays,
    Constants,
    Contains,
    ExistsKey,
    Objects,
    Schema,
    Shape,
    Strings,
    admits,
    all_of,
    negation,
    other_kinds,
)
from guided.schema.numerals.sets import Numbers

# How far into the members of objects a comparison looks.
_MAX_DEPTH = 3


def intersect(first: Shape, second: Shape) -> Shape | None:
    """None if they plainly have nothing in common."""
    if first is second:
        return first
    if isinstance(second, Constants):
        first, second = second, first
    if isinstance(first, Constants):
        values = dict.fromkeys([value for value in first.values if admits(second, value)])
        return first if len(values) == len(first.values) else Constants(values) if values else None
    if isinstance(first, Objects) and isinstance(second, Objects):
        return _intersect_objects(first, second)
    if isinstance(first, Arrays) and isinstance(second, Arrays):
        return _intersect_arrays(first, second)
    if isinstance(first, Numbers) and isinstance(second, Numbers):
        return first.intersect(second)
    if isinstance(first, Strings) and isinstance(second, Strings):
        term = terms.both(first.term, second.term)
        least, most = max(first.least, second.least), min(first.most, second.most)
        return Strings(term, least, most) if liveness.fits(term, least, most) else None
    return None


def _intersect_arrays(first: Arrays, second: Arrays) -> Arrays:
    if ALL_ARRAYS in (first, second):
        return second if first is ALL_ARRAYS else first
    length = max(len(first.prefix), len(second.prefix))
    return Arrays(
        rest=all_of(first.rest, second.rest),
        prefix=tuple(all_of(first.item(number), second.item(number)) for number in range(length)),
        least=max(first.least, second.least),
        most=min(first.most, second.most),
        contains=tuple(dict.fromkeys(first.contains + second.contains)),
        unique=tuple(dict.fromkeys(first.unique + second.unique)),
    )


def _intersect_objects(first: Objects, second: Objects) -> Objects:
    if ALL_OBJECTS in (first, second):
        return second if first is ALL_OBJECTS else first
    properties = dict(first.properties)
    leaves_others_alone = second.rest is ANYTHING and not second.rules
    for key in second.properties if leaves_others_alone else first.properties | second.properties:
        properties[key] = all_of(first.value(key), second.value(key))
    required = dict(first.required)
    for key, is_ordered in second.required.items():
        required[key] = is_ordered or required.get(key, False)
    return Objects(
        rest=all_of(first.rest, second.rest),
        properties=properties,
        rules=tuple(dict.fromkeys(first.rules + second.rules)),
        required=required,
        order=dict.fromkeys([*first.order, *second.order]) if second.order else first.order,
        orders_optional=first.orders_optional or second.orders_optional,
        rival_orders=tuple(dict.fromkeys(first.rival_orders + second.rival_orders)),
        least=max(first.least, second.least),
        most=min(first.most, second.most),
        exists_keys=tuple(dict.fromkeys(first.exists_keys + second.exists_keys)),
        conditions=tuple(dict.fromkeys(first.conditions + second.conditions)),
        names=first.names.joined(second.names),
    )


def complement(shape: Shape) -> tuple[Shape, ...]:
    """All other values, given a shape just as a document's keywords describe it."""
    if isinstance(shape, Constants):
        return tuple(_outside_constants(shape))
    if isinstance(shape, Numbers):
        return (*other_kinds(shape), *shape.complement())
    if isinstance(shape, Strings):
        return (*other_kinds(shape), *_outside_strings(shape))
    if isinstance(shape, Arrays):
        return (*other_kinds(shape), *_outside_arrays(shape))
    return (*other_kinds(shape), *_outside_objects(shape))


def _outside_constants(shape: Constants) -> Iterator[Shape]:
    if words := [word for word in (b"null", b"true", b"false") if word not in shape.values]:
        yield Constants(words)
    yield Strings(terms.negation(one_of_texts(v for v in shape.values if isinstance(v, str))))
    yield from ALL_NUMBERS.without(value for value in shape.values if isinstance(value, Decimal))
    yield from (ALL_ARRAYS, ALL_OBJECTS)


def _outside_counts(least: int, most: int) -> Iterator[tuple[int, int]]:
    if least > 0:
        yield 0, least - 1
    if most < UNBOUNDED:
        yield most + 1, UNBOUNDED


def _outside_strings(shape: Strings) -> Iterator[Shape]:
    for least, most in _outside_counts(shape.least, shape.most):
        yield Strings(ANY_TEXT, least, most)
    if liveness.is_live(term := terms.negation(shape.term)):
        yield Strings(term)


def _outside_arrays(shape: Arrays) -> Iterator[Shape]:
    """Arrays that fail only by repeating an item are left out: see `narrowing_notes.py`."""
    for least, most in _outside_counts(shape.least, shape.most):
        yield Arrays(least=least, most=most)
    for number, item in enumerate(shape.prefix):
        if item is not ANYTHING:
            yield Arrays(prefix=(*[ANYTHING] * number, negation(item)), least=number + 1)
    if shape.rest is NEVER:
        yield Arrays(least=len(shape.prefix) + 1)
    elif shape.rest is not ANYTHING:
        yield Arrays(contains=(Contains(negation(shape.rest), len(shape.prefix), 1, UNBOUNDED),))
    for condition in shape.contains:
        for least, most in _outside_counts(condition.least, condition.most):
            yield Arrays(contains=(condition._replace(least=least, most=most),))


def _outside_objects(shape: Objects) -> Iterator[Shape]:
    for key in shape.required:
        yield Objects(properties={key: NEVER})
    for least, most in _outside_counts(shape.least, shape.most):
        yield Objects(least=least, most=most)
    for term, schema in ((ANY_TEXT, shape.rest), *shape.rules):
        if schema is not ANYTHING:
            exists = ExistsKey(term, frozenset(shape.properties), negation(schema))
            yield Objects(exists_keys=(exists,))
    for key, schema in shape.properties.items():
        if schema is not ANYTHING:
            yield Objects(properties={key: negation(schema)}, required={key: False})


class Comparison:
    """Cheap tests that keep products of unions small. True is certain, and False is not."""

    def __init__(self, peek: Callable[[Schema], Sequence[Shape] | None]) -> None:
        self._peek = peek

    def is_empty(self, shape: Shape) -> bool:
        if isinstance(shape, Arrays):
            needed = range(min(shape.least, len(shape.prefix) + 1))
            return shape.least > shape.most or any(self._is_never(shape.item(n)) for n in needed)
        if not isinstance(shape, Objects):
            return False
        if max(shape.least, len(shape.required)) > shape.most:
            return True
        values = [shape.value(key) for key in shape.required]
        if NEVER in values or any(map(self._is_never, reversed(values))):
            return True
        return shape.rest is NEVER and any(
            all(
                not exists.accepts(key) or self._is_never(all_of(value, exists.schema))
                for key, value in shape.properties.items()
            )
            for exists in shape.exists_keys
        )

    def _is_never(self, schema: Schema) -> bool:
        return self._peek(schema) == ()

    def is_within(self, inner: Shape, outers: Sequence[Shape], depth: int = 0) -> bool:
        if isinstance(inner, Constants):
            return all(any(admits(outer, value) for outer in outers) for value in inner.values)
        return any(self._covers(outer, inner, depth) for outer in outers)

    def _covers(self, outer: Shape, inner: Shape, depth: int) -> bool:
        if outer is inner:
            return True
        if isinstance(outer, Objects) and isinstance(inner, Objects):
            return self._covers_objects(outer, inner, depth)
        if isinstance(outer, Numbers) and isinstance(inner, Numbers):
            return outer.covers(inner) and (inner.integral or not outer.integral)
        if isinstance(outer, Strings) and isinstance(inner, Strings):
            fits = outer.least <= inner.least and inner.most <= outer.most
            return fits and outer.term in (ANY_TEXT, inner.term)
        return outer is ALL_ARRAYS and isinstance(inner, Arrays)

    def _covers_objects(self, outer: Objects, inner: Objects, depth: int) -> bool:
        return (
            outer.required.keys() <= inner.required.keys()
            and outer.rest is ANYTHING
            and not (outer.rules or outer.conditions)
            and outer.least <= max(inner.least, len(inner.required))
            and inner.most <= outer.most
            # Otherwise the keys of `outer` would lose their place in the order.
            and (depth > 0 or _keeps_places(outer, inner))
            and all(
                self._holds(value, inner.value(key), depth)
                for key, value in outer.properties.items()
            )
            and all(
                any(
                    exists.accepts(key) and self._holds(exists.schema, inner.value(key), depth)
                    for key in inner.required
                )
                for exists in outer.exists_keys
            )
        )

    def _holds(self, outer: Schema, inner: Schema, depth: int) -> bool:
        if outer is ANYTHING or inner is NEVER or outer is inner:
            return True
        if isinstance(inner, AllOf) and outer in inner.parts:
            return True
        if outer is NEVER or depth >= _MAX_DEPTH:
            return False
        inners, outers = self._peek(inner), self._peek(outer)
        if inners is None or outers is None:
            return False
        return all(self.is_within(shape, outers, depth + 1) for shape in inners)


def _keeps_places(outer: Objects, inner: Objects) -> bool:
    return (not outer.orders_optional or all(key in inner.order for key in outer.order)) and all(
        inner.required[key] or key in inner.order
        for key, is_ordered in outer.required.items()
        if is_ordered
    )
