"""Keeps the branches of an `anyOf`, a `oneOf` or an `if` from changing the order of keys.

Whoever writes an object does not know yet which branch it will be in. With the keys `extra` and
`kind`, writing `kind` first must not rule out each kind that requires `extra`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from guided.schema.algebra.ir import AnyOf, Combination, Objects, OneOf, Schema, Shape


def ordered_as_stated(shapes: tuple[Shape, ...], parts: Sequence[Schema]) -> tuple[Shape, ...]:
    """`shapes` are those of the intersection of `parts`."""
    if not any(isinstance(part, (AnyOf, OneOf)) for part in parts):
        return shapes
    stated = [
        shape
        for part in parts
        if not isinstance(part, Combination)
        for shape in part.shapes or ()
        if isinstance(shape, Objects) and not shape.orders_optional
    ]
    order = dict.fromkeys([key for shape in stated for key in shape.order])
    if not order:
        return shapes
    optional = order.keys() - {key for shape in stated for key in shape.required}

    def reordered(shape: Objects) -> Objects:
        required = {
            key: has_place and key not in optional for key, has_place in shape.required.items()
        }
        keys = order | dict.fromkeys(shape.order)
        return replace(shape, order=keys, required=required, plan=None)

    return tuple([reordered(shape) if isinstance(shape, Objects) else shape for shape in shapes])
