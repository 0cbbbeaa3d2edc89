"""Divides the values of one key into *cells*, so that most tests of it are operations on bits.

If conditions ask whether `kind` is "cat" or "dog", each of those is a cell. The other cells are
the other strings, each other type, and the key's absence.
"""

from __future__ import annotations

from collections.abc import Iterable
from decimal import Decimal

from guided.fsm.language.lookups import numbers_in
from guided.schema.algebra.ir import (
    ALL_SHAPES,
    ANYTHING,
    AllOf,
    AnyOf,
    Arrays,
    Between,
    Combination,
    Constants,
    Derived,
    Not,
    Objects,
    Scalar,
    Schema,
    Shape,
    Strings,
    admits,
)
from guided.schema.algebra.operations import complement
from guided.schema.numerals.sets import Numbers
from guided.util.ageing import DERIVATIVES

ABSENT = 1
_UNLISTED: dict[type, int] = {Strings: 2, Numbers: 4, Arrays: 8, Objects: 16}
_FIRST_LISTED = 1 + len(_UNLISTED)

# Interned, or a recursive schema would meet new ones at each level, and never come round.
_with_containers: dict[str, Schema] = {}


class Cells:
    def __init__(self, stated: Schema, tests: Iterable[Schema]) -> None:
        """Every value of the key is in `stated`."""
        values: dict[Scalar, None] = dict.fromkeys([b"null", b"true", b"false"])
        seen, pending = {ANYTHING}, [stated, *tests]
        for schema in pending:
            if schema not in seen:
                seen.add(schema)
                if isinstance(schema, Combination):
                    pending += schema.parts
                elif not isinstance(schema, Derived):
                    for shape in schema.shapes or ():
                        if isinstance(shape, Constants):
                            values.update(dict.fromkeys(shape.values))
        self._values = list(values)
        self._bits = {value: 1 << number for number, value in enumerate(values, _FIRST_LISTED)}
        self._of_type = dict(_UNLISTED)
        for value, bit in self._bits.items():
            if isinstance(value, (str, Decimal)):
                self._of_type[Strings if isinstance(value, str) else Numbers] |= bit
        self._any = (1 << _FIRST_LISTED + len(values)) - 1 ^ ABSENT
        self._bounds: dict[Schema, tuple[int, int]] = {ANYTHING: (self._any, self._any)}
        self.present = self._bound(stated)[1]
        self._schemas = {self.present: ANYTHING}

    def test(self, schema: Schema) -> tuple[int, Schema]:
        """The cells that have values of `schema`, and what is then left to ask of a value."""
        whole, touched = self._bound(schema)
        touched &= self.present
        return touched, schema if touched & ~whole else ANYTHING

    def _bound(self, schema: Schema) -> tuple[int, int]:
        """The cells that lie within `schema`, and those that it may touch."""
        if schema not in self._bounds:
            self._bounds[schema] = self._find_bound(schema)
        return self._bounds[schema]

    def _find_bound(self, schema: Schema) -> tuple[int, int]:
        if isinstance(schema, Not):
            whole, touched = self._bound(schema.parts[0])
            return self._any ^ touched, self._any ^ whole
        if isinstance(schema, Between):
            return self._bound(schema.parts[0])[0], self._bound(schema.parts[1])[1]
        if isinstance(schema, AllOf):
            whole = touched = self._any
            for within, near in map(self._bound, schema.parts):
                whole, touched = whole & within, touched & near
            return whole, touched
        if isinstance(schema, AnyOf):
            bounds = map(self._bound, schema.parts)
        elif type(schema) is Schema:
            bounds = map(self._bound_of_shape, schema.shapes or ())
        else:
            return 0, self._any
        touched = in_doubt = 0  # an option that adds no value may still name keys
        for within, near in bounds:
            touched, in_doubt = touched | near, in_doubt | near & ~within
        return touched & ~in_doubt, touched

    def _bound_of_shape(self, shape: Shape) -> tuple[int, int]:
        if isinstance(shape, Constants):
            listed = sum({self._bits[value] for value in shape.values})
            return listed, listed
        if shape in ALL_SHAPES:
            return self._of_type[type(shape)], self._of_type[type(shape)]
        listed = sum([bit for value, bit in self._bits.items() if admits(shape, value)])
        return listed, listed | _UNLISTED[type(shape)]

    def schema(self, cells: int) -> Schema:
        """A schema that picks these cells out of those that can be present."""
        if cells not in self._schemas:
            wide = [kind for kind, bit in _UNLISTED.items() if cells & bit]
            covered = sum([self._of_type[kind] for kind in wide])
            listed, barred = self._listed(cells & ~covered), self._listed(covered & ~cells)
            shapes: list[Shape] = [listed] if listed.values else []
            for kind in wide:
                is_cut = self._of_type[kind] & ~cells
                shapes += [
                    s for s in (complement(barred) if is_cut else ALL_SHAPES) if type(s) is kind
                ]
            schema = Schema(tuple(shapes))
            if Arrays in wide or Objects in wide:
                schema.is_shared = True
                key = repr((wide, listed.values, barred.values))
                schema = DERIVATIVES.store(_with_containers, key, schema, 1000 + 10 * len(key))
            self._schemas.setdefault(cells, schema)
        return self._schemas[cells]

    def _listed(self, cells: int) -> Constants:
        numbers = numbers_in(cells >> _FIRST_LISTED)
        return Constants(dict.fromkeys([self._values[number] for number in numbers]))
