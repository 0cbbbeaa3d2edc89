"""Scans: which tokens a lexeme allows below a trie node. Every constraint shares them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from guided.fsm.language.counted import Counted
from guided.fsm.language.lexer import Hole, Lexeme, WholeToken
from guided.fsm.language.lookups import Entries
from guided.fsm.language.words import Words
from guided.fsm.scan import walk
from guided.fsm.scan.entries import EntryTokens
from guided.fsm.scan.length_buckets import Cuts
from guided.fsm.scan.sweep import FIRST_LIVE, sweep
from guided.fsm.scan.token_sets import Pieces, Rows
from guided.fsm.scan.trie import ROOT, Indices, Trie
from guided.util.memo import SCANS, Ledger

# More tokens than this are quicker to copy as a row than to set bit by bit.
_MAX_FEW = 12
# More trie nodes than this are quicker to handle in NumPy.
_MAX_PYTHON_MEMBERS = 48
# How often a scan may be put together from others, before one is made directly.
_MAX_DEPTH = 16


class Node:
    """Several trie nodes as one: the root, or an *exit trie*, where tokens ran past a lexeme."""

    __slots__ = ("branches", "members", "memo", "scans")

    def __init__(self, members: tuple[int, ...] | Indices) -> None:
        self.members = members
        self.branches: walk.Branches | None = None
        self.scans: dict[Lexeme | bytes, Scan] = {}
        self.memo: dict[Hashable, Any] = {}  # what the scans are worked out from

    def clear(self) -> None:
        self.branches = None

    def array(self) -> Indices:
        return np.asarray(self.members, dtype=np.intp)


class Scan:
    """The tokens that stay inside a lexeme (`row` and `few`), and where others run past its end."""

    __slots__ = ("exit", "few", "pieces", "reach", "row", "stay")

    def __init__(self, row: bytes | None, few: tuple[int, ...], exit_: Node | None) -> None:
        self.row = row
        self.few = few
        self.pieces: Pieces = few if row is None else (row, *few)
        self.exit = exit_
        self.reach: tuple[object, float] | None = None  # kept here by `budget/costs.py`
        # If known, a lexeme that has this scan, and a bit for each token that leaves it as it is.
        self.stay: tuple[Lexeme, bytes] | None = None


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
        self.ledger = Ledger(SCANS)
        self.rows = Rows(len(tokens), self.ledger)
        self.root = Node((ROOT,))
        self._nodes: dict[Hashable, Node] = {}
        self._small_scans: dict[tuple[int, ...], Scan] = {}

    def scan(self, node: Node, lexeme: Lexeme | bytes, depth: int = 0) -> Scan:
        """Hot loops write `node.scans.get(lexeme) or scanner.scan(node, lexeme)`."""
        scan = node.scans.get(lexeme)
        if scan is not None:
            return scan
        cost = 300
        if isinstance(lexeme, bytes):
            scan = self.pack(*walk.follow(self.trie, node.branches or self.branches(node), lexeme))
            cost += len(lexeme)
        elif isinstance(lexeme, Hole):
            is_shut = lexeme.barred and not bytes(self.branches(node)).translate(
                None, lexeme.barred
            )
            scan = NO_TOKENS if is_shut else AT_HOLE
        elif isinstance(lexeme, Words):
            scan = self.pack(*walk.walk_words(self.trie, node.array().tolist(), lexeme))
            cost += 60 * (lexeme.stop - lexeme.start)  # the memo keeps the words alive
        elif isinstance(lexeme, Entries):
            # It has no exit, since what follows depends on the word: `find_pieces` sees to that.
            tokens = self.entry_tokens(node, lexeme)
            row, few = tokens.allowed(lexeme.words, self.rows)
            scan = Scan(row, few, None) if row or few or tokens.crossed else NO_TOKENS
        elif isinstance(lexeme, WholeToken):
            scan = self._scan_whole_token(lexeme) if node is self.root else NO_TOKENS
        elif lexeme.moves is not None and not self._may_enter(node, lexeme):
            scan = NO_TOKENS
        elif isinstance(lexeme, Counted):
            scan = self._scan_counted(node, lexeme)
        elif (
            node is not self.root
            and lexeme.moves is not None
            and (found := self._walk(node, lexeme))
        ):
            scan = found
        elif depth < _MAX_DEPTH and (parts := lexeme.parts()):
            scan = self._scan_parts(node, parts, depth + 1)
        else:
            scan = self._scan_automaton(node, lexeme, depth + 1)
        return self.ledger.store(node.scans, lexeme, scan, cost)

    def entry_tokens(self, node: Node, entries: Entries) -> EntryTokens:
        key = (entries.dictionary, entries.start, entries.depth)
        tokens: EntryTokens | None = node.memo.get(key)
        if tokens is None:
            tokens = EntryTokens(self.trie, node.array().tolist(), entries)
            self.ledger.store(node.memo, key, tokens, tokens.cost)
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
        return list(self.with_twins([self.trie.token[node]])) if is_token else []

    def row_of(self, scan: Scan) -> bytes:
        rows = [self.rows.of(scan.few)] if scan.few else []
        return self.rows.union([*rows, scan.row] if scan.row else rows)

    def takes(self, lexeme: WholeToken, token: int) -> bool:
        scan = self.scan(self.root, lexeme)
        return token in scan.few or (scan.row is not None and self.rows.holds(scan.row, token))

    def ends_of(self, lexeme: WholeToken) -> tuple[int, ...]:
        """The end tokens that a lexeme names. They can be taken only as the last of a text."""
        if lexeme.negated:
            return ()
        return tuple(token for name, token in self.ends.items() if name in lexeme.tokens)

    def _scan_whole_token(self, lexeme: WholeToken) -> Scan:
        ids = {number for token in lexeme.tokens for number in self.ids_of(token)}
        if lexeme.negated:
            real = {number for number, text in enumerate(self.tokens) if text}
            ids = real.union(self._special.values()) - ids
        if len(ids) > _MAX_FEW:
            return Scan(self.rows.of(list(ids)), (), None)
        return Scan(None, tuple(ids), None) if ids else NO_TOKENS

    def branches(self, node: Node) -> walk.Branches:
        """Hot loops write `node.branches or scanner.branches(node)`."""
        if (known := node.branches) is not None:
            return known
        branches = node.branches = walk.branches_of(self.trie, node.members)
        self.ledger.track(node, sum(250 + 16 * len(each) for each in branches.values()))
        return branches

    def _may_enter(self, node: Node, lexeme: Lexeme) -> bool:
        table, _ = lexeme.moves or lexeme.expand()
        return any(bytes(node.branches or self.branches(node)).translate(table))

    def _walk(self, node: Node, lexeme: Lexeme) -> Scan | None:
        found = walk.walk_narrow(self.trie, node.branches or self.branches(node), lexeme)
        return None if found is None else self.pack(*found)

    def _scan_automaton(self, node: Node, lexeme: Lexeme, depth: int) -> Scan:
        if (found := self._walk(node, lexeme)) is not None:
            return found
        if depth < _MAX_DEPTH and (bracket := lexeme.bracket()):
            lower, upper = (self.scan(node, each, depth) for each in bracket)
            if (lower.row, set(lower.few), lower.exit) == (upper.row, set(upper.few), upper.exit):
                return upper
        if pieces := self._pieces(node):
            return self._union([], [self.scan(piece, lexeme) for piece in pieces])
        swept = sweep(self.trie, node.array(), lexeme)
        tokens, entries = swept.token_entries()
        states = swept.states.take(entries)
        scan = self._pack_chosen(tokens, states >= FIRST_LIVE, swept.exits())
        may_stay = tokens is None and node is self.root and swept.always_stops_when_complete()
        if may_stay and (stays := states == FIRST_LIVE).any():
            scan.stay = (lexeme, np.packbits(stays, bitorder="little").tobytes())
            self.ledger.spent += len(stays) // 8
        return scan

    def _pieces(self, node: Node) -> list[Node]:
        """A node's heavy members, each by itself, and the others. None, if that is all it is."""
        members = node.array()
        heavy = self.trie.heavy_among(members) if len(members) > 1 else []
        if not heavy:
            return []
        light = members[~np.isin(members, heavy)]
        return [self.node_of([each]) for each in heavy] + (
            [self.node_of(light)] if len(light) else []
        )

    def _pack_chosen(
        self, tokens: Indices | None, chosen: NDArray[np.bool_], exits: Indices
    ) -> Scan:
        if tokens is not None:
            return self.pack(tokens[chosen], exits)
        row = self.rows.of_flags(chosen)
        exit_ = self.node_of(exits) if len(exits) else None
        return Scan(None if row == self.rows.empty else row, (), exit_)

    def _scan_counted(self, node: Node, lexeme: Counted) -> Scan:
        cuts = node.memo.get(lexeme.base)
        if not isinstance(cuts, Cuts):
            if pieces := self._pieces(node):
                return self._union([], [self.scan(piece, lexeme) for piece in pieces])
            cuts = Cuts(sweep(self.trie, node.array(), lexeme.base))
            self.ledger.store(node.memo, lexeme.base, cuts, cuts.cost)
        key = (cuts, cuts.key(lexeme.least, lexeme.most))
        scan = node.memo.get(key)
        if not isinstance(scan, Scan):
            scan = self._pack_chosen(cuts.tokens, *cuts.cut(lexeme.least, lexeme.most))
            self.ledger.store(node.memo, key, scan, 500)
        return scan

    def _scan_parts(
        self, node: Node, parts: Sequence[tuple[Lexeme | bytes, Lexeme | bytes]], depth: int
    ) -> Scan:
        inner, last = [], []
        for head, tail in parts:
            scan = self.scan(node, head, depth)
            if tail == b"":
                last.append(scan)
                continue
            inner.append(scan)
            if isinstance(tail, Lexeme) and tail.accepting:
                last.append(scan)
            if isinstance(head, Lexeme) and head.accepting:
                last.append(self.scan(node, tail, depth))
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

    def _joined(self, nodes: tuple[Node, ...]) -> Node:
        return self._nodes.get(nodes) or self.ledger.store(
            self._nodes, nodes, self.node_of(np.concatenate([each.array() for each in nodes])), 200
        )

    def pack(self, tokens: list[int] | Indices, exits: list[int] | Indices) -> Scan:
        """A scan of tokens as the trie holds them, and of exits in any order."""
        exit_ = self.node_of(exits) if len(exits) else None
        tokens = self.with_twins(tokens)
        if len(tokens) > _MAX_FEW:
            return Scan(self.rows.of(tokens), (), exit_)
        few = tuple(tokens if isinstance(tokens, list) else tokens.tolist())
        if exit_ is not None:
            return Scan(None, few, exit_)
        if not few:
            return NO_TOKENS
        # Most literals allow what some other does, and each scan is work for the collector.
        return self._small_scans.get(few) or self.ledger.store(
            self._small_scans, few, Scan(None, few, None), 100
        )

    def with_twins(self, tokens: list[int] | Indices) -> list[int] | Indices:
        twins = self.trie.twins
        if not twins:
            return tokens
        if isinstance(tokens, list):
            return tokens + [twin for token in tokens for twin in twins.get(token, ())]
        twinned = tokens[np.isin(tokens, list(twins), kind="table")].tolist()
        others = [twin for token in twinned for twin in twins[token]]
        return np.concatenate((tokens, np.array(others, dtype=np.intp)))

    def node_of(self, exits: list[int] | Indices) -> Node:
        """Interned, so that lexemes that end in the same places share all that comes after."""
        members: tuple[int, ...] | Indices
        key: Hashable
        if len(exits) <= _MAX_PYTHON_MEMBERS:
            key = members = tuple(sorted(set(exits if isinstance(exits, list) else exits.tolist())))
        else:
            ordered = np.sort(np.asarray(exits, dtype=np.intp))
            key = ordered[np.concatenate(([True], ordered[1:] != ordered[:-1]))].tobytes()
            members = np.frombuffer(key, dtype=np.intp)
        return self._nodes.get(key) or self.ledger.store(
            self._nodes, key, Node(members), 400 + 8 * len(members)
        )

    def reached(self, members: list[int]) -> Scan:
        """The scan of a lexeme that ends at the trie nodes `members`."""
        return self._arrive(np.array(members, dtype=np.intp))

    def _arrive(self, nodes: Indices) -> Scan:
        return self.pack(self.trie.tokens_at(nodes), nodes[self.trie.child_counts[nodes] > 0])

    def without(self, scan: Scan, members: list[int]) -> Scan:
        """`scan`, less the tokens that end at or run through the trie nodes `members`."""
        tokens = list(self.with_twins(self.trie.tokens_at(np.array(members)).tolist()))
        exit_ = scan.exit
        if exit_ is not None:
            exits = np.setdiff1d(exit_.array(), members)
            exit_ = self.node_of(exits) if len(exits) else None
        row = scan.row and self.rows.changed(scan.row, dict.fromkeys(tokens, False))
        return Scan(row, tuple(set(scan.few).difference(tokens)), exit_)
