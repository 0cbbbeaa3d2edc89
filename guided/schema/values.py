"""The position before a value."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, cast

from guided.fsm.position import Edge, Edges, Position, Shortcuts, Union
from guided.schema.arrays import ArrayFrame
from guided.schema.frames import Frame
from guided.schema.nodes import Schema
from guided.schema.objects import ObjectFrame
from guided.schema.openings import openings
from guided.schema.punctuation import Punctuation
from guided.schema.shapes import Objects
from guided.schema.sizes import size_of

# Frames are listed only so that they can be freed without the garbage collector. Past this many
# they are left to it, or one long output would keep them all alive.
_MAX_LISTED_FRAMES = 1024


class Value(Position):
    """Before a value that lies `depth` containers deep. `frames` lists those of its document."""

    __slots__ = ("depth", "frames", "punctuation", "schema", "then")

    def __init__(
        self,
        frames: list[Frame[Any]],
        schema: Schema,
        then: Position,
        punctuation: Punctuation,
        depth: int,
    ) -> None:
        self.edges = None
        self.frames = frames
        self.schema = schema
        self.then = then
        self.punctuation = punctuation
        self.depth = depth

    def find_edges(self) -> Edges:
        scalars, containers = openings(self.schema)
        then = self.then
        edges: list[Edge] = [(lexeme, then) for lexeme in scalars]
        for shape in containers:
            depth = self.depth + 1
            setting = (then, self.punctuation.at(depth), depth, partial(Value, self.frames))
            frame = (
                ObjectFrame(shape, *setting)
                if isinstance(shape, Objects)
                else ArrayFrame(shape, *setting)
            )
            if len(self.frames) >= _MAX_LISTED_FRAMES:
                self.frames.clear()
            self.frames.append(frame)
            edges += frame.opening_edges()
        return tuple(edges)

    def shortcuts(self) -> Shortcuts:
        return ((size_of(self.schema) + self.punctuation.doubt, self.then),)

    def clear(self) -> None:
        frames = self.frames.copy()  # another thread may be clearing them too
        self.frames.clear()
        for frame in frames:
            frame.clear()

    def unavoidable_bytes(self) -> bytes:
        return self.then.unavoidable_bytes()

    def merge_key(self) -> Hashable:
        return self.schema

    def merged(self, others: Sequence[Position]) -> Position:
        then = Union([cast(Value, each).then for each in (self, *others)])
        return Value(self.frames, self.schema, then, self.punctuation, self.depth)
