"""Scans: which tokens a lexer state allows below a trie node. Every constraint shares them."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from string import punctuation
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from guided.fsm.language import LexerState
from guided.fsm.language.counted import Counted
from guided.fsm.language.hints import HasApproximations, HasParts
from guided.fsm.language.lookups import Entries
from guided.fsm.language.plain_text import PLAIN_TEXT
from guided.fsm.language.spans import Spans
from guided.fsm.language.templates import Hole
from guided.fsm.language.tokens import WholeToken
from guided.fsm.language.words import Words
from guided.fsm.scan import walk
from guided.fsm.scan.bounds import Doubts, find_doubts, settle
from guided.fsm.scan.entries import EntryTokens
from guided.fsm.scan.length_buckets import LengthBuckets
from guided.fsm.scan.spans import walk_spans
from guided.fsm.scan.sweep import FIRST_LIVE, sweep, takes_words
from guided.fsm.scan.token_sets import TokenSets, TokenSetUnion
from guided.fsm.scan.trie import ROOT, Indices, Trie
from guided.util.memo import SCANS, CacheAccount

# More tokens than this are quicker to copy as a row than to set bit by bit.
_MAX_FEW = 12
# More trie nodes than this are quicker to handle in NumPy.
_MAX_PYTHON_MEMBERS = 48
# How often a scan may be put together from others, before one is made directly.
_MAX_DEPTH = 16
# More tokens than this are quicker to sweep than to read one by one.
_MAX_DOUBTFUL = 1000
_FEW_SPANS = 2
_MAX_COMMON_LITERAL = 4
_MAX_LITERALS = 3000
_MARKS = [mark.encode() for mark in punctuation]


class Frontier:
    """The trie nodes that a scan starts from: the root, or the exits of an earlier scan."""

    __slots__ = ("branches", "labels", "members", "memo", "scans")

    def __init__(self, members: tuple[int, ...] | Indices) -> None:
        self.members = members
        self.branches: walk.Branches | None = None
        self.labels = 0  # once known, a bit for each byte that has a branch
        self.scans: dict[LexerState | bytes, Scan] = {}
        self.memo: dict[Hashable, Any] = {}  # what the scans are worked out from

    def clear(self) -> None:
        self.branches = None

    def array(self) -> Indices:
        return np.asarray(self.members, dtype=np.intp)


class Scan:
    """The tokens that stay inside a lexeme (`row` and `few`), and where others run past its end.

    With the tokens `1`, `12` and `1,`, the scan of `[0-9]+` holds the first two. Its `exit` is the
    trie node of `1`, below which the comma waits for the next lexeme.
    """

    __slots__ = ("exit", "few", "is_name", "pieces", "reach", "row", "self_loops")

    def __init__(self, row: bytes | None, few: tuple[int, ...], exit_: Frontier | None) -> None:
        self.row = row
        self.few = few
        self.pieces: TokenSetUnion = few if row is None else (row, *few)
        self.exit = exit_
        self.is_name = False  # it has a row, from a lexer state that takes words but no spaces
        self.reach: tuple[object, float] | None = None  # kept here by `budget/costs.py`
        # If known, a lexer state that has this scan, and a bit for each token that loops on it.
        self.self_loops: tuple[LexerState, bytes] | None = None


NO_TOKENS = Scan(None, (), None)
AT_HOLE = Scan(None, (), None)


class Scanner:
    """The trie of one vocabulary, with the scans made on it so far."""

    def __init__(
        self,
        tokens: Sequence[bytes | None],
        special: Mapping[str, int],
        ends: Mapping[int | str, int],
    ) -> None:
        self._special = special
        self.ends = ends  # the end-of-sequence tokens, by id and by name
        self.tokens = tokens
        self.trie = Trie(tokens)
        self.account = CacheAccount(SCANS)
        self.rows = TokenSets(len(tokens), self.account)
        self.root = Frontier((ROOT,))
        self._frontiers: dict[Hashable, Frontier] = {}
        self._literals: deque[tuple[Frontier, bytes]] = deque()
        self._scan_in_advance()

    def _scan_in_advance(self) -> None:
        """What nearly every constraint needs: plain text, and the punctuation that tokens hold."""
        plain = self.scan(self.root, PLAIN_TEXT).exit
        quoted = plain and self.scan(plain, b'"').exit
        for start in self.root, self.scan(self.root, b" ").exit, quoted:
            for mark in _MARKS if start else ():
                if (after := self.scan(cast(Frontier, start), mark).exit) is not None:
                    self.labels(after)

    def scan(self, frontier: Frontier, lexer: LexerState | bytes, depth: int = 0) -> Scan:
        """Hot loops write `frontier.scans.get(lexer) or scanner.scan(frontier, lexer)`."""
        scan = frontier.scans.get(lexer)
        if scan is not None:
            return scan
        if isinstance(lexer, bytes):
            branches = frontier.branches or self.branches(frontier)
            scan = self.pack(*walk.follow(self.trie, branches, lexer))
            if len(lexer) > _MAX_COMMON_LITERAL:
                return self._keep_literal(frontier, lexer, scan)
        elif type(lexer) is Entries:
            return self._scan_entries(frontier, lexer)
        elif (method := _METHODS.get(type(lexer))) is not None:
            scan = method(self, frontier, lexer)
        else:
            scan = self._scan_automaton(frontier, lexer, depth + 1)
        if scan.row is not None and isinstance(lexer, LexerState) and lexer.transitions:
            scan.is_name = lexer.step(ord(" ")) is None and takes_words(lexer)
        return self.account.store(frontier.scans, lexer, scan, 300)

    def _keep_literal(self, frontier: Frontier, literal: bytes, scan: Scan) -> Scan:
        """Few keys recur, and each scan is one more object to trace, so only the latest stay."""
        self._literals.append((frontier, literal))
        if len(self._literals) > _MAX_LITERALS:
            earliest, key = self._literals.popleft()
            earliest.scans.pop(key, None)
            return self.account.store(frontier.scans, literal, scan, len(literal))
        return self.account.store(frontier.scans, literal, scan, 400 + len(literal))

    def _scan_automaton(self, frontier: Frontier, lexer: LexerState, depth: int) -> Scan:
        """The first way that applies, from the cheapest to a sweep, which always does."""
        if self._is_shut(frontier, lexer):
            return NO_TOKENS
        if depth <= _MAX_DEPTH and isinstance(lexer, HasParts) and (parts := lexer.parts()):
            return self._scan_parts(frontier, parts, depth)
        heavy = self.trie.heavy_among(frontier.members)
        if not (heavy and takes_words(lexer)):
            if found := walk.walk_narrow(self.trie, self.branches(frontier), lexer):
                return self.pack(*found)
        elif len(frontier.members) > 1:  # by itself, a heavy node has quicker ways
            others = np.setdiff1d(frontier.array(), heavy[:1], assume_unique=True)
            halves = [self.frontier_of(heavy[:1]), self.frontier_of(others)]
            return self._union([], [self.scan(half, lexer, depth) for half in halves])
        if (
            depth <= _MAX_DEPTH
            and isinstance(lexer, HasApproximations)
            and (approximations := lexer.approximations())
        ):
            lower, upper = (self.scan(frontier, each, depth) for each in approximations)
            if (scan := self._between(frontier, lexer, lower, upper)) is not None:
                return scan
        return self._sweep(frontier, lexer)

    def _between(
        self, frontier: Frontier, lexer: LexerState, lower: Scan, upper: Scan
    ) -> Scan | None:
        """None if the scans of a subset and a superset leave too much in doubt."""
        sure, possible = self.row_of(lower), self.row_of(upper)
        if (sure, lower.exit) == (possible, upper.exit):
            return upper
        if frontier is not self.root:
            return None
        doubts: Doubts | None = frontier.memo.get((lower, upper))
        if doubts is None:
            exits = [each.exit.array() if each.exit else None for each in (lower, upper)]
            doubts = find_doubts(
                self.trie, self.rows.flags(sure), self.rows.flags(possible), *exits
            )
            self.account.store(frontier.memo, (lower, upper), doubts, 8 * sum(map(len, doubts)))
        if len(doubts.tokens) + len(doubts.exits) > _MAX_DOUBTFUL:
            return None
        inside, nodes = settle(self.trie, lexer, doubts)
        return Scan(self.rows.of(inside, sure), (), self.frontier_of(nodes) if len(nodes) else None)

    def _scan_hole(self, frontier: Frontier, hole: Hole) -> Scan:
        is_shut = hole.barred and not self.branches(frontier)[0].translate(None, hole.barred)
        return NO_TOKENS if is_shut else AT_HOLE

    def _scan_words(self, frontier: Frontier, words: Words) -> Scan:
        self.account.spent += 60 * (words.stop - words.start)  # the memo keeps them alive
        return self.pack(*walk.walk_words(self.trie, frontier.array().tolist(), words))

    def _scan_spans(self, frontier: Frontier, spans: Spans) -> Scan:
        if spans.closer is not None or spans.table.shape[1] <= _FEW_SPANS:
            return self._scan_automaton(frontier, spans, 0)
        self.account.spent += spans.table.nbytes  # the memo keeps them alive
        return self.pack(*walk_spans(self.trie, frontier.array(), spans))

    def _scan_entries(self, frontier: Frontier, entries: Entries) -> Scan:
        """It has no exit, since what follows depends on the word: `assemble_mask` sees to that."""
        dictionary = entries.dictionary
        scan: Scan | None = dictionary.scans.get((frontier, entries))
        if scan is None:
            tokens = self.entry_tokens(frontier, entries)
            row, few = tokens.allowed(entries.words, self.rows)
            scan = Scan(row, few, None) if row or few or tokens.crossed else NO_TOKENS
            dictionary.account.store(dictionary.scans, (frontier, entries), scan, 300)
        return scan

    def entry_tokens(self, frontier: Frontier, entries: Entries) -> EntryTokens:
        dictionary, key = entries.dictionary, (frontier, entries.start, entries.depth)
        tokens: EntryTokens | None = dictionary.scans.get(key)
        if tokens is None:
            tokens = EntryTokens(self.trie, frontier.array().tolist(), entries)
            dictionary.account.store(dictionary.scans, key, tokens, tokens.cost)
        return tokens

    def ids_of(self, token: int | str) -> list[int]:
        """The ids that an id, a special token's name, or an ordinary token's text stands for."""
        if isinstance(token, int):
            is_real = token < len(self.tokens) and self.tokens[token]
            return [token] if is_real or token in self._special.values() else []
        if token in self._special:
            return [self._special[token]]
        text = token.encode(errors="surrogatepass")
        node = self.trie.find(text)
        is_token = node >= 0 and self.trie.token[node] >= 0
        return list(self.with_duplicates([self.trie.token[node]])) if is_token else []

    def row_of(self, scan: Scan) -> bytes:
        rows = [self.rows.of(scan.few)] if scan.few else []
        return self.rows.union([*rows, scan.row] if scan.row else rows)

    def takes(self, lexer: WholeToken, token: int) -> bool:
        scan = self.scan(self.root, lexer)
        return token in scan.few or (scan.row is not None and self.rows.holds(scan.row, token))

    def ends_of(self, lexer: WholeToken) -> tuple[int, ...]:
        """The end tokens that a lexer state names. They can be taken only as the last of a text."""
        if lexer.negated:
            return ()
        return tuple(token for name, token in self.ends.items() if name in lexer.tokens)

    def _scan_whole_token(self, frontier: Frontier, lexer: WholeToken) -> Scan:
        if frontier is not self.root:
            return NO_TOKENS
        ids = {number for token in lexer.tokens for number in self.ids_of(token)}
        if lexer.takes_name is not None:
            ids.update(n for name, n in self._special.items() if lexer.takes_name(name))
        if lexer.negated:
            real = {number for number, text in enumerate(self.tokens) if text}
            ids = real.union(self._special.values()) - ids
        if len(ids) > _MAX_FEW:
            return Scan(self.rows.of(list(ids)), (), None)
        return Scan(None, tuple(ids), None) if ids else NO_TOKENS

    def branches(self, frontier: Frontier) -> walk.Branches:
        """Hot loops write `frontier.branches or scanner.branches(frontier)`."""
        if (known := frontier.branches) is not None:
            return known
        branches = frontier.branches = walk.branches_of(self.trie, frontier.members)
        self.account.track(frontier, 200 + 16 * len(branches[0]))
        return branches

    def labels(self, frontier: Frontier) -> int:
        """Hot loops write `frontier.labels or scanner.labels(frontier)`."""
        labels = frontier.labels = sum([1 << label for label in set(self.branches(frontier)[0])])
        return labels

    def _is_shut(self, frontier: Frontier, lexer: LexerState) -> bool:
        """Whether no token can begin the lexeme here. It is not worth finding transitions for."""
        known = lexer.transitions
        if known is None:
            return False
        return not self.branches(frontier)[0].translate(known.table).strip(b"\0")

    def _sweep(self, frontier: Frontier, lexer: LexerState) -> Scan:
        swept = sweep(self.trie, frontier.array(), lexer)
        tokens, entries = swept.token_entries()
        scan = self._pack_chosen(tokens, (swept.states >= FIRST_LIVE).take(entries), swept.exits())
        may_stay = tokens is None and frontier is self.root and swept.always_stops_when_complete()
        if may_stay and (stays := swept.states == FIRST_LIVE).any():
            scan.self_loops = (lexer, np.packbits(stays.take(entries), bitorder="little").tobytes())
            self.account.spent += len(entries) // 8
        return scan

    def _pack_chosen(
        self, tokens: Indices | None, chosen: NDArray[np.bool_], exits: Indices
    ) -> Scan:
        if tokens is not None:
            return self.pack(tokens[chosen], exits)
        row = self.rows.of_flags(chosen)
        exit_ = self.frontier_of(exits) if len(exits) else None
        return Scan(None if row == self.rows.empty else row, (), exit_)

    def _scan_counted(self, frontier: Frontier, lexer: Counted) -> Scan:
        buckets = frontier.memo.get(lexer.base)
        if not isinstance(buckets, LengthBuckets):
            if self._is_shut(frontier, lexer):
                return NO_TOKENS
            buckets = LengthBuckets(sweep(self.trie, frontier.array(), lexer.base))
            self.account.store(frontier.memo, lexer.base, buckets, buckets.cost)
        key = (buckets, buckets.key(lexer.least, lexer.most))
        scan = frontier.memo.get(key)
        if not isinstance(scan, Scan):
            scan = self._pack_chosen(buckets.tokens, *buckets.cut(lexer.least, lexer.most))
            self.account.store(frontier.memo, key, scan, 500)
        return scan

    def _scan_parts(
        self,
        frontier: Frontier,
        parts: Sequence[tuple[LexerState | bytes, LexerState | bytes]],
        depth: int,
    ) -> Scan:
        inner, last = [], []
        for head, tail in parts:
            scan = self.scan(frontier, head, depth)
            if tail == b"":
                last.append(scan)
                continue
            inner.append(scan)
            if isinstance(tail, LexerState) and tail.accepting:
                last.append(scan)
            if isinstance(head, LexerState) and head.accepting:
                last.append(self.scan(frontier, tail, depth))
            if scan.exit is not None:
                last.append(self.scan(scan.exit, tail, depth))
        return self._union(inner, last)

    def _union(self, inner: list[Scan], last: list[Scan]) -> Scan:
        """The tokens of all the scans, and the exits of the `last` ones."""
        rows = list({scan.row: None for scan in inner + last if scan.row is not None})
        few = tuple({token for scan in inner + last for token in scan.few})
        if len(few) > _MAX_FEW:
            rows.append(self.rows.of(few))
            few = ()
        exits = list({scan.exit: None for scan in last if scan.exit is not None})
        exit_ = exits[0] if exits else None
        if len(exits) > 1:
            exit_ = self._joined(tuple(exits))
        if not rows and not few and exit_ is None:
            return NO_TOKENS
        return Scan(self.rows.union(rows) if rows else None, few, exit_)

    def _joined(self, nodes: tuple[Frontier, ...]) -> Frontier:
        return self._frontiers.get(nodes) or self.account.store(
            self._frontiers,
            nodes,
            self.frontier_of(np.concatenate([each.array() for each in nodes])),
            200,
        )

    def pack(self, tokens: list[int] | Indices, exits: list[int] | Indices) -> Scan:
        """A scan of tokens as the trie holds them, and of exits in any order."""
        exit_ = self.frontier_of(exits) if len(exits) else None
        tokens = self.with_duplicates(tokens)
        if len(tokens) > _MAX_FEW:
            return Scan(self.rows.of(tokens), (), exit_)
        few = tuple(tokens if isinstance(tokens, list) else tokens.tolist())
        return Scan(None, few, exit_) if few or exit_ is not None else NO_TOKENS

    def with_duplicates(self, tokens: list[int] | Indices) -> list[int] | Indices:
        duplicate_ids = self.trie.duplicate_ids
        if not duplicate_ids:
            return tokens
        if isinstance(tokens, list):
            return tokens + [twin for token in tokens for twin in duplicate_ids.get(token, ())]
        twinned = tokens[np.isin(tokens, list(duplicate_ids), kind="table")].tolist()
        others = [twin for token in twinned for twin in duplicate_ids[token]]
        return np.concatenate((tokens, np.array(others, dtype=np.intp)))

    def frontier_of(self, exits: list[int] | Indices) -> Frontier:
        """Interned, so that lexemes that end in the same places share all that comes after."""
        members: tuple[int, ...] | Indices
        key: Hashable
        if len(exits) <= _MAX_PYTHON_MEMBERS:
            key = members = tuple(sorted(set(exits if isinstance(exits, list) else exits.tolist())))
        else:
            ordered = np.sort(np.asarray(exits, dtype=np.intp))
            key = ordered[np.concatenate(([True], ordered[1:] != ordered[:-1]))].tobytes()
            members = np.frombuffer(key, dtype=np.intp)
        return self._frontiers.get(key) or self.account.store(
            self._frontiers, key, Frontier(members), 400 + 8 * len(members)
        )

    def reached(self, members: list[int]) -> Scan:
        """The scan of a lexeme that ends at the trie nodes `members`."""
        nodes = np.array(members, dtype=np.intp)
        return self.pack(self.trie.tokens_at(nodes), nodes[self.trie.child_counts[nodes] > 0])

    def without(self, scan: Scan, members: list[int]) -> Scan:
        """`scan`, less the tokens that end at or run through the trie nodes `members`."""
        tokens = list(self.with_duplicates(self.trie.tokens_at(np.array(members)).tolist()))
        exit_ = scan.exit
        if exit_ is not None:
            exits = np.setdiff1d(exit_.array(), members)
            exit_ = self.frontier_of(exits) if len(exits) else None
        row = scan.row and self.rows.changed(scan.row, dict.fromkeys(tokens, False))
        return Scan(row, tuple(set(scan.few).difference(tokens)), exit_)


# The lexer states that have a scan of their own. Any other is taken as a plain automaton.
_METHODS: dict[type, Callable[[Scanner, Frontier, Any], Scan]] = {
    Counted: Scanner._scan_counted,
    Hole: Scanner._scan_hole,
    Spans: Scanner._scan_spans,
    WholeToken: Scanner._scan_whole_token,
    Words: Scanner._scan_words,
}
