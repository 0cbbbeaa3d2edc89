"""The position before a value."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, cast

from guided.fsm.language import (
    BEFORE_HOLE,
    Edge,
    Edges,
    Outline,
    Outlined,
    Position,
    Shortcuts,
    Union,
)
from guided.schema.algebra.ir import ALL_OBJECTS, ANYTHING, Objects, Schema
from guided.schema.json.arrays import ArrayFrame
from guided.schema.json.frames import Frame
from guided.schema.json.min_lengths import size_of
from guided.schema.json.objects import AfterKey, ObjectFrame
from guided.schema.json.punctuation import Punctuation
from guided.schema.json.scalars import openings
from guided.util.memo import STATES, Ledger

# Frames are listed only so that they can be freed without the garbage collector. Past this many
# they are left to it, or one long output would keep them all alive.
_MAX_LISTED_FRAMES = 1024
_MAX_OUTLINED_DEPTH = 32


class Value(Position):
    """Before a value that lies `depth` containers deep. `frames` lists those of its document."""

    __slots__ = ("depth", "frames", "may_have_outlines", "punctuation", "schema", "then")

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
        self.may_have_outlines = schema is ANYTHING

    def find_edges(self) -> Edges:
        scalars, containers, _ = self.schema.openings or openings(self.schema)
        then = self.then
        if len(scalars) == 1 and not containers:
            return ((scalars[0], then),)
        edges: list[Edge] = [(lexeme, then) for lexeme in scalars]
        for shape in containers:
            depth = self.depth + 1
            setting = (then, self.punctuation.at(depth), depth, partial(Value, self.frames))
            frame: ObjectFrame | ArrayFrame
            if isinstance(shape, Objects):
                frame = ObjectFrame(shape, *setting)
                if shape.rest is ANYTHING and not shape.rules and depth <= _MAX_OUTLINED_DEPTH:
                    outline = _shared_outline(_after_free_key, frame.punctuation, depth)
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

    def outlines(self) -> Sequence[Outlined] | None:
        if not self.may_have_outlines or self.depth > _MAX_OUTLINED_DEPTH:
            return None
        return ((_shared_outline(_any_value, self.punctuation, self.depth), (self.then,)),)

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
_shared_outlines: dict[Hashable, Outline] = {}


def _shared_outline(
    make: Callable[[Punctuation, int], Position], punctuation: Punctuation, depth: int
) -> Outline:
    """The outline of a position that is the same in every schema."""
    key = (make, punctuation, depth)
    return _shared_outlines.get(key) or _OUTLINES.store(
        _shared_outlines, key, Outline(make(punctuation, depth), _OUTLINES), 20_000
    )


def _any_value(punctuation: Punctuation, depth: int) -> Position:
    return Value([], ANYTHING, BEFORE_HOLE, punctuation, depth)


def _after_free_key(punctuation: Punctuation, depth: int) -> Position:
    frame = ObjectFrame(ALL_OBJECTS, BEFORE_HOLE, punctuation, depth, partial(Value, []))
    return AfterKey(frame, frame.plan.start, None, ANYTHING)
