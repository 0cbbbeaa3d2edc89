"""Writes out a short way to finish a text, and counts the fewest tokens that spell it."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from functools import lru_cache
from heapq import heappop, heappush
from typing import NamedTuple, cast

from guided.fsm.gaps.pruning import Pruner
from guided.fsm.language.lengths import (
    MAX_LENGTH,
    PREFERRED_BYTES,
    Distances,
    best_step,
    is_sure,
    length_of,
)
from guided.fsm.language.lexer import Lexeme, WholeToken
from guided.fsm.language.lookups import without_lookups
from guided.fsm.language.parser import Edge, OneOfMany, Position, Reader
from guided.fsm.scan.scanner import Scanner
from guided.fsm.scan.trie import ROOT
from guided.fsm.state import TokenTable
from guided.util.memo import Ledger

_NO_BYTE = -1


class Tail:
    """A byte, and the `rest`. Linked, so that completions that end alike are counted once.

    It takes `count` tokens, or infinitely many if none can begin here: `token`, and then `after`.
    """

    __slots__ = ("after", "byte", "count", "rest", "token")

    rest: Tail
    after: Tail

    def __init__(self, byte: int, count: float) -> None:
        self.byte = byte
        self.count = count
        self.token = -1


NOTHING_LEFT = Tail(_NO_BYTE, 0)
# An end token that the constraint names is end-of-sequence itself, which no tail counts.
_ONLY_AN_END = Tail(_NO_BYTE, 0)
NO_WAY = Tail(_NO_BYTE, math.inf)


def shorter(first: Tail, second: Tail) -> Tail:
    return second if second.count < first.count else first


class Tails:
    """Builds tails from back to front."""

    def __init__(self, scanner: Scanner, ledger: Ledger) -> None:
        self._scanner = scanner
        self._ledger = ledger
        self._known: dict[Hashable, Tail] = {}
        self._texts: dict[Tail, bytes] = {}

    def text(self, tail: Tail) -> bytes:
        """Its bytes, up to the first token that has none."""
        known = self._texts.get(tail)
        if known is None:
            found, cursor = bytearray(), tail
            while cursor.byte != _NO_BYTE:
                found.append(cursor.byte)
                cursor = cursor.rest
            known = self._ledger.store(self._texts, tail, bytes(found), 150 + len(found))
        return known

    def before(self, piece: Lexeme | bytes, tail: Tail) -> Tail:
        """A short text of `piece`, and then `tail`."""
        if tail is NO_WAY or piece == b"":
            return tail
        known = self._known.get((piece, tail))
        if known is not None:
            return known
        if isinstance(piece, WholeToken):
            return self._ledger.store(self._known, (piece, tail), self._whole(piece, tail), 250)
        if isinstance(piece, bytes):
            longer = tail
            for byte in reversed(piece):
                longer = self._prepend(byte, longer)
            return self._ledger.store(self._known, (piece, tail), longer, 150 + 90 * len(piece))
        path = []
        while not piece.accepting and (known := self._known.get((piece, tail))) is None:
            byte, rest = best_step(piece)
            path.append((piece, byte))
            piece = rest
        longer = known or tail
        for piece, byte in reversed(path):
            longer = self._prepend(byte, longer)
            self._ledger.store(self._known, (piece, tail), longer, 250)
        return longer

    def _prepend(self, byte: int, rest: Tail) -> Tail:
        trie = self._scanner.trie
        find, first_child, token_at = trie.labels.find, trie.first_child, trie.token
        tail = Tail(byte, math.inf)
        tail.rest = rest
        node, cursor = ROOT, tail
        while cursor.byte != _NO_BYTE:
            node = find(cursor.byte, first_child[node], first_child[node + 1])
            if node < 0:
                break
            cursor = cursor.rest
            if token_at[node] >= 0 and cursor.count + 1 <= tail.count:
                tail.count, tail.token, tail.after = cursor.count + 1, token_at[node], cursor
        return tail

    def _whole(self, lexeme: WholeToken, rest: Tail) -> Tail:
        scanner = self._scanner
        if rest is NOTHING_LEFT and scanner.ends_of(lexeme):
            return _ONLY_AN_END
        scan = scanner.scan(scanner.root, lexeme)
        tokens = scanner.rows.tokens(scan.row) if scan.row else scan.few
        if not tokens:
            return NO_WAY
        tail = Tail(_NO_BYTE, rest.count + 1)
        tail.token, tail.after = min(tokens), rest
        return tail


_MAX_STEPS = 200_000


def distinct_texts(
    lexeme: Lexeme, reader: Reader, single_bytes: frozenset[int]
) -> Iterator[tuple[bytes, str]]:
    """One completion for each meaning, and that meaning, shortest first."""
    meanings = set()
    # An entry holds all the bytes that lead to one lexeme, and gives them up one at a time.
    queue: list[tuple[float, int, bytes, bytes, Lexeme]] = [(0, 0, b"", b"", lexeme)]
    pushed = 0
    while queue and pushed < _MAX_STEPS:
        total, rank, before, choices, lexeme = heappop(queue)
        if len(choices) > 1:
            heappush(queue, (total, rank, before, choices[1:], lexeme))
        text = before + choices[:1]
        if lexeme.accepting:
            meaning = reader.decode(reader.pending + text)
            if meaning is not None and meaning not in meanings:
                meanings.add(meaning)
                yield text, meaning
            continue
        table, targets = lexeme.moves or lexeme.expand()
        # Of equal totals the newest goes first, so that the search dives rather than spreads.
        for move, leading in reversed(_bytes_by_move(table, single_bytes)):
            if (target := targets[move]) is not None:
                pushed += 1
                total = len(text) + 1 + length_of(target)
                heappush(queue, (total, -pushed, text, leading, target))


@lru_cache(maxsize=1024)
def _bytes_by_move(table: bytes, single_bytes: frozenset[int]) -> tuple[tuple[int, bytes], ...]:
    """The preferred come first. Many lexemes have the same table."""
    by_move: dict[int, bytearray] = {}
    for byte in PREFERRED_BYTES:
        if table[byte] and byte in single_bytes:
            by_move.setdefault(table[byte], bytearray()).append(byte)
    return tuple((move, bytes(leading)) for move, leading in by_move.items())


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
