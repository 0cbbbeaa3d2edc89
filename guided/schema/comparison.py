"""Quick tests that keep products of shapes small. A "no" only means "not plainly so"."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from guided.regex.terms import ANY_TEXT
from guided.schema.nodes import ANYTHING, NEVER, AllOf, Schema, all_of
from guided.schema.numbers import Numbers
from guided.schema.shapes import ALL_ARRAYS, Arrays, Constants, Objects, Shape, Strings, admits

_MAX_DEPTH = 3


class Comparison:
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
                not demand.accepts(key) or self._is_never(all_of(value, demand.schema))
                for key, value in shape.properties.items()
            )
            for demand in shape.demands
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
            and not outer.rules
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
                    demand.accepts(key) and self._holds(demand.schema, inner.value(key), depth)
                    for key in inner.required
                )
                for demand in outer.demands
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
