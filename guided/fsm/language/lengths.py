"""How many bytes it takes to finish a lexeme, or the whole text.

A length is *sure* if it is a whole number: a completion that short exists, and has only bytes that
every byte-level vocabulary holds. Any other has `DOUBT` added, which sums and minima then carry
along at no cost.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import cast

from guided.errors import LimitError
from guided.fsm.language.captures import Capture, fresh_texts
from guided.fsm.language.counted import Counted
from guided.fsm.language.lexer import LexerState
from guided.fsm.language.measures import HasLength, Span, distance_edges, shortest
from guided.fsm.language.parser import END, ParserState
from guided.fsm.language.tables import TableState
from guided.fsm.language.templates import Hole
from guided.fsm.language.tokens import WholeToken
from guided.util.ageing import AUTOMATA
from guided.util.memo import STATES, CacheAccount

DOUBT = 2.0**-24
# No longer completion is ever written out, so none counts as known.
MAX_LENGTH = 1 << 18
# Where a lexer state cannot say its length outright, it is followed for at most this far.
_MAX_FOLLOWED = 4096

# In the order in which a completion prefers them: runs of the first few make long tokens.
COMMON_BYTES = bytes(
    dict.fromkeys(
        [
            *b"a0 ",
            *range(ord("b"), ord("z") + 1),
            *range(0x20, ord("\\")),
            *range(ord("\\") + 1, 0x7F),
            *b"\n\t\r",
            *range(0x80, 0xC0),
            *range(0xC2, 0xF1),
            ord("\\"),
        ]
    )
)
_IS_COMMON = bytes(byte in COMMON_BYTES for byte in range(256))
PREFERRED_BYTES = bytes(dict.fromkeys([*COMMON_BYTES, *range(256)]))

_shortest_texts: dict[LexerState, bytes] = {}


def is_sure(length: float) -> bool:
    return length % 1 == 0 and length <= MAX_LENGTH


def length_of(lexer: LexerState | bytes) -> float:
    """The length of the completion that `best_step` leads along."""
    if isinstance(lexer, bytes):
        return len(lexer) + DOUBT if 0 in lexer.translate(_IS_COMMON) else len(lexer)
    path: list[tuple[LexerState, float]] = []
    while (length := _known_length(lexer)) is None:
        byte, rest = best_step(lexer)
        path.append((lexer, 1 if byte in COMMON_BYTES else 1 + DOUBT))
        lexer = rest
    for passed, step in reversed(path):
        length += step
        if isinstance(passed, HasLength):
            passed.length = length
    return length


def _known_length(lexer: LexerState) -> float | None:
    """None if the lexer state has to be followed."""
    length: float | None = 0 if lexer.accepting else getattr(lexer, "length", None)
    if length is None and isinstance(lexer, HasLength):
        length = lexer.min_bytes()
        if length is None and lexer.shortest() > _MAX_FOLLOWED:
            length = lexer.shortest() + DOUBT
        if length is not None:
            lexer.length = length
    return length


def best_step(lexer: LexerState) -> tuple[int, LexerState]:
    """The byte that brings a lexer state nearest to its end, and what is then left."""
    base = lexer.base if isinstance(lexer, Counted) else lexer
    # A budget asks thousands of a table's states, and most have no transitions yet.
    if isinstance(base, TableState) and (
        step := base.step_within(shortest(lexer), PREFERRED_BYTES)
    ):
        byte, rest = step
        if isinstance(lexer, Counted):
            rest = cast(LexerState, lexer.after(rest, rest.ends_character))
        return byte, rest
    table, targets = lexer.transitions or lexer.expand()
    moves = PREFERRED_BYTES.translate(table)
    *_, rank, rest = min(
        # Within a character, `shortest` still counts it.
        (shortest(target) + target.ends_character, not target.ends_character, rank, target)
        for move, target in enumerate(targets)
        if target is not None and (rank := moves.find(move)) >= 0
    )
    return PREFERRED_BYTES[rank], rest


def shortest_text(lexer: LexerState | bytes) -> bytes:
    """The completion that `best_step` leads along."""
    if isinstance(lexer, bytes):
        return lexer
    text, rest = b"", lexer
    while (known := b"" if rest.accepting else _shortest_texts.get(rest)) is None:
        byte, rest = best_step(rest)
        text += bytes([byte])
    if not text:
        return known
    return AUTOMATA.store(_shortest_texts, lexer, text + known, 150 + len(text) + len(known))


_MAX_STEPS = 1_000_000


class Distances:
    """The bytes from each parser state to the end: the least sum of its distance edges."""

    def __init__(
        self, account: CacheAccount, has_token: Callable[[WholeToken, ParserState], bool] | None
    ) -> None:
        self._account = account
        self._has_token = has_token
        self.known: dict[ParserState, float] = {}

    def of(self, parser: ParserState) -> float:
        """A loop, since what follows a parser state may be nested any number of levels deep."""
        known = self.known
        distance = 0 if parser is END else known.get(parser)
        if distance is not None:
            return distance
        # A parser state, its distance edges yet to be summed, its best sum, and the span in hand.
        waiting: list[tuple[ParserState, Iterator[tuple[Span, ParserState]], float, float]] = []
        ways, best = iter(distance_edges(parser)), math.inf
        for _ in range(_MAX_STEPS):
            for span, then in ways:
                if not isinstance(span, (int, float)):
                    span, then = self.measure(span, then)
                beyond = 0 if then is END else known.get(then)
                if beyond is None:
                    waiting.append((parser, ways, best, span))
                    parser, ways, best = then, iter(distance_edges(then)), math.inf
                    break
                if span + beyond < best:
                    best = span + beyond
            else:
                beyond = self._account.store(known, parser, best, 300)
                if not waiting:
                    return beyond
                parser, ways, best, span = waiting.pop()
                best = min(best, span + beyond)
        raise LimitError(f"measuring the shortest output takes over {_MAX_STEPS:,} steps")

    def measure(self, span: LexerState | bytes, then: ParserState) -> tuple[float, ParserState]:
        """The length of an edge, and a parser state that tells the rest."""
        if isinstance(span, Hole):
            return 0, END
        if isinstance(span, WholeToken):
            if self._has_token is None:
                return 1 + DOUBT, then
            return 1 if self._has_token(span, then) else math.inf, then
        if not isinstance(then, Capture):
            return length_of(span), then
        length = fresh_texts(span).length + 1
        return length if length < math.inf else length_of(span) + DOUBT, then.default()


def distance_of(parser: ParserState) -> float:
    """The distance to the end, with no vocabulary in view."""
    return Distances(CacheAccount(STATES), None).of(parser)
