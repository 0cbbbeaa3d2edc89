"""The parser state before a value."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple, cast

from guided.fsm.language import Edge, Edges, ParserState
from guided.fsm.language.hints import HasUnavoidableBytes, Mergeable, unavoidable_bytes
from guided.fsm.language.measures import DistanceEdges, HasDistance
from guided.fsm.language.states import Fixed, Union
from guided.fsm.language.templates import BEFORE_HOLE, FilledTemplate, HasTemplates, Template
from guided.schema.algebra.ir import ALL_OBJECTS, ANYTHING, Objects, Schema
from guided.schema.json.arrays import ArrayFrame
from guided.schema.json.min_lengths import size_of
from guided.schema.json.objects import AfterKey, FreeKeyTemplates, ObjectFrame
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
                    frame.free_key_templates = _templates(frame.punctuation, depth).after_free_key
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
        return ((_templates(self.punctuation, self.depth).any_value, (self.then,)),)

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


class _Templates(NamedTuple):
    """Those of the parser states that are the same in every schema."""

    any_value: Template
    after_free_key: FreeKeyTemplates


_ACCOUNT = CacheAccount(STATES)
_known: dict[tuple[Punctuation, int], _Templates] = {}


def _templates(punctuation: Punctuation, depth: int) -> _Templates:
    key = (punctuation, depth)
    return _known.get(key) or _ACCOUNT.store(_known, key, _new_templates(*key), 60_000)


def _new_templates(punctuation: Punctuation, depth: int) -> _Templates:
    frame = ObjectFrame(ALL_OBJECTS, BEFORE_HOLE, punctuation, depth, partial(Value, []))
    last = AfterKey(frame, frame.plan.start, None, ANYTHING)
    more = frame.value(ANYTHING, Fixed(((punctuation.next_key, BEFORE_HOLE),)))
    early = Fixed(((last.expand()[0][0], more),))
    return _Templates(
        Template(frame.value(ANYTHING, BEFORE_HOLE), _ACCOUNT),
        FreeKeyTemplates(
            Template(last, _ACCOUNT), Template(early, _ACCOUNT, has_exact_holes=False)
        ),
    )
