"""Masks for a vocabulary that cannot spell everything: only tokens that leave a way to finish."""

from __future__ import annotations

from collections.abc import Iterator
from typing import cast

import numpy as np

from guided.fsm.gaps.search import Speller
from guided.fsm.language.lexer import Lexeme, WholeToken
from guided.fsm.language.lookups import without_lookups
from guided.fsm.language.parser import Edge, Edges, Position, Reader
from guided.fsm.language.threads import feed
from guided.fsm.scan.scanner import Scanner
from guided.fsm.scan.token_groups import endings_of
from guided.fsm.scan.token_sets import Mask
from guided.fsm.scan.walk import follow
from guided.util.memo import Ledger


class Pruner:
    """Belongs to one index, since what it learns is about that index's positions."""

    def __init__(self, speller: Speller, ledger: Ledger) -> None:
        self._speller = speller
        self._ledger = ledger
        self._known: dict[Edge, bool] = {}

    def can_finish(self, threads: Edges, can_end: bool) -> bool:
        return can_end or any(map(self._known.get, threads)) or any(map(self._search, threads))

    def _search(self, thread: Edge) -> bool:
        verdict = self._known.get(thread)
        if verdict is None:
            way = self._speller.way_to_finish(thread, self._known)
            verdict = bool(way)
            for settled in way or [thread]:
                self._ledger.store(self._known, settled, verdict, 200)
        return verdict

    def find_mask(self, scanner: Scanner, threads: Edges) -> Mask:
        """Tokens that stay inside a lexeme are judged by the group, and the others one by one."""
        rows: list[bytes] = []
        tokens: list[int] = []
        for thread in without_lookups(threads):
            lexeme, position = thread
            if isinstance(lexeme, WholeToken):
                if self.can_finish(position.expand(), position.can_end):
                    scan = scanner.scan(scanner.root, lexeme)
                    rows += [scan.row or scanner.rows.of(scan.few)]
                continue
            if isinstance(lexeme, bytes):
                singles, crossing = follow(scanner.trie, scanner.branches(scanner.root), lexeme)
                singles += scanner.trie.tokens_below(np.array(crossing, dtype=np.intp))
            else:
                singles = list(self._judge_groups(scanner, lexeme, position, rows))
            for token in singles:
                if self.can_finish(*feed((thread,), scanner.tokens[token] or b"")):
                    tokens.append(token)
        if tokens:
            rows.append(scanner.rows.of(scanner.with_twins(tokens)))
        return scanner.rows.union(rows), ()

    def _judge_groups(
        self, scanner: Scanner, lexeme: Lexeme, position: Position, rows: list[bytes]
    ) -> Iterator[int]:
        """Add the good groups to `rows`, and yield the tokens that need judging by themselves."""
        endings = endings_of(scanner, scanner.root, lexeme)
        reader = cast(Reader, position) if position.reads else None
        beyond = reader.stand_in() if reader else position
        chosen = []
        for group in endings.groups:
            rest = cast(Lexeme, group.rest)
            may_stop = rest.accepting and not reader
            chosen.append(
                (may_stop and self.can_finish(beyond.expand(), beyond.can_end))
                or (not rest.spent and self._search((rest, beyond)))
            )
            if not chosen[-1] and reader and reader.awaited() and not rest.spent:
                for token in group.tokens.tolist():
                    if cast(Reader, reader.read(scanner.tokens[token] or b"")).awaited():
                        yield token
        rows.append(endings.row(chosen))
        if reader:
            yield from scanner.trie.tokens_at(endings.crossing).tolist()
        if reader or position.expand():
            yield from set(scanner.trie.tokens_below(endings.crossing))
