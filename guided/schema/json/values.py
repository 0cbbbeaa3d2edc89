"""The parser state before a value."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import cast

from guided.fsm.language import Edge, Edges, ParserState
from guided.fsm.language.hints import HasUnavoidableBytes, Mergeable, unavoidable_bytes
from guided.fsm.language.measures import DistanceEdges, HasDistance
from guided.fsm.language.states import Union
from guided.fsm.language.templates import BEFORE_HOLE, FilledTemplate, HasTemplates, Template
from guided.schema.algebra.ir import ALL_OBJECTS, ANYTHING, Objects, Schema
from guided.schema.json.arrays import ArrayFrame
from guided.schema.json.min_lengths import size_of
from guided.schema.json.objects import AfterKey, ObjectFrame
from guided.schema.json.punctuation import Punctuation
from guided.schema.json.scalars import openings
from guided.util.memo import STATES, CacheAccount

# Frames are listed only so that they can be freed without the garbage collector. Past this many
# they are left to it, or one long output would keep them all alive.
_MAX_LISTED_FRAMES = 1024
_MAX_TEMPLATE_DEPTH = 32


class Value(HasDistance, HasTemplates, HasUnavoidableBytes, Mergeable):
    """Before a value that lies `depth` containers deep. `frames` has its document's arrays."""

    __slots__ = ("depth", "frames", "may_have_templates", "punctuation", "schema", "then")

    def __init__(
        self,
        frames: list[ArrayFrame],
        schema: Schema,
        then: ParserState,
        punctuation: Punctuation,
        depth: int,
    ) -> None:
        self.edges = None
        self.frames = frames
        self.schema = schema
        self.then = then
        self.punctuation = punctuation
        self.depth = depth
        self.may_have_templates = schema is ANYTHING

    def find_edges(self) -> Edges:
        scalars, containers, _ = self.schema.openings or openings(self.schema)
        then = self.then
        if len(scalars) == 1 and not containers:
            return ((scalars[0], then),)
        edges: list[Edge] = [(lexer, then) for lexer in scalars]
        for shape in containers:
            depth = self.depth + 1
            setting = (then, self.punctuation.at(depth), depth, partial(Value, self.frames))
            frame: ObjectFrame | ArrayFrame
            if isinstance(shape, Objects):
                frame = ObjectFrame(shape, *setting)
                if shape.rest is ANYTHING and not shape.rules and depth <= _MAX_TEMPLATE_DEPTH:
                    template = _shared_template(_after_free_key, frame.punctuation, depth)
                    frame.after_free_key = ((template, (then,)),)
            else:
                frame = ArrayFrame(shape, *setting)
                if len(self.frames) >= _MAX_LISTED_FRAMES:
                    self.frames.clear()
                self.frames.append(frame)
            edges += frame.opening_edges()
        return tuple(edges)

    def distance_edges(self) -> DistanceEdges:
        return ((size_of(self.schema) + self.punctuation.doubt, self.then),)

    def templates(self) -> Sequence[FilledTemplate] | None:
        if not self.may_have_templates or self.depth > _MAX_TEMPLATE_DEPTH:
            return None
        return ((_shared_template(_any_value, self.punctuation, self.depth), (self.then,)),)

    def clear(self) -> None:
        frames = self.frames.copy()  # another thread may be clearing them too
        self.frames.clear()
        for frame in frames:
            frame.clear()

    def unavoidable_bytes(self) -> bytes:
        return unavoidable_bytes(self.then)

    def merge_key(self) -> Hashable:
        return self.schema

    def merged(self, others: Sequence[ParserState]) -> ParserState:
        then = Union([cast(Value, each).then for each in (self, *others)])
        return Value(self.frames, self.schema, then, self.punctuation, self.depth)


_TEMPLATES = CacheAccount(STATES)
_shared_templates: dict[Hashable, Template] = {}


def _shared_template(
    make: Callable[[Punctuation, int], ParserState], punctuation: Punctuation, depth: int
) -> Template:
    """The template of a parser state that is the same in every schema."""
    key = (make, punctuation, depth)
    return _shared_templates.get(key) or _TEMPLATES.store(
        _shared_templates, key, Template(make(punctuation, depth), _TEMPLATES), 20_000
    )


def _any_value(punctuation: Punctuation, depth: int) -> ParserState:
    return Value([], ANYTHING, BEFORE_HOLE, punctuation, depth)


def _after_free_key(punctuation: Punctuation, depth: int) -> ParserState:
    frame = ObjectFrame(ALL_OBJECTS, BEFORE_HOLE, punctuation, depth, partial(Value, []))
    return AfterKey(frame, frame.plan.start, None, ANYTHING)
