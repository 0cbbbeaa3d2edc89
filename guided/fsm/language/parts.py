"""A part of a constraint, watched from outside: to leave out its empty text, or to count tokens."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Sequence
from operator import attrgetter
from typing import cast
from weakref import ref

from guided.fsm.language.captures import Capture
from guided.fsm.language.hints import Mergeable
from guided.fsm.language.lookups import Destinations, Lookup
from guided.fsm.language.measures import DistanceEdges, HasDistance, distance_edges
from guided.fsm.language.parser import END, Edges, ParserState
from guided.util.work import tick

# A long text may pass through any number of parser states.
_MAX_KNOWN = 4096


class Part:
    """Walks a part's own parser states, and adds `then` wherever it may end.

    After `tokens_left` tokens have begun within it, it ends at the first token after which it can.
    """

    def __init__(self, then: ParserState, tokens_left: float = math.inf) -> None:
        self.then = then
        self.tokens_left = tokens_left
        self._known: dict[ParserState, ParserState] = {}
        self._next: ref[Part] | None = None  # weak, or the first count would keep all others alive

    def wrap(self, parser: ParserState) -> ParserState:
        if isinstance(parser, Lookup):
            return Lookup(parser.entries, _DestinationsWithin(parser.destinations, self))
        if isinstance(parser, Capture):
            return _CaptureWithin(parser, self)
        if len(self._known) > _MAX_KNOWN:
            self._known.clear()
        return self._known.get(parser) or self._known.setdefault(parser, _Within(parser, self))

    def edges_from(self, parser: ParserState) -> Edges:
        """They leave out the empty text, which in a loop would lead back to where it began."""
        tick()
        return tuple([(lexer, self.wrap(target)) for lexer, target in parser.expand()])

    def after_token(self) -> Part:
        if not 0 < self.tokens_left < math.inf:
            return self
        following = None if self._next is None else self._next()
        if following is None:
            following = Part(self.then, self.tokens_left - 1)
            self._next = ref(following)
        return following


def tokens_left(parser: ParserState) -> float:
    """How many more tokens may begin on an edge that leads to `parser`."""
    within = parser.destinations if isinstance(parser, Lookup) else parser
    if not isinstance(within, _Wrapped):
        return math.inf
    return min(within.part.tokens_left, tokens_left(within.inner))


def _after_token(parser: ParserState) -> ParserState:
    """Where an edge leads once one more token has begun on it."""
    if isinstance(parser, Lookup):
        return Lookup(parser.entries, cast(Destinations, _after_token(parser.destinations)))
    if not isinstance(parser, _Wrapped):
        return parser
    inner, part = _after_token(parser.inner), parser.part.after_token()
    if isinstance(parser, _DestinationsWithin):
        return _DestinationsWithin(cast(Destinations, inner), part)
    return part.wrap(inner)


def take_counted(threads: Edges, take: Callable[[Edges], tuple[Edges, bool]]) -> tuple[Edges, bool]:
    """What `take` leaves of the threads, less those of a part that has to end here."""
    counted = [(lexer, _after_token(parser)) for lexer, parser in threads]
    left, can_end = take(tuple([each for each in counted if tokens_left(each[1])]))
    last, last_can_end = take(tuple([each for each in counted if not tokens_left(each[1])]))
    beyond = tuple([each for each in last if tokens_left(each[1])])
    kept = beyond if beyond or last_can_end else last
    return tuple(dict.fromkeys(left + kept)), can_end or last_can_end


class _Wrapped(ParserState):
    __slots__ = ()

    inner: ParserState
    part: Part


class _Within(_Wrapped, HasDistance, Mergeable):
    __slots__ = ("inner", "part")

    def __init__(self, inner: ParserState, part: Part) -> None:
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
        return [(span, self.part.wrap(then)) for span, then in distance_edges(self.inner)]

    def merge_key(self) -> Hashable:
        return self.inner, self.part.then

    def merged(self, others: Sequence[ParserState]) -> ParserState:
        return max((self, *others), key=attrgetter("part.tokens_left"))


class _DestinationsWithin(_Wrapped, Destinations):
    __slots__ = ("inner", "part")

    inner: Destinations

    def __init__(self, inner: Destinations, part: Part) -> None:
        self.inner = inner
        self.part = part

    def after_word(self, number: int) -> ParserState:
        return self.part.wrap(self.inner.after_word(number))

    def nearest(self, words: int) -> int:
        return self.inner.nearest(words)

    def farthest(self) -> ParserState:
        return self.part.wrap(self.inner.farthest())


class _CaptureWithin(_Wrapped, Capture):
    __slots__ = ("decode", "delimiter", "inner", "part", "pending")

    inner: Capture

    def __init__(self, inner: Capture, part: Part) -> None:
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
