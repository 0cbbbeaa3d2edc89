"""Parser states within an array."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial

from guided.fsm.language import Edge, Edges, ParserState
from guided.fsm.language.listings import Owed, OwesValues
from guided.fsm.language.measures import DistanceEdges, HasDistance
from guided.fsm.language.states import Fixed, any_parser_state
from guided.schema.algebra import array_plan
from guided.schema.algebra.array_plan import Progress
from guided.schema.algebra.closing import written_shapes
from guided.schema.algebra.emptiness import is_inhabited
from guided.schema.algebra.ir import Arrays, Objects, Schema
from guided.schema.algebra.normal_form import shapes_of
from guided.schema.json.frames import Frame, InFrame
from guided.schema.json.min_lengths import items_owed
from guided.schema.json.seen import Seen, SeenItems
from guided.schema.json.unique_objects import identified_edges
from guided.schema.json.unique_values import UniqueSlot, values_owed

# Under a large `maxItems`, every item has a parser state of its own.
_MAX_KEPT_STATES = 256


class ArrayFrame(Frame[Arrays]):
    __slots__ = ("_afters", "_key")

    closer = b"]"

    def prepare(self) -> None:
        self._afters: dict[Progress, ParserState] = {}
        self._key = array_plan.identifying_key(self.shape) if self.shape.unique else None

    def clear(self) -> None:
        """Forget the parser states that are kept here, each of which refers back to this frame."""
        for parser in list(self._afters.values()):
            parser.edges = None
        self._afters.clear()

    def opening_edges(self) -> list[Edge]:
        start = array_plan.start(self.shape)
        edges: list[Edge] = []
        if array_plan.can_close(self.shape, start):
            edges.append((self.punctuation.empty_array, self.then))
        if (item := self.before_item(start, None)) is not None:
            edges.append((self.punctuation.open_array, item))
        return edges

    def before_item(self, progress: Progress, seen: SeenItems | None) -> ParserState | None:
        parsers = []
        for schema, after in array_plan.next_items(self.shape, progress, is_inhabited):
            if not self.shape.unique:
                parsers.append(self.value(schema, self.after_item(after, None)))
            elif parser := self._unique_item(schema, after, seen or SeenItems()):
                parsers.append(parser)
        return any_parser_state(parsers)

    def _unique_item(self, schema: Schema, after: Progress, seen: SeenItems) -> ParserState | None:
        slot = UniqueSlot(
            self,
            seen.values,
            lambda value: self.after_item(
                after, SeenItems(Seen(value, seen.values), seen.identities)
            ),
            lambda: [
                item.schema for item in array_plan.next_items(self.shape, after, is_inhabited)
            ],
        )
        key = self._key
        if key is None:
            return slot.before(written_shapes(schema))
        objects = [each for each in written_shapes(schema) if isinstance(each, Objects)]
        others = slot.before(each for each in shapes_of(schema) if not isinstance(each, Objects))
        edges = [
            edge
            for shape in objects
            for edge in identified_edges(self, shape, key, seen, partial(self.after_item, after))
        ]
        identified = Fixed(tuple(edges)) if edges else None
        return any_parser_state([each for each in (others, identified) if each is not None])

    def after_item(self, progress: Progress, seen: SeenItems | None) -> ParserState:
        if seen is not None:
            return AfterItem(self, progress, seen)
        if len(self._afters) > _MAX_KEPT_STATES:
            self._afters.clear()
        # Shared, so that the array loops once its progress stops changing.
        return self._afters.get(progress) or self._afters.setdefault(
            progress, AfterItem(self, progress, None)
        )


class AfterItem(InFrame, HasDistance, OwesValues):
    __slots__ = ("progress", "seen")

    frame: ArrayFrame

    def __init__(self, frame: ArrayFrame, progress: Progress, seen: SeenItems | None) -> None:
        self.edges = None
        self.frame = frame
        self.progress = progress
        self.seen = seen  # the items so far, if they must be unique

    def find_edges(self) -> Edges:
        frame = self.frame
        edges: list[Edge] = []
        if array_plan.can_close(frame.shape, self.progress):
            edges.append((frame.punctuation.close_array, frame.then))
        if (item := frame.before_item(self.progress, self.seen)) is not None:
            edges.append((frame.punctuation.next_item, item))
        return tuple(edges)

    def distance_edges(self) -> DistanceEdges:
        return self.frame.edge_past_end(items_owed(self.frame.shape, self.progress))

    def owed(self) -> Owed | None:
        seen = self.seen
        return None if seen is None else values_owed(self.frame, self.progress, seen.values)

    def merge_key(self) -> Hashable:
        return self.frame.shape, self.progress, self.seen
