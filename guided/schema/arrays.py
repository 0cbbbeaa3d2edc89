"""Positions within an array."""

from __future__ import annotations

from collections.abc import Hashable

from guided.fsm.lexeme import UNBOUNDED
from guided.fsm.position import Edge, Edges, Position
from guided.schema.emptiness import is_inhabited
from guided.schema.frames import Frame, InFrame
from guided.schema.shapes import Arrays


class ArrayFrame(Frame[Arrays]):
    __slots__ = ()

    closer = b"]"

    def opening_edges(self) -> list[Edge]:
        edges: list[Edge] = []
        if self.shape.least == 0:
            edges.append((self.punctuation.empty_array, self.then))
        if self.has_room(0):
            edges.append((self.punctuation.open_array, self.item(0, AfterItem(self, 1))))
        return edges

    def has_room(self, count: int) -> bool:
        return count < self.shape.most and is_inhabited(self.shape.item(count))

    def item(self, number: int, then: Position) -> Position:
        return self.value(self.shape.item(number), then)


class AfterItem(InFrame):
    __slots__ = ("count",)

    frame: ArrayFrame

    def __init__(self, frame: ArrayFrame, count: int) -> None:
        self.edges = None
        self.frame = frame
        self.count = count

    def find_edges(self) -> Edges:
        frame, count = self.frame, self.count
        shape = frame.shape
        edges: list[Edge] = []
        if count >= shape.least:
            edges.append((frame.punctuation.close_array, frame.then))
        if frame.has_room(count):
            # Once the count no longer matters the array loops, and its states repeat.
            loops = shape.most == UNBOUNDED and count >= max(shape.least, len(shape.prefix))
            after = self if loops else AfterItem(frame, count + 1)
            edges.append((frame.punctuation.next_item, frame.item(count, after)))
        return tuple(edges)

    def merge_key(self) -> Hashable:
        return self.frame.shape, self.count
