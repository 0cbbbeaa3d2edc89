"""Optional, for budgets: states that know how far their end is. For any other it is searched."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from guided.fsm.language.lexer import LexerState
from guided.fsm.language.parser import END, ParserState

MAX_CHARACTER_BYTES = 12  # as two escaped surrogates

# A distance edge passes over a lexeme, as an edge does, or over any text of so many bytes.
Span: TypeAlias = "LexerState | bytes | float"
DistanceEdges: TypeAlias = "Sequence[tuple[Span, ParserState]]"
# A short way to finish from a parser state, or no bytes if none is known.
TextFrom: TypeAlias = "Callable[[ParserState], bytes]"


class HasLength(LexerState):
    __slots__ = ("length",)

    length: float  # set once `length_of` has found it

    def shortest(self) -> int:
        """The fewest characters that complete the lexeme."""
        raise NotImplementedError

    def min_bytes(self) -> float | None:
        """The bytes of the shortest completion, if they are known without following it."""
        return None

    def max_min_bytes(self) -> float:
        """A bound on `min_bytes` for every state that this one leads to."""
        return math.inf


def shortest(lexer: LexerState) -> int:
    """As `HasLength.shortest`. The search takes each byte for a character."""
    if isinstance(lexer, HasLength):
        return lexer.shortest()
    level = {lexer}
    seen, length = set(level), 0
    while not any(state.accepting for state in level):
        level = {
            target
            for state in level
            for target in (state.transitions or state.expand()).targets
            if target is not None and target not in seen
        }
        if not level:
            raise ValueError("a lexer state cannot reach an accepting one")
        seen |= level
        length += 1
    return length


class HasDistance(ParserState):
    __slots__ = ()

    def distance_edges(self) -> DistanceEdges:
        """Ways towards the end, the shortest among them. They must never lead in a circle.

        A budget asks at every step, so skip what is cheaply known: an object that lacks only
        `,"a":0}` gives `(7, then)`.
        """
        raise NotImplementedError


def distance_edges(parser: ParserState) -> DistanceEdges:
    if isinstance(parser, HasDistance):
        return parser.distance_edges()
    return ((0, END),) if parser.can_end else parser.expand()[:1]


class HasShortcut(ParserState):
    """Each parser state on its way to the end is dear to make, so it writes that way itself."""

    __slots__ = ()

    def shortcut(self, text_from: TextFrom) -> tuple[bytes, ParserState] | None:
        """The start of a shortest completion, and a parser state with some ways on from there."""
        raise NotImplementedError


class OneOfMany(HasDistance):
    """Within a value that has a state for each token, as a unique number has.

    Nearly all such states can finish the way that one shared state does, which is worked out once.
    """

    __slots__ = ()

    def way_out(self) -> tuple[bytes, ParserState]:
        """A short end for the value, and the shared state after it."""
        raise NotImplementedError

    def goes_with(self, later: bytes) -> bool:
        """Whether `later`, which finishes from the shared state, does so after `way_out` too."""
        raise NotImplementedError
