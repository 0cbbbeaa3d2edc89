"""Quick, exact ways to tell the options of a long `oneOf` apart, without comparing each pair.

Options that fix the required key `kind` to "cat" and to "dog" cannot both hold for an object.
Only what the document states directly is used, since a worked-out result may be narrowed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from guided.schema.algebra.ir import (
    AllOf,
    Combination,
    Constants,
    Objects,
    Scalar,
    Schema,
    Shape,
    admits,
)


def one_of_constants(options: Sequence[Schema]) -> Schema | None:
    """The values that just one option lists, if every option is a list of scalars."""
    counts: Counter[Scalar] = Counter()
    for option in options:
        values = _listed(option)
        if values is None:
            return None
        counts.update(values)
    once = dict.fromkeys([value for value, count in counts.items() if count == 1])
    return Schema((Constants(once),) if once else ())


def option_tags(options: Sequence[Schema]) -> list[frozenset[Scalar] | None]:
    """For each option, the values that its objects may have at the key that most of them fix."""
    tags = [fixed_keys(_stated(option)) for option in options]
    variety = Counter(key for key, _ in dict.fromkeys(i for each in tags for i in each.items()))
    key = max(variety, key=variety.__getitem__, default="")
    return [each.get(key) for each in tags]


def required_keys(option: Schema) -> set[str]:
    """Keys that every object of the option has."""
    found: set[str] = set()
    for shapes in _stated(option):
        objects = [shape for shape in shapes if isinstance(shape, Objects)]
        found.update(objects[0].required if len(objects) == 1 else ())
    return found


def fixed_keys(parts: Sequence[Sequence[Shape]]) -> dict[str, frozenset[Scalar]]:
    """The required keys that list their values, in an object that is in all of `parts`."""
    found = {}
    for shapes in parts:
        objects = [shape for shape in shapes if isinstance(shape, Objects)]
        for key in objects[0].required if len(objects) == 1 else ():
            if key in objects[0].properties and (values := _listed(objects[0].properties[key])):
                found[key] = frozenset(values)
    return found


def _listed(schema: Schema) -> list[Scalar] | None:
    stated = _stated(schema)
    if len(stated) == (len(schema.parts) if isinstance(schema, AllOf) else 1):
        for shapes in stated:
            if len(shapes) == 1 and isinstance(shapes[0], Constants):
                return [
                    value
                    for value in shapes[0].values
                    if all(any(admits(shape, value) for shape in each) for each in stated)
                ]
    return None


def _stated(schema: Schema) -> list[tuple[Shape, ...]]:
    parts = schema.parts if isinstance(schema, AllOf) else (schema,)
    return [part.shapes or () for part in parts if not isinstance(part, Combination)]
