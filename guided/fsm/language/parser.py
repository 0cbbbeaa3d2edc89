"""Parser states: the points between two lexemes."""

from __future__ import annotations

from typing import TypeAlias

from guided.fsm.language.lexer import LexerState

Edge: TypeAlias = "tuple[LexerState | bytes, ParserState]"
Edges: TypeAlias = "tuple[Edge, ...]"


class ParserState:
    """A point from which the text can be completed. It holds all that follows it."""

    __slots__ = ("edges",)

    edges: Edges | None

    def __init__(self) -> None:
        self.edges = None

    can_end = False

    def find_edges(self) -> Edges:
        """Each lexeme that may come next, with the state after it.

        An edge reads at least one byte: if a lexeme may be empty, add the edges beyond it too.
        Always taking the first edge must lead to the end.
        """
        raise NotImplementedError

    def expand(self) -> Edges:
        """Find and keep the edges. Hot loops write `parser.edges or parser.expand()`."""
        edges = self.edges
        if edges is None:
            edges = self.edges = self.find_edges()
        return edges

    def clear(self) -> None:
        """Break any reference cycles. Called on a start state that is dropped, but may be used."""


class _End(ParserState):
    __slots__ = ()

    can_end = True

    def find_edges(self) -> Edges:
        return ()


END: ParserState = _End()
