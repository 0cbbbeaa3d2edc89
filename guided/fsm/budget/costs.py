"""How many more tokens an output needs, after each token of a part of a mask."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple, cast

from guided.fsm.budget.completions import (
    NO_WAY,
    NOTHING_LEFT,
    Routes,
    Tail,
    distinct_texts,
    shorter,
)
from guided.fsm.language.counted import Counted
from guided.fsm.language.lengths import MAX_LENGTH, Distances, is_sure, length_of
from guided.fsm.language.lexer import MAX_CHARACTER_BYTES, Lexeme, WholeToken
from guided.fsm.language.lookups import without_lookups
from guided.fsm.language.parser import Edges, Position, Reader
from guided.fsm.language.threads import feed
from guided.fsm.mask.assemble import Part, Trail, find_pieces
from guided.fsm.scan.scanner import Scanner
from guided.fsm.scan.token_groups import Endings, Group, endings_of
from guided.fsm.state import TokenTable

# Of the threads that look nearest to the end, this many have their completions written out.
_TRIED_THREADS = 3


class GroupNeeds(NamedTuple):
    endings: Endings
    needs: list[float]  # for each of its groups


class Needs:
    """Three answers, each closer and dearer than the last. All rest on a known completion."""

    def __init__(self, table: TokenTable, distances: Distances, routes: Routes) -> None:
        self._table = table
        self._distances = distances
        self._routes = routes

    def of_trail(self, scanner: Scanner, trail: Trail) -> float:
        """A bound in bytes for a whole mask."""
        most = -math.inf
        distances = self._distances.known
        if trail.parts and not self._table.has_common_bytes:
            return math.inf
        # Backwards, since a distance is quickest to find when the next one is known.
        for part in reversed(trail.parts):
            _, lexeme, position, scan, _ = part
            if type(lexeme) is bytes:
                reach = length_of(lexeme[1:])
            elif position.reads:
                reach = self._reach(scanner, Part._make(part))
                position = position.stand_in()
            # A scan may serve several lexemes, but nearly always it is the one that it served last.
            elif (known := scan.reach) is not None and known[0] is lexeme:
                reach = known[1]
            else:
                reach = self._reach(scanner, Part._make(part))
                scan.reach = (lexeme, reach)
            need = reach + (distances.get(position) or self._distances.of(position))
            if need % 1 != 0:
                return math.inf
            if need > most:
                most = need
        for sketch, (outline, beyond) in trail.sketches:
            if sketch.need is None:  # as far as the nearest hole
                inner = Trail(uses_outlines=False)
                find_pieces(scanner, outline.position.expand(), inner, sketch.spot)
                sketch.need = self.of_trail(scanner, inner)
            for position in beyond if sketch.need >= 0 else ():
                need = sketch.need + self._distances.of(position)
                if need % 1 != 0:
                    return math.inf
                if need > most:
                    most = need
        return most if most <= MAX_LENGTH else math.inf

    def in_bytes(self, scanner: Scanner, part: Part) -> float:
        """A bound for the whole part that takes a token for each byte, and writes nothing out."""
        bound = self._reach(scanner, part) + self._distances.of(part.position.stand_in())
        return bound if is_sure(bound) else math.inf

    def in_tokens(self, scanner: Scanner, part: Part) -> float:
        """A bound for the whole part that counts the tokens beyond its lexeme."""
        reach = self._reach(scanner, part)
        return reach + max(tail.count for tail in self._tails(part)) if is_sure(reach) else math.inf

    def _reach(self, scanner: Scanner, part: Part) -> float:
        """The most bytes that the part's lexeme may need after any of its tokens."""
        lexeme = part.lexeme
        if lexeme is None or not self._table.has_common_bytes:
            return math.inf
        if isinstance(lexeme, bytes):
            return length_of(lexeme[1:])
        if isinstance(lexeme, WholeToken):
            return 0
        if part.position.reads and (reach := lexeme.plenty().reach) < math.inf:
            return reach + MAX_CHARACTER_BYTES  # the rest of a character, and the delimiter
        reach = lexeme.reach()
        if part.position.reads and (awaited := cast(Reader, part.position).awaited()):
            return reach + MAX_CHARACTER_BYTES * (1 + max(map(len, awaited)))
        if reach < math.inf:
            return reach
        key = (Needs, _uncounted(lexeme), part.position.reads and lexeme)
        known = part.node.memo.get(key)
        if known is None:
            lengths = [length_of(rest) for rest, _ in _rests(scanner, part)[1] if rest is not None]
            known = max(lengths, default=0) if all(map(is_sure, lengths)) else math.inf
            scanner.ledger.store(part.node.memo, key, known, 200)
        return cast(float, known)

    def by_group(self, scanner: Scanner, part: Part) -> GroupNeeds:
        endings, rests = _rests(scanner, part)
        needs = [
            math.inf if rest is None else self._after_group(scanner, part, rest, group)
            for rest, group in rests
        ]
        return GroupNeeds(endings, needs)

    def _after_group(
        self, scanner: Scanner, part: Part, rest: Lexeme | bytes, group: Group
    ) -> float:
        position, tails = part.position, self._routes.tails
        if not position.reads and not part.is_assumed:
            return self._routes.from_thread((rest, position)).count
        if length_of(rest) > MAX_LENGTH:
            return math.inf
        spare: float = 0
        if position.reads and length_of(rest) and cast(Reader, position).awaited():
            reader = cast(Reader, position)
            within = _within(reader, part, scanner.tokens[group.tokens[0]] or b"", group)
            spare = self._spare_bytes(cast(Lexeme, rest), within, len(reader.awaited()))
            rest = bytes([reader.delimiter])
        return spare + max(tails.before(rest, tail).count for tail in self._tails(part))

    def _spare_bytes(self, lexeme: Lexeme, reader: Reader, awaited: int) -> float:
        """Enough to get past the awaited texts: of one completion more, not all can be awaited."""
        scanner = self._table.scanner
        key = (distinct_texts, lexeme, reader.decode, len(reader.pending), awaited.bit_length())
        known = scanner.root.memo.get(key)
        if known is None:
            texts = distinct_texts(lexeme, reader, self._table.single_bytes)
            enough = islice(texts, 1 << awaited.bit_length())
            known = max((len(text) - 1 for text, _ in enough), default=math.inf)
            scanner.ledger.store(scanner.root.memo, key, known, 250)
        return cast(float, known)

    def _tails(self, part: Part) -> Iterator[Tail]:
        if part.position.reads:
            return self._routes.from_stand_in(part.position.stand_in())
        if part.is_assumed:
            return self._routes.from_stand_in(part.position)
        return iter([self._routes.tail_from(part.position)])

    def after_text(self, threads: Edges, text: bytes) -> Tail:
        """A good way to finish after one very text, which holds even in a reader."""
        threads, can_end = feed(threads, text) if text else (threads, False)
        if can_end:
            return NOTHING_LEFT
        threads = without_lookups(threads)
        estimates = [self._estimate(*thread) for thread in threads]
        order = sorted(range(len(threads)), key=estimates.__getitem__)
        best_sure = next((number for number in order if is_sure(estimates[number])), None)
        best = NO_WAY
        for rank, number in enumerate(order):
            if rank < _TRIED_THREADS or number == best_sure or best.count == math.inf:
                best = shorter(best, self._routes.from_thread(threads[number]))
        return best

    def _estimate(self, lexeme: Lexeme | bytes, position: Position) -> float:
        length, then = self._distances.measure(lexeme, position)
        return length + self._distances.of(then)

    def promised_after(
        self, scanner: Scanner, part: Part, threads: Edges, token: int
    ) -> Iterator[Tail]:
        """The completions that the answers for `token` rest on."""
        text = scanner.tokens[token] or b""
        if part.lexeme is None:
            yield self.after_text(threads, text)
        elif part.position.reads or part.is_assumed:
            position = part.position
            stand_in = position.stand_in()
            avoided = self._routes.from_position(stand_in).texts
            for left, can_end in (feed((thread,), text) for thread in threads):
                left = without_lookups(left)
                yield from [NOTHING_LEFT] * can_end
                yield from (self._routes.from_thread(each) for each in left)
                yield from (self._routes.from_thread(each, avoided) for each in left)
        else:
            for rest, group in _rests(scanner, part)[1]:
                if rest is not None and token in group.tokens:
                    yield self._routes.from_thread((rest, part.position))


def _uncounted(lexeme: Lexeme | bytes) -> Lexeme | bytes:
    """An upper bound on the count takes tokens away, but makes no completion longer."""
    return lexeme.base if isinstance(lexeme, Counted) and lexeme.least == 0 else lexeme


def _rests(
    scanner: Scanner, part: Part
) -> tuple[Endings, list[tuple[Lexeme | bytes | None, Group]]]:
    """Groups that cover the part's tokens, and perhaps more, with what each leaves."""
    lexeme = part.lexeme
    if not lexeme or isinstance(lexeme, WholeToken):
        endings = Endings.of_whole(scanner, part.scan)
    elif isinstance(lexeme, Counted) and (lexeme.least or part.position.reads):
        endings = endings_of(scanner, part.node, lexeme.base, counting=True)
        return endings, [
            (lexeme.after(cast(Lexeme, group.rest), group.characters), group)
            for group in endings.groups
        ]
    else:
        endings = endings_of(scanner, part.node, _uncounted(lexeme))
    return endings, [(group.rest, group) for group in endings.groups]


def _within(reader: Reader, part: Part, token: bytes, group: Group) -> Reader:
    """The reader after a token of the group. All are at the same point of a character."""
    lexeme = part.lexeme.base if isinstance(part.lexeme, Counted) else cast(Lexeme, part.lexeme)
    for start in range(len(token)):
        if lexeme.feed(token[start:], []) is group.rest:
            return cast(Reader, reader.read(token[start:]))
    return reader
