"""Objects that are unique items. They are not compared whole, but by the value of one key.

If that key is `id`, `{"id": 1, "n": 2}` may be followed by `{"id": 2}`, but not by `{"id": 1}`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar, cast

from guided.fsm.language import END, Edge, ParserState
from guided.fsm.language.lengths import DOUBT
from guided.fsm.language.measures import DistanceEdges
from guided.schema.algebra.emptiness import has_value
from guided.schema.algebra.ir import NEVER, Arrays, Constants, Objects, Scalar, Schema
from guided.schema.algebra.normal_form import shapes_of
from guided.schema.json.frames import Frame
from guided.schema.json.min_lengths import size_of
from guided.schema.json.objects import AfterMember, ObjectFrame
from guided.schema.json.scalars import openings
from guided.schema.json.seen import Seen, SeenItems
from guided.schema.json.unique_values import UniqueSlot

_WITHOUT_KEY = b"-"

Kind = TypeVar("Kind", bound=ObjectFrame)


def identified_edges(
    array: Frame[Arrays],
    shape: Objects,
    key: str,
    seen: SeenItems,
    after: Callable[[SeenItems], ParserState],
) -> Iterator[Edge]:
    """The openings of an object whose `key` has a new value, or of the one object without it."""
    values = seen.identities

    def after_item(value: Scalar) -> ParserState:
        return after(SeenItems(seen.values, Seen(value, values)))

    def opened(shape: Objects, then: ParserState, kind: type[Kind]) -> Kind:
        depth = array.depth + 1
        return kind(shape, then, array.punctuation.at(depth), depth, array.make_value)

    if key not in shape.required and _WITHOUT_KEY not in (values or ()):
        without = replace(shape, properties={**shape.properties, key: NEVER}, plan=None)
        yield from opened(without, after_item(_WITHOUT_KEY), ObjectFrame).opening_edges()

    # A schema of its own marks the key's value, so that the frame knows when it has come.
    shapes = shapes_of(marked := shape.value(key))
    marker = Schema(shapes)
    if all(isinstance(each, Constants) for each in shapes):  # or each item would measure the list
        marker.size, marker.openings = size_of(marked), openings(marked)
    properties, required = {**shape.properties, key: marker}, {key: False, **shape.required}
    with_key = replace(shape, properties=properties, required=required, plan=None)
    if not has_value(with_key):
        return
    later = [each.value(key) for each in shapes_of(array.shape.rest) if isinstance(each, Objects)]
    frame = opened(with_key, END, _AwaitingKey)

    def value(member: AfterMember | None) -> ParserState | None:
        def after_value(value: Scalar) -> ParserState:
            if member is None:
                return END
            rest = opened(with_key, after_item(value), ObjectFrame)
            return AfterMember(rest, member.progress, member.seen)

        return UniqueSlot(frame, values, after_value, lambda: later).before(shapes_of(marker))

    frame.marker, frame.marked_value = marker, value
    frame.likely_then = after_item(b"")
    if value(None) is not None:
        yield from frame.opening_edges()


class _AwaitingKey(ObjectFrame):
    """Until the key has come the object cannot close, so where it leads is not needed yet."""

    __slots__ = ("likely_then", "marked_value", "marker")

    likely_then: ParserState
    marker: Schema
    marked_value: Callable[[AfterMember], ParserState | None]

    def edge_past_end(self, length: float) -> DistanceEdges:
        return ((length + 1 + DOUBT, self.likely_then),)

    def value(self, schema: Schema, then: ParserState) -> ParserState:
        if schema is self.marker and isinstance(then, AfterMember):
            return cast(ParserState, self.marked_value(then))
        return super().value(schema, then)
