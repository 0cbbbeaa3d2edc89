"""Chooses the way to finish from each parser state, which `builder.py` then writes out."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache
from heapq import heappop, heappush
from typing import NamedTuple, cast

from guided.fsm.budget.builder import (
    NO_WAY,
    NOTHING_LEFT,
    Completion,
    CompletionBuilder,
)
from guided.fsm.gaps.pruning import Pruner
from guided.fsm.language import Edge, LexerState, ParserState
from guided.fsm.language.captures import Capture, default_of
from guided.fsm.language.counted import Counted
from guided.fsm.language.lengths import (
    MAX_LENGTH,
    PREFERRED_BYTES,
    Distances,
    is_sure,
    length_of,
)
from guided.fsm.language.listings import Owed, owed_by
from guided.fsm.language.lookups import without_lookups
from guided.fsm.language.measures import HasShortcut, OneOfMany
from guided.fsm.language.spans import Spans
from guided.fsm.language.tables import TableState
from guided.fsm.state import TokenTable
from guided.util.memo import CacheAccount

_MAX_STEPS = 200_000

_Crossing = tuple[LexerState | bytes, str | None, ParserState]


def distinct_texts(
    lexer: LexerState, capture: Capture, single_bytes: frozenset[int]
) -> Iterator[tuple[bytes, str]]:
    """One completion for each meaning, and that meaning, shortest first."""
    meanings = set()
    if isinstance(lexer, Spans) and single_bytes.issuperset(lexer.document.used_bytes):
        for text in lexer.texts():
            meaning = capture.decode(capture.pending + text)
            if meaning is not None and meaning not in meanings:
                meanings.add(meaning)
                yield text, meaning
        return
    # An entry holds all the bytes that lead to one lexer state, and gives them up one at a time.
    queue: list[tuple[float, int, bytes, bytes, LexerState]] = [(0, 0, b"", b"", lexer)]
    pushed = 0
    while queue and pushed < _MAX_STEPS:
        total, rank, before, choices, lexer = heappop(queue)
        if len(choices) > 1:
            heappush(queue, (total, rank, before, choices[1:], lexer))
        text = before + choices[:1]
        if lexer.accepting:
            meaning = capture.decode(capture.pending + text)
            if meaning is not None and meaning not in meanings:
                meanings.add(meaning)
                yield text, meaning
            continue
        table, targets = lexer.transitions or lexer.expand()
        # Of equal totals the newest goes first, so that the search dives rather than spreads.
        for move, leading in reversed(_bytes_by_move(table, single_bytes)):
            if (target := targets[move]) is not None:
                pushed += 1
                total = len(text) + 1 + length_of(target)
                heappush(queue, (total, -pushed, text, leading, target))


@lru_cache(maxsize=1024)
def _bytes_by_move(table: bytes, single_bytes: frozenset[int]) -> tuple[tuple[int, bytes], ...]:
    """The preferred come first. Many lexer states have the same table."""
    by_move: dict[int, bytearray] = {}
    for byte in PREFERRED_BYTES:
        if table[byte] and byte in single_bytes:
            by_move.setdefault(table[byte], bytearray()).append(byte)
    return tuple((move, bytes(leading)) for move, leading in by_move.items())


def _is_within_reach(lexer: LexerState | bytes) -> bool:
    """A table bounds all its states at once, and a mask may leave thousands of them."""
    if isinstance(lexer, Counted) and isinstance(lexer.base, TableState):
        return lexer.max_min_bytes() <= MAX_LENGTH or length_of(lexer) <= MAX_LENGTH
    return length_of(lexer) <= MAX_LENGTH


NO_TEXTS: frozenset[str] = frozenset()


class _Path(NamedTuple):
    completion: Completion
    texts: frozenset[str]  # what it gives the captures on its way


_ARRIVED = _Path(NOTHING_LEFT, NO_TEXTS)
_LOST = _Path(NO_WAY, NO_TEXTS)


class Completions:
    """Each choice depends on its parser state alone, so no memo can change a completion."""

    def __init__(
        self, table: TokenTable, distances: Distances, pruner: Pruner | None, account: CacheAccount
    ) -> None:
        self._table = table
        self._distances = distances
        self._pruner = pruner
        self._spells_shortest = table.has_common_bytes and not pruner
        self._account = account
        self.builder = CompletionBuilder(table.scanner, account)
        self._known: dict[frozenset[str], dict[ParserState, _Path]] = {}

    def from_state(self, parser: ParserState, avoided: frozenset[str] = NO_TEXTS) -> _Path:
        """Take the edge that looks best, time after time. No capture gets an `avoided` text."""
        known = self._known.get(avoided) or self._account.store(self._known, avoided, {}, 300)
        path: list[tuple[ParserState, LexerState | bytes, str | None]] = []
        # Distances that are in doubt may lead astray.
        patience = 100 + 4 * self._distances.of(parser)
        while (way := known.get(parser)) is None:
            if parser.can_end:
                way = _ARRIVED
                break
            if (owed := self.owed_by(parser)) is not None:
                way = self._paying(owed, avoided)
                self._account.store(known, parser, way, 400 + 8 * owed.count + 40 * len(way.texts))
                break
            edge = self._best_edge(parser) if len(path) < patience else None
            step = edge and self._cross(*edge, avoided)
            if step is None:
                return _LOST
            path.append((parser, *step[:2]))
            parser = step[2]
        for passed, piece, text in reversed(path):
            texts = way.texts if text is None else way.texts | {text}
            way = _Path(self.builder.before(piece, way.completion), texts)
            self._account.store(known, passed, way, 200 + 40 * len(texts))
        return way

    def owed_by(self, parser: ParserState) -> Owed | None:
        """None too if the vocabulary may be unable to spell the shortest values."""
        return owed_by(parser) if self._spells_shortest else None

    def _paying(self, owed: Owed, avoided: frozenset[str]) -> _Path:
        later, listing = self.from_state(owed.then, avoided), owed.listing
        texts = later.texts
        if owed.are_captured:
            owed = owed._replace(free=owed.free[~listing.spells(avoided).take(owed.free)])
            texts |= {str(listing.values[number]) for number in owed.free[: owed.count].tolist()}
        return _Path(self.builder.before_values(owed, later.completion), texts)

    def completion_from(
        self, parser: ParserState, avoided: frozenset[str] = NO_TEXTS
    ) -> Completion:
        return (
            self.shared_completion(parser, avoided) or self.from_state(parser, avoided).completion
        )

    def shared_completion(
        self, parser: ParserState, avoided: frozenset[str] = NO_TEXTS
    ) -> Completion | None:
        """For one of many: the way to finish that it has in common with the others, if it holds."""
        if not isinstance(parser, OneOfMany):
            return None
        if self.owed_by(parser) is not None:
            return self.from_state(parser, avoided).completion
        text, shared = parser.way_out()
        later = self.from_state(shared, avoided).completion
        completion = self.builder.before(text, later)
        holds = completion.count < math.inf and parser.goes_with(self.builder.text(later))
        return completion if holds else None

    def from_default(self, parser: ParserState) -> Iterator[Completion]:
        """Completions of which one is sure to hold, whichever text `parser` stands in for.

        That text may be one that a later capture then refuses, but not on both of two completions
        that have no text in common.
        """
        way = self.from_state(parser)
        yield way.completion
        if way.texts:
            yield self.from_state(parser, way.texts).completion

    def from_thread(self, thread: Edge, avoided: frozenset[str] = NO_TEXTS) -> Completion:
        lexer, parser = thread
        completion = NO_WAY
        if step := self.cross_rest(thread):
            piece, later = step[0], self.completion_from(step[2], avoided)
            if isinstance(lexer, Spans) and isinstance(piece, bytes):
                completion = self.builder.before_span(lexer, piece, later)
            else:
                completion = self.builder.before(piece, later)
        if completion.count < math.inf or self._distances.of(default_of(parser)) > MAX_LENGTH:
            return completion
        is_complete = lexer == b"" or (isinstance(lexer, LexerState) and lexer.accepting)
        threads = parser.expand() if is_complete else ()
        if lexer and length_of(lexer) <= MAX_LENGTH:
            threads += (thread,)
        return next(filter(None, map(self._searched, threads)), NO_WAY)

    def cross_rest(self, thread: Edge) -> _Crossing | None:
        """As `_cross`, for what is left of a thread's lexeme, unless that is too long."""
        return self._cross(*thread, NO_TEXTS) if _is_within_reach(thread[0]) else None

    def _searched(self, thread: Edge) -> Completion | None:
        """The slow way round, for where the vocabulary cannot spell the shortest text."""
        if self._pruner is not None and not self._pruner.can_finish((thread,), False):
            return None
        pieces = self._table.speller.pieces_to_finish(thread)
        completion = NOTHING_LEFT
        for piece in reversed(pieces):
            completion = self.builder.before(piece, completion)
        return completion if pieces else None

    def _text_from(self, parser: ParserState) -> bytes:
        return self.builder.text(self.from_state(parser).completion)

    def _best_edge(self, parser: ParserState) -> Edge | None:
        has_shortcut = isinstance(parser, HasShortcut) and self._spells_shortest
        if has_shortcut and (shortcut := cast(HasShortcut, parser).shortcut(self._text_from)):
            return shortcut
        distances = self._distances
        distance = distances.of(parser)
        promised = is_sure(distance)
        best: tuple[bool, bool, float] = (True, True, math.inf)
        best_edge = None
        for edge in without_lookups(parser.expand(), only_nearest=not self._pruner):
            length, then = distances.measure(*edge)
            if length == 0:  # what lies beyond is among the edges too
                continue
            beyond = distances.of(then)
            total = length + beyond
            rank = (beyond >= distance, promised and not is_sure(total), total)
            if rank < best and total <= MAX_LENGTH:
                best, best_edge = rank, edge
                # Measuring the others may open every key of every object that could come.
                if not any(rank[:2]) and int(total) <= distance:
                    break
        return best_edge

    def _cross(
        self, lexer: LexerState | bytes, parser: ParserState, avoided: frozenset[str]
    ) -> _Crossing | None:
        """What to write for an edge, what a capture takes that to mean, and where it leads."""
        if not isinstance(parser, Capture):
            return lexer, None, parser
        capture = parser
        special_cases = set(capture.special_cases())
        last_resort = None
        for text, meaning in distinct_texts(
            cast(LexerState, lexer), capture, self._table.single_bytes
        ):
            if meaning not in avoided and (reached := capture.finish(text)) is not None:
                if meaning not in special_cases:
                    return text, meaning, reached
                last_resort = last_resort or (text, meaning, reached)
        return last_resort
