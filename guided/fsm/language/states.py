"""Ready-made states, which most front ends need."""

from __future__ import annotations

from collections.abc import Sequence

from guided.fsm.language.hints import HasParts, HeadAndTail, merge_edges
from guided.fsm.language.lexer import LexerState, Transitions
from guided.fsm.language.measures import DistanceEdges, HasDistance, HasLength
from guided.fsm.language.parser import END, Edges, ParserState
from guided.util.ageing import AUTOMATA, Interned


class Fixed(HasDistance):
    """A parser state whose edges are known in advance."""

    __slots__ = ("can_end",)

    def __init__(self, edges: Edges, can_end: bool = False) -> None:
        self.edges = edges
        self.can_end = can_end

    def distance_edges(self) -> DistanceEdges:
        return ((0, END),) if self.can_end else self.expand()


class Before(HasDistance):
    """Before any one of `lexers`, or if `optional` none, on the way to `then`."""

    __slots__ = ("lexers", "optional", "then")

    def __init__(
        self, lexers: Sequence[LexerState | bytes], optional: bool, then: ParserState
    ) -> None:
        self.edges = None
        self.lexers = lexers
        self.optional = optional
        self.then = then

    @property
    def can_end(self) -> bool:  # type: ignore[override]
        return self.optional and self.then.can_end

    def find_edges(self) -> Edges:
        own = tuple([(lexer, self.then) for lexer in self.lexers])
        return self.then.expand() + own if self.optional else own

    def distance_edges(self) -> DistanceEdges:
        return [(span, self.then) for span in ((0,) if self.optional else self.lexers)]


class Union(HasDistance):
    """Any of several parser states."""

    __slots__ = ("_can_end", "members")

    def __init__(self, members: Sequence[ParserState]) -> None:
        self.edges = None
        self._can_end: bool | None = None
        self.members: dict[ParserState, None] = {}
        for member in members:
            self.members.update(member.members if isinstance(member, Union) else {member: None})

    @property
    def can_end(self) -> bool:  # type: ignore[override]
        if self._can_end is None:  # kept, or a row of unions would double the work at each
            self._can_end = any(member.can_end for member in self.members)
        return self._can_end

    def find_edges(self) -> Edges:
        return merge_edges([edge for member in self.members for edge in member.expand()])

    def distance_edges(self) -> DistanceEdges:
        return [(0, member) for member in self.members]


def any_parser_state(parsers: Sequence[ParserState]) -> ParserState | None:
    return Union(parsers) if len(parsers) > 1 else parsers[0] if parsers else None


class Prefixed(HasLength, HasParts):
    """One byte, such as an opening quote, and then another lexer state."""

    __slots__ = ("byte", "rest")

    def __init__(self, byte: int, rest: HasLength) -> None:
        super().__init__(accepting=False)
        self.byte = byte
        self.rest = rest

    def find_transitions(self) -> Transitions:
        return Transitions(bytes(self.byte) + b"\1" + bytes(255 - self.byte), (None, self.rest))

    def parts(self) -> Sequence[HeadAndTail]:
        return ((bytes([self.byte]), self.rest),)

    def shortest(self) -> int:
        return self.rest.shortest()

    def min_bytes(self) -> float | None:
        length = self.rest.min_bytes()
        return None if length is None else length + 1

    def max_min_bytes(self) -> float:
        return self.rest.max_min_bytes() + 1


_prefixed: Interned[tuple[int, int], LexerState] = Interned()


def prefixed(byte: int, rest: HasLength) -> LexerState:
    key = (byte, id(rest))
    return _prefixed.get(key) or AUTOMATA.store(_prefixed, key, Prefixed(byte, rest), 200)
