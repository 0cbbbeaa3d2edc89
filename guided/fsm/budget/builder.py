"""Writes out a short way to finish a text, and counts the fewest tokens that spell it."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

import numpy as np

from guided.fsm.budget.token_counts import UNSPELT, can_count, count_between, item_counts, item_text
from guided.fsm.language import UNBOUNDED, LexerState
from guided.fsm.language.counted import Counted, counted
from guided.fsm.language.lengths import (
    best_step,
)
from guided.fsm.language.listings import Owed
from guided.fsm.language.spans import Spans
from guided.fsm.language.tokens import WholeToken
from guided.fsm.scan.scanner import Scanner
from guided.fsm.scan.trie import ROOT, Indices
from guided.util.memo import CacheAccount

_NO_BYTE = -1
# From here on, each further token of a run is its longest.
_LONG_RUN = 256
# A longer text is written in chunks, from its end, which texts that end alike then share.
_CHUNK = 32
# A longer quotation is only counted, until the matcher comes to dictate it.
_LONG_SPAN = 1024
# More owed values than this are counted one by one, and written out only if they are needed.
FEW_VALUES = 8


class Completion:
    """A byte, and the `rest`. Linked, so that completions that end alike are counted once.

    It takes `count` tokens, or infinitely many if none can begin here: `token`, and then `after`.
    """

    __slots__ = ("after", "byte", "count", "rest", "token")

    rest: Completion
    after: Completion

    def __init__(self, byte: int, count: float) -> None:
        self.byte = byte
        self.count = count
        self.token = -1


NOTHING_LEFT = Completion(_NO_BYTE, 0)
# An end token that the constraint names is end-of-sequence itself, which no completion counts.
_ONLY_AN_END = Completion(_NO_BYTE, 0)
NO_WAY = Completion(_NO_BYTE, math.inf)


class _Run(NamedTuple):
    """A long run of one byte, spelt by its longest `token` until little is left of it."""

    token: int
    ends: list[Completion]  # that little, for each remainder of the length over the token's

    def before(self, length: int) -> Completion:
        """`length` more bytes of the run, and then `ends[0]`."""
        return self.ends[length] if length < len(self.ends) else _InRun(self, length)


class _InRun(Completion):
    """Makes only the links that are followed, as a `minLength` may call for thousands."""

    __slots__ = ("_length", "_run")

    def __init__(self, run: _Run, length: int) -> None:
        tokens, left = divmod(length, len(run.ends))
        super().__init__(run.ends[0].byte, tokens + run.ends[left].count)
        self.token, self._run, self._length = run.token, run, length

    def __getattr__(self, name: str) -> Completion:
        """`rest` or `after`."""
        return self._run.before(self._length - (1 if name == "rest" else len(self._run.ends)))


class _Unwritten(Completion):
    """A long text that was only counted. No token spans its start, and it may take fewer."""

    __slots__ = ("text", "write")

    def __init__(
        self, count: float, write: Callable[[], Completion], text: Callable[[], bytes]
    ) -> None:
        self.byte, self.count, self.write, self.text = _NO_BYTE, count, write, text

    def __getattr__(self, name: str) -> object:
        """`token` or `after`."""
        written = self.write()
        self.token, self.after = written.token, written.after
        return getattr(written, name)


def shorter(first: Completion, second: Completion) -> Completion:
    return second if second.count < first.count else first


class CompletionBuilder:
    """Builds completions from back to front."""

    def __init__(self, scanner: Scanner, account: CacheAccount) -> None:
        self._scanner = scanner
        self._account = account
        self._known: dict[Hashable, Completion] = {}
        self._runs: dict[tuple[LexerState, Completion], _Run] = {}
        self._texts: dict[Completion, bytes] = {}

    def text(self, completion: Completion) -> bytes:
        """Its bytes, up to the first token that has none."""
        known = self._texts.get(completion)
        if known is None:
            found, cursor = bytearray(), completion
            while cursor.byte != _NO_BYTE:
                found.append(cursor.byte)
                cursor = cursor.rest
            found += cursor.text() if isinstance(cursor, _Unwritten) else b""
            known = self._account.store(self._texts, completion, bytes(found), 150 + len(found))
        return known

    def before(self, piece: LexerState | bytes, completion: Completion) -> Completion:
        """A short text of `piece`, and then `completion`."""
        if completion is NO_WAY or piece == b"":
            return completion
        known = self._known.get((piece, completion))
        if known is not None:
            return known
        if isinstance(piece, WholeToken):
            return self._account.store(
                self._known, (piece, completion), self._whole(piece, completion), 250
            )
        if isinstance(piece, bytes) and len(piece) > _CHUNK:
            for stop in range(len(piece), 0, -_CHUNK):
                completion = self.before(piece[max(stop - _CHUNK, 0) : stop], completion)
            return completion
        if isinstance(piece, bytes):
            longer = completion
            for byte in reversed(piece):
                longer = self._prepend(byte, longer)
            return self._account.store(
                self._known, (piece, completion), longer, 150 + 90 * len(piece)
            )
        path = []
        while not piece.accepting and (known := self._known.get((piece, completion))) is None:
            if isinstance(piece, Counted) and (run := self._long_run(piece, completion)):
                known = run.before(piece.least - _LONG_RUN)
                break
            if isinstance(piece, Spans):
                known = self.before_span(piece, next(piece.texts()), completion)
                self._account.store(self._known, (piece, completion), known, 250)
                break
            byte, rest = best_step(piece)
            path.append((piece, byte))
            piece = rest
        longer = known or completion
        for piece, byte in reversed(path):
            longer = self._prepend(byte, longer)
            self._account.store(self._known, (piece, completion), longer, 250)
        return longer

    def before_values(self, owed: Owed, completion: Completion) -> Completion:
        """The first `count` of the free values, and then `completion`."""
        texts, chosen = owed.listing.texts, owed.free[: owed.count]
        if len(chosen) < owed.count or completion is NO_WAY:
            return NO_WAY
        is_few = len(chosen) <= FEW_VALUES and sum([len(texts[n]) for n in chosen]) <= _LONG_SPAN
        if is_few or owed.listing.is_short or len(chosen) == 1:
            for number in reversed(chosen.tolist()):
                completion = self.before(owed.separator + texts[number], completion)
            return completion
        counts = np.cumsum(item_counts(self._scanner.trie, owed).take(chosen[-2::-1]))[::-1]
        if counts[0] >= UNSPELT:
            return NO_WAY
        last = self.last_value(owed, chosen[-1], completion)
        items = self._items(owed._replace(free=chosen[:-1]), counts, last)
        return self.before_values_begin(owed, items)

    def _items(self, owed: Owed, counts: Indices, last: Completion) -> Completion:
        """All of `owed.free`, and then `last`. `counts` has the tokens from each to `last`."""

        def write() -> Completion:
            others = owed._replace(free=owed.free[1:])
            rest = self._items(others, counts[1:], last) if len(others.free) else last
            return self.before(item_text(owed, owed.free[0]), rest)

        def text() -> bytes:
            return b"".join([item_text(owed, n) for n in owed.free.tolist()]) + self.text(last)

        return _Unwritten(int(counts[0]) + last.count, write, text)

    def before_span(self, spans: Spans, text: bytes, completion: Completion) -> Completion:
        """`text` is one of the completions of `spans`."""
        trie, document = self._scanner.trie, spans.document
        if len(text) <= _LONG_SPAN or completion is NO_WAY or not can_count(trie, document):
            return self.before(text, completion)
        inner, rest = text.removesuffix(spans.ending), self.before(spans.ending, completion)
        start = np.array([document.data.find(inner)])
        count = count_between(trie, document, start, start + len(inner)).item()
        write = partial(self.before, inner, rest)
        return _Unwritten(count + rest.count, write, lambda: inner + self.text(rest))

    def before_values_begin(self, owed: Owed, completion: Completion) -> Completion:
        """Up to where the first `item_text` begins."""
        quote = owed.listing.quote
        return self.before(quote and owed.separator + quote, completion)

    def last_value(self, owed: Owed, number: int, completion: Completion) -> Completion:
        """From where `item_text` begins."""
        text, quote = owed.listing.texts[number], owed.listing.quote
        return self.before(text[len(quote) :] if quote else owed.separator + text, completion)

    def _long_run(self, lexer: Counted, then: Completion) -> _Run | None:
        """None unless the shortest text of `lexer` is one byte many times, and then its end."""
        base = lexer.base
        if lexer.least <= _LONG_RUN or base.shortest():
            return None
        if (known := self._runs.get((base, then))) is not None:
            return known
        short = counted(base, _LONG_RUN, UNBOUNDED)
        byte, rest = best_step(short)
        first = self.before(short, then)
        if not (isinstance(rest, Counted) and rest.base is base and first.count < math.inf):
            return None
        trie, ends = self._scanner.trie, [first]
        nodes = [trie.find(bytes([byte]) * length) for length in range(1, _LONG_RUN)]
        size = max(n for n, node in enumerate(nodes, 1) if node >= 0 and trie.token[node] >= 0)
        while len(ends) < size:
            ends.append(self._prepend(byte, ends[-1]))
        run = _Run(trie.token[nodes[size - 1]], ends)
        return self._account.store(self._runs, (base, then), run, 200 + 100 * size)

    def _prepend(self, byte: int, rest: Completion) -> Completion:
        trie = self._scanner.trie
        find, first_child, token_at = trie.labels.find, trie.first_child, trie.token
        completion = Completion(byte, math.inf)
        completion.rest = rest
        node, cursor = ROOT, completion
        while cursor.byte != _NO_BYTE:
            node = find(cursor.byte, first_child[node], first_child[node + 1])
            if node < 0:
                break
            cursor = cursor.rest
            if token_at[node] >= 0 and cursor.count + 1 <= completion.count:
                completion.count, completion.token, completion.after = (
                    cursor.count + 1,
                    token_at[node],
                    cursor,
                )
        return completion

    def _whole(self, lexer: WholeToken, rest: Completion) -> Completion:
        scanner = self._scanner
        if rest is NOTHING_LEFT and scanner.ends_of(lexer):
            return _ONLY_AN_END
        scan = scanner.scan(scanner.root, lexer)
        tokens = scanner.rows.tokens(scan.row) if scan.row else scan.few
        if not tokens:
            return NO_WAY
        completion = Completion(_NO_BYTE, rest.count + 1)
        completion.token, completion.after = min(tokens), rest
        return completion
