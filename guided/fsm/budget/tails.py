"""The end of an output, with the fewest tokens that spell it."""

from __future__ import annotations

import math
from collections.abc import Hashable

from guided.fsm.lengths import best_step
from guided.fsm.levels import ROOT
from guided.fsm.lexeme import Lexeme
from guided.fsm.memo import Ledger
from guided.fsm.scanner import Scanner
from guided.fsm.whole_tokens import WholeToken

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
