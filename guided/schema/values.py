"""The position before a value."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, cast

from guided.fsm.memo import STATES, Ledger
from guided.fsm.outlines import Outline, hole
from guided.fsm.position import END, Edge, Edges, Fixed, Position, Shortcuts, Union
from guided.schema.arrays import ArrayFrame
from guided.schema.frames import Frame
from guided.schema.nodes import ANYTHING, Schema
from guided.schema.objects import AfterKey, ObjectFrame
from guided.schema.openings import openings
from guided.schema.punctuation import Punctuation
from guided.schema.shapes import ALL_OBJECTS, Objects
from guided.schema.sizes import size_of

# Frames are listed only so that they can be freed without the garbage collector. Past this many
# they are left to it, or one long output would keep them all alive.
_MAX_LISTED_FRAMES = 1024
_MAX_OUTLINED_DEPTH = 32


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
            frame: ObjectFrame | ArrayFrame
            if isinstance(shape, Objects):
                frame = ObjectFrame(shape, *setting)
                if shape.rest is ANYTHING and not shape.rules and depth <= _MAX_OUTLINED_DEPTH:
                    outline = _after_free_key(frame.punctuation, depth)
                    frame.after_free_key = ((outline, (then,)),)
            else:
                frame = ArrayFrame(shape, *setting)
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


_OUTLINES = Ledger(STATES)
_after_free_keys: dict[tuple[Punctuation, int], Outline] = {}


def _after_free_key(punctuation: Punctuation, depth: int) -> Outline:
    """What follows an undeclared key is the same in every schema."""
    outline = _after_free_keys.get((punctuation, depth))
    if outline is None:
        beyond = Fixed(((hole(0), END),))
        frame = ObjectFrame(ALL_OBJECTS, beyond, punctuation, depth, partial(Value, []))
        outline = Outline(AfterKey(frame, frame.plan.start, None, ANYTHING), _OUTLINES)
        _OUTLINES.store(_after_free_keys, (punctuation, depth), outline, 20_000)
    return outline
