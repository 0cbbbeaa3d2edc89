"""Scans: which tokens a lexer state allows below a trie node. Every constraint shares them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from guided.fsm.language import LexerState
from guided.fsm.language.tokens import WholeToken
from guided.fsm.scan import walk
from guided.fsm.scan.sweep import takes_words
from guided.fsm.scan.token_sets import TokenSet, TokenSets
from guided.fsm.scan.trie import ROOT, Indices, Trie
from guided.util.ageing import AgeingAccount, Interned, Recent
from guided.util.memo import SCANS

# More tokens than this are quicker to copy as a row than to set bit by bit.
MAX_FEW = 12
# More trie nodes than this are quicker to handle in NumPy.
_MAX_PYTHON_MEMBERS = 48
_MAX_COMMON_LITERAL = 2


class Frontier:
    """The trie nodes that a scan starts from: the root, or the exits of an earlier scan."""

    __slots__ = ("__weakref__", "branches", "labels", "members", "scans")

    def __init__(self, members: tuple[int, ...] | Indices, account: AgeingAccount) -> None:
        self.members = members
        self.branches: walk.Branches | None = None
        self.labels = 0  # once known, a bit for each byte that has a branch
        self.scans: Recent[LexerState | bytes, Scan] = Recent(account)

    def array(self) -> Indices:
        return np.asarray(self.members, dtype=np.intp)


class Scan(TokenSet):
    """The tokens that stay inside a lexeme (`row` and `few`), and where others run past its end.

    With the tokens `1`, `12` and `1,`, the scan of `[0-9]+` holds the first two. Its `exit` is the
    trie node of `1`, below which the comma waits for the next lexeme.
    """

    __slots__ = ("exit", "is_name", "is_own", "self_loops")

    def __init__(self, row: bytes | None, few: tuple[int, ...], exit_: Frontier | None) -> None:
        self.row = row
        self.few = few
        self.exit = exit_
        self.is_own = False  # it is a few tokens with no exit, and hardly any other mask has them
        self.is_name = False  # it has a row, from a lexer state that takes words but no spaces
        # If known, a lexer state that has this scan, and a bit for each token that loops on it.
        self.self_loops: tuple[LexerState, bytes] | None = None


NO_TOKENS = Scan(None, (), None)
AT_HOLE = Scan(None, (), None)

# A way to scan from a frontier, which gives None if it does not apply to the lexer state. Its
# last argument is how many scans are waiting for this one.
Strategy: TypeAlias = "Callable[[Scanner, Frontier, Any, int], Scan | None]"


class Scanner:
    """The trie of one vocabulary, with the scans made on it so far."""

    def __init__(
        self,
        tokens: Sequence[bytes | None],
        special: Mapping[str, int],
        ends: Mapping[int | str, int],
        strategies: Sequence[Strategy],
    ) -> None:
        """The last of the `strategies` must always apply."""
        self.special = special
        self.ends = ends  # the end-of-sequence tokens, by id and by name
        self.tokens = tokens
        self.trie = Trie(tokens)
        self.account = AgeingAccount(SCANS)
        self.rows = TokenSets(len(tokens), self.account)
        self.root = Frontier((ROOT,), self.account)
        self.memo: Recent[Hashable, Any] = Recent(self.account)  # what scans are worked out from
        self._strategies = strategies
        self._frontiers: Interned[Hashable, Frontier] = Interned()
        self._pinned: dict[Frontier, dict[LexerState | bytes, Scan]] = {}

    def scan(self, frontier: Frontier, lexer: LexerState | bytes, depth: int = 0) -> Scan:
        """Hot loops write `frontier.scans.get(lexer) or scanner.scan(frontier, lexer)`."""
        scan = frontier.scans.recall(lexer)
        if scan is not None:
            return scan
        if (pinned := self._pinned.get(frontier)) is None or (scan := pinned.get(lexer)) is None:
            for strategy in self._strategies:
                if (scan := strategy(self, frontier, lexer, depth)) is not None:
                    break
        assert scan is not None
        if isinstance(lexer, bytes):
            if len(lexer) > _MAX_COMMON_LITERAL and scan.few and scan.exit is None:
                scan.is_own = True
            return self.account.store(frontier.scans, lexer, scan, 300 + len(lexer))
        if scan.row is not None and lexer.transitions:
            scan.is_name = lexer.step(ord(" ")) is None and takes_words(lexer)
        return self.account.store(frontier.scans, lexer, scan, 300)

    def pin(self) -> None:
        """Keep the scans made so far for good."""
        for frontier in self.root, *self._frontiers.values():
            self._pinned.setdefault(frontier, {}).update(frontier.scans)

    def ids_of(self, token: int | str) -> list[int]:
        """The ids that an id, a special token's name, or an ordinary token's text stands for."""
        if isinstance(token, int):
            is_real = token < len(self.tokens) and self.tokens[token]
            return [token] if is_real or token in self.special.values() else []
        if token in self.special:
            return [self.special[token]]
        text = token.encode(errors="surrogatepass")
        node = self.trie.find(text)
        return self.trie.ids_at(node) if node >= 0 else []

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

    def branches(self, frontier: Frontier) -> walk.Branches:
        """Hot loops write `frontier.branches or scanner.branches(frontier)`."""
        if (known := frontier.branches) is not None:
            return known
        branches = frontier.branches = walk.branches_of(self.trie, frontier.members)
        self.account.spent += 16 * len(branches[0])
        return branches

    def labels(self, frontier: Frontier) -> int:
        """Hot loops write `frontier.labels or scanner.labels(frontier)`."""
        labels = frontier.labels = sum([1 << label for label in set(self.branches(frontier)[0])])
        return labels

    def pack(self, tokens: list[int] | Indices, exits: list[int] | Indices) -> Scan:
        """A scan of tokens as the trie holds them, and of exits in any order."""
        exit_ = self.frontier_of(exits) if len(exits) else None
        tokens = self.with_duplicates(tokens)
        if len(tokens) > MAX_FEW:
            return Scan(self.rows.of(tokens), (), exit_)
        few = tuple(tokens if isinstance(tokens, list) else tokens.tolist())
        return Scan(None, few, exit_) if few or exit_ is not None else NO_TOKENS

    def pack_chosen(
        self, tokens: Indices | None, chosen: NDArray[np.bool_], exits: Indices
    ) -> Scan:
        """The same for the `chosen` ones of `tokens`, or if that is None of the vocabulary."""
        if tokens is not None:
            return self.pack(tokens[chosen], exits)
        row = self.rows.of_flags(chosen)
        exit_ = self.frontier_of(exits) if len(exits) else None
        return Scan(None if row == self.rows.empty else row, (), exit_)

    def union(self, inner: list[Scan], last: list[Scan]) -> Scan:
        """The tokens of all the scans, and the exits of the `last` ones."""
        tokens = self.rows.joined(inner + last)
        row, few = tokens.row, tokens.few
        if len(few) > MAX_FEW:
            row, few = self.rows.of(few, row), ()
        exits = list({scan.exit: None for scan in last if scan.exit is not None})
        exit_ = exits[0] if exits else None
        if len(exits) > 1:
            exit_ = self._joined(tuple(exits))
        return Scan(row, few, exit_) if row or few or exit_ else NO_TOKENS

    def _joined(self, frontiers: tuple[Frontier, ...]) -> Frontier:
        joined: Frontier = self.memo.recall(frontiers) or self.memo.keep(
            frontiers, self.frontier_of(np.concatenate([each.array() for each in frontiers])), 200
        )
        return joined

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
            self._frontiers, key, Frontier(members, self.account), 600 + 8 * len(members)
        )
