"""Writes out a short way to finish from a position."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple, cast

from guided.fsm.budget.tails import NO_WAY, NOTHING_LEFT, Tail, Tails
from guided.fsm.budget.texts import distinct_texts
from guided.fsm.distances import Distances
from guided.fsm.lengths import MAX_LENGTH, is_sure, length_of
from guided.fsm.lexeme import Lexeme
from guided.fsm.lookups import without_lookups
from guided.fsm.memo import Ledger
from guided.fsm.position import Edge, OneOfMany, Position, Reader
from guided.fsm.pruning import Pruner
from guided.fsm.tokens import TokenTable

NO_TEXTS: frozenset[str] = frozenset()


class Route(NamedTuple):
    tail: Tail
    texts: frozenset[str]  # what it gives the readers on its way


_ARRIVED = Route(NOTHING_LEFT, NO_TEXTS)
_LOST = Route(NO_WAY, NO_TEXTS)


class Routes:
    """Each choice depends on its position alone, so no memo can change a route."""

    def __init__(
        self, table: TokenTable, distances: Distances, pruner: Pruner | None, ledger: Ledger
    ) -> None:
        self._table = table
        self._distances = distances
        self._pruner = pruner
        self._ledger = ledger
        self.tails = Tails(table.scanner, ledger)
        self._known: dict[frozenset[str], dict[Position, Route]] = {}

    def from_position(self, position: Position, avoided: frozenset[str] = NO_TEXTS) -> Route:
        """Take the edge that looks best, time after time. No reader gets an `avoided` text."""
        known = self._known.get(avoided) or self._ledger.store(self._known, avoided, {}, 300)
        path: list[tuple[Position, Lexeme | bytes, str | None]] = []
        # Distances that are in doubt may lead astray.
        patience = 100 + 4 * self._distances.of(position)
        while (route := known.get(position)) is None:
            if position.can_end:
                route = _ARRIVED
                break
            edge = self._best_edge(position) if len(path) < patience else None
            step = edge and self._cross(*edge, avoided)
            if step is None:
                return _LOST
            path.append((position, *step[:2]))
            position = step[2]
        for passed, piece, text in reversed(path):
            texts = route.texts if text is None else route.texts | {text}
            route = Route(self.tails.before(piece, route.tail), texts)
            self._ledger.store(known, passed, route, 200 + 40 * len(texts))
        return route

    def tail_from(self, position: Position, avoided: frozenset[str] = NO_TEXTS) -> Tail:
        return self.shared_tail(position, avoided) or self.from_position(position, avoided).tail

    def shared_tail(self, position: Position, avoided: frozenset[str] = NO_TEXTS) -> Tail | None:
        """For one of many: the way to finish that it has in common with the others, if it holds."""
        if not isinstance(position, OneOfMany):
            return None
        text, shared = position.way_out()
        later = self.from_position(shared, avoided).tail
        tail = self.tails.before(text, later)
        holds = tail.count < math.inf and position.goes_with(self.tails.text(later))
        return tail if holds else None

    def from_stand_in(self, position: Position) -> Iterator[Tail]:
        """Tails of which one is sure to hold, whichever text `position` stands in for.

        That text may be one that a later reader then refuses, but not on both of two routes that
        have no text in common.
        """
        route = self.from_position(position)
        yield route.tail
        if route.texts:
            yield self.from_position(position, route.texts).tail

    def from_thread(self, thread: Edge, avoided: frozenset[str] = NO_TEXTS) -> Tail:
        lexeme, position = thread
        tail = NO_WAY
        if length_of(lexeme) <= MAX_LENGTH and (step := self._cross(*thread, NO_TEXTS)):
            tail = self.tails.before(step[0], self.tail_from(step[2], avoided))
        if tail.count < math.inf or self._distances.of(position.stand_in()) > MAX_LENGTH:
            return tail
        is_complete = lexeme == b"" or (isinstance(lexeme, Lexeme) and lexeme.accepting)
        threads = position.expand() if is_complete else ()
        if lexeme and length_of(lexeme) <= MAX_LENGTH:
            threads += (thread,)
        return next(filter(None, map(self._searched, threads)), NO_WAY)

    def _searched(self, thread: Edge) -> Tail | None:
        """The slow way round, for where the vocabulary cannot spell the shortest text."""
        if self._pruner is not None and not self._pruner.can_finish((thread,), False):
            return None
        pieces = self._table.speller.pieces_to_finish(thread)
        tail = NOTHING_LEFT
        for piece in reversed(pieces):
            tail = self.tails.before(piece, tail)
        return tail if pieces else None

    def _best_edge(self, position: Position) -> Edge | None:
        distances = self._distances
        distance = distances.of(position)
        promised = is_sure(distance)
        best: tuple[bool, bool, float] = (True, True, math.inf)
        best_edge = None
        for edge in without_lookups(position.expand()):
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
        self, lexeme: Lexeme | bytes, position: Position, avoided: frozenset[str]
    ) -> tuple[Lexeme | bytes, str | None, Position] | None:
        """What to write for an edge, what a reader takes that to mean, and where it leads."""
        if not position.reads:
            return lexeme, None, position
        reader = cast(Reader, position)
        awaited = set(reader.awaited())
        last_resort = None
        for text, meaning in distinct_texts(cast(Lexeme, lexeme), reader, self._table.single_bytes):
            if meaning not in avoided and (reached := reader.finish(text)) is not None:
                if meaning not in awaited:
                    return text, meaning, reached
                last_resort = last_resort or (text, meaning, reached)
        return last_resort
