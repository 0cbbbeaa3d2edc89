"""What arrays and objects have in common while they are being written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from typing import ClassVar, Generic, TypeVar, cast

from guided.fsm.language import ParserState
from guided.fsm.language.hints import HasUnavoidableBytes, Mergeable
from guided.fsm.language.measures import DistanceEdges
from guided.fsm.language.states import Union
from guided.schema.algebra.ir import Schema
from guided.schema.json.punctuation import Punctuation

ShapeType = TypeVar("ShapeType")

# Values hold containers and containers values. Handing this down keeps the imports one way.
MakeValue = Callable[[Schema, ParserState, Punctuation, int], ParserState]


class Frame(Generic[ShapeType]):
    """One container of a document. `then` is where its end leads, so no stack is needed."""

    __slots__ = ("depth", "make_value", "punctuation", "shape", "then")

    closer: ClassVar[bytes]

    def __init__(
        self,
        shape: ShapeType,
        then: ParserState,
        punctuation: Punctuation,
        depth: int,
        make_value: MakeValue,
    ) -> None:
        self.shape = shape
        self.then = then
        self.punctuation = punctuation
        self.depth = depth
        self.make_value = make_value
        self.prepare()

    def prepare(self) -> None:
        """Set up what the kind of container needs besides."""

    def value(self, schema: Schema, then: ParserState) -> ParserState:
        return self.make_value(schema, then, self.punctuation, self.depth)

    def edge_past_end(self, length: float) -> DistanceEdges:
        """The distance edge over `length` bytes and then the closing bracket."""
        return ((length + 1 + self.punctuation.doubt, self.then),)

    def leading_to(self, then: ParserState) -> Frame[ShapeType]:
        return type(self)(self.shape, then, self.punctuation, self.depth, self.make_value)


class InFrame(HasUnavoidableBytes, Mergeable):
    """A parser state within a container. Equal ones merge, whatever follows the container."""

    __slots__ = ("frame",)

    frame: Frame  # type: ignore[type-arg]

    def unavoidable_bytes(self) -> bytes:
        return self.frame.closer

    def merged(self, others: Sequence[ParserState]) -> ParserState:
        thens = [cast(InFrame, each).frame.then for each in (self, *others)]
        if all(then is thens[0] for then in thens):
            return self
        merged = copy(self)
        merged.edges = None
        merged.frame = self.frame.leading_to(Union(thens))
        return merged
