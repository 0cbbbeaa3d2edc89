"""Positions within an array."""

from __future__ import annotations

from collections.abc import Hashable

from guided.fsm.position import Edge, Edges, Position, Union
from guided.schema import array_plan
from guided.schema.array_plan import Progress
from guided.schema.emptiness import is_inhabited
from guided.schema.frames import Frame, InFrame
from guided.schema.shapes import Arrays
from guided.schema.string_reader import Taken
from guided.schema.unique_items import unique_item


class ArrayFrame(Frame[Arrays]):
    __slots__ = ("_afters",)

    closer = b"]"

    def prepare(self) -> None:
        self._afters: dict[Progress, Position] = {}

    def opening_edges(self) -> list[Edge]:
        start = array_plan.start(self.shape)
        edges: list[Edge] = []
        if array_plan.can_close(self.shape, start):
            edges.append((self.punctuation.empty_array, self.then))
        if (item := self.before_item(start, None)) is not None:
            edges.append((self.punctuation.open_array, item))
        return edges

    def before_item(self, progress: Progress, taken: Taken | None) -> Position | None:
        positions = []
        for schema, after in array_plan.next_items(self.shape, progress, is_inhabited):
            if not self.shape.unique:
                positions.append(self.value(schema, self.after_item(after, None)))
            elif (position := unique_item(self, schema, after, taken)) is not None:
                positions.append(position)
        return Union(positions) if len(positions) > 1 else positions[0] if positions else None

    def after_item(self, progress: Progress, taken: Taken | None) -> Position:
        if taken is not None:
            return AfterItem(self, progress, taken)
        # Shared, so that the array loops once its progress stops changing.
        return self._afters.get(progress) or self._afters.setdefault(
            progress, AfterItem(self, progress, None)
        )


class AfterItem(InFrame):
    __slots__ = ("progress", "taken")

    frame: ArrayFrame

    def __init__(self, frame: ArrayFrame, progress: Progress, taken: Taken | None) -> None:
        self.edges = None
        self.frame = frame
        self.progress = progress
        self.taken = taken  # the items so far, if they must be unique

    def find_edges(self) -> Edges:
        frame = self.frame
        edges: list[Edge] = []
        if array_plan.can_close(frame.shape, self.progress):
            edges.append((frame.punctuation.close_array, frame.then))
        if (item := frame.before_item(self.progress, self.taken)) is not None:
            edges.append((frame.punctuation.next_item, item))
        return tuple(edges)

    def merge_key(self) -> Hashable:
        return self.frame.shape, self.progress, self.taken
