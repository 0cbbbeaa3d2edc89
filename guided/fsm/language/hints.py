"""Optional: what a state may tell the engine, so that a mask comes sooner. None changes a mask."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TypeAlias

from guided.fsm.language.lexer import LexerState
from guided.fsm.language.parser import Edge, Edges, ParserState
from guided.util.work import check_work

HeadAndTail: TypeAlias = "tuple[LexerState | bytes, LexerState | bytes]"

# Where there are more, one step may take long enough to need watching.
_MANY_EDGES = 64


class HasParts(LexerState):
    __slots__ = ()

    def parts(self) -> Sequence[HeadAndTail]:
        """The same language as a union of (head, tail) pairs, if those scan more cheaply.

        `[a-z]*@x` gives `[a-z]*` and `@x`. The head recurs in many patterns, so its scan is known.
        """
        raise NotImplementedError


class HasApproximations(LexerState):
    __slots__ = ()

    def approximations(self) -> tuple[LexerState, LexerState] | None:
        """A subset and a superset that other states share. If they scan alike, so does this.

        No token holds 90 words, so `(\\w+ ){0,90}` allows the tokens that `(\\w+ )*` does.
        """
        raise NotImplementedError


class HasUnavoidableBytes(ParserState):
    __slots__ = ()

    def unavoidable_bytes(self) -> bytes:
        """Some bytes that every way to finish has. Without them a search can stop at once."""
        raise NotImplementedError


def unavoidable_bytes(parser: ParserState) -> bytes:
    return parser.unavoidable_bytes() if isinstance(parser, HasUnavoidableBytes) else b""


class FollowsKey(ParserState):
    """It comes after a key that a schema declares, which drafts take for layout."""

    __slots__ = ()


class Mergeable(ParserState):
    __slots__ = ()

    def merge_key(self) -> Hashable:
        """States with equal keys differ only in what comes later, and can be `merged`."""
        return self

    def merged(self, others: Sequence[ParserState]) -> ParserState:
        """One state that allows whatever this one or any of `others` allows."""
        return self


def merge_key(parser: ParserState) -> Hashable:
    return parser.merge_key() if isinstance(parser, Mergeable) else parser


def merged(parser: ParserState, others: Sequence[ParserState]) -> ParserState:
    return parser.merged(others) if isinstance(parser, Mergeable) else parser


def merge_edges(edges: Sequence[Edge]) -> Edges:
    """Merge edges that share a lexer state, or nested ambiguity multiplies them without end."""
    if len(edges) > _MANY_EDGES:
        check_work()
    groups: dict[Hashable, list[Edge]] = {}
    for edge in edges:
        lexer, parser = edge
        groups.setdefault((lexer, merge_key(parser)), []).append(edge)
    return tuple(
        (first[0], merged(first[1], [parser for _, parser in others])) if others else first
        for first, *others in groups.values()
    )
