"""The texts of a part but for the empty one, which in a loop would lead back to where it began."""

from __future__ import annotations

from collections.abc import Collection

from guided.fsm.language.lookups import Destinations, Lookup
from guided.fsm.language.parser import END, Capture, DistanceEdges, Edges, ParserState
from guided.util.work import tick

# A long text may pass through any number of parser states.
_MAX_KNOWN = 4096


class NonEmpty:
    """Walks a part's own parser states, and adds `then` wherever it may end after some text."""

    def __init__(self, then: ParserState) -> None:
        self.then = then
        self._known: dict[ParserState, ParserState] = {}

    def wrap(self, parser: ParserState) -> ParserState:
        if isinstance(parser, Lookup):
            return Lookup(parser.entries, _DestinationsWithin(parser.destinations, self))
        if isinstance(parser, Capture):
            return _CaptureWithin(parser, self)
        if len(self._known) > _MAX_KNOWN:
            self._known.clear()
        return self._known.get(parser) or self._known.setdefault(parser, _Within(parser, self))

    def edges_from(self, parser: ParserState) -> Edges:
        tick()
        return tuple([(lexer, self.wrap(target)) for lexer, target in parser.expand()])


class _Within(ParserState):
    __slots__ = ("inner", "part")

    def __init__(self, inner: ParserState, part: NonEmpty) -> None:
        self.edges = None
        self.inner = inner
        self.part = part

    @property
    def can_end(self) -> bool:  # type: ignore[override]
        return self.inner.can_end and self.part.then.can_end

    def find_edges(self) -> Edges:
        leaving = self.part.then.expand() if self.inner.can_end else ()
        return leaving + self.part.edges_from(self.inner)

    def distance_edges(self) -> DistanceEdges:
        if self.inner is END:
            return ((0, self.part.then),)
        return [(span, self.part.wrap(then)) for span, then in self.inner.distance_edges()]


class _DestinationsWithin(Destinations):
    __slots__ = ("inner", "part")

    def __init__(self, inner: Destinations, part: NonEmpty) -> None:
        self.inner = inner
        self.part = part

    def after_word(self, number: int) -> ParserState:
        return self.part.wrap(self.inner.after_word(number))

    def farthest(self) -> ParserState:
        return self.part.wrap(self.inner.farthest())


class _CaptureWithin(Capture):
    __slots__ = ("decode", "delimiter", "inner", "part", "pending")

    def __init__(self, inner: Capture, part: NonEmpty) -> None:
        self.inner = inner
        self.part = part
        self.delimiter, self.decode, self.pending = inner.delimiter, inner.decode, inner.pending

    def special_cases(self) -> Collection[str]:
        return self.inner.special_cases()

    def read(self, data: bytes) -> ParserState:
        return self.part.wrap(self.inner.read(data))

    def finish(self, data: bytes) -> ParserState | None:
        reached = self.inner.finish(data)
        return reached and self.part.wrap(reached)

    def default(self) -> ParserState:
        return self.part.wrap(self.inner.default())
