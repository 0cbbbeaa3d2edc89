"""Keeps the branches of an `anyOf`, a `oneOf` or an `if` from changing the order of keys.

Whoever writes an object does not know yet which branch it will be in. With the keys `extra` and
`kind`, writing `kind` first must not rule out each kind that requires `extra`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from guided.schema.algebra.discriminators import fixed_keys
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


def with_early_tags(options: tuple[Shape, ...]) -> tuple[Shape, ...]:
    """Let a discriminator come as early in each option as it does in any other.

    If cats have `kind, lives` and dogs `breed, kind`, writing `kind` first must leave both open.
    """
    objects = [each for each in options if isinstance(each, Objects) and not each.orders_optional]
    if len(objects) < 2:
        return options
    earlier: dict[Shape, dict[str, frozenset[str]]] = {}  # the keys that each tag waits for
    places: dict[str, set[frozenset[str]]] = {}
    for shape in objects:
        order = [key for key in shape.order if shape.required.get(key)]
        tags = [key for key in fixed_keys([[shape]]) if key in order]
        earlier[shape] = {tag: frozenset(order[: order.index(tag)]) for tag in tags}
        for tag, keys in earlier[shape].items():
            places.setdefault(tag, set()).add(keys)

    def loosened(shape: Shape) -> Shape:
        rivals = [
            (tag, key)
            for tag, keys in earlier.get(shape, {}).items()
            for key in {key for fewer in places[tag] if fewer < keys for key in keys - fewer}
        ]
        if not rivals or not isinstance(shape, Objects):
            return shape
        return replace(shape, rival_orders=(*shape.rival_orders, *rivals), plan=None)

    return tuple(map(loosened, options))
