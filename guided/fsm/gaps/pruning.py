"""Masks for a vocabulary that cannot spell everything: only tokens that leave a way to finish."""

from __future__ import annotations

from collections.abc import Iterator
from typing import cast

import numpy as np

from guided.fsm.gaps.search import Speller
from guided.fsm.language import Edge, Edges, LexerState, ParserState
from guided.fsm.language.captures import Capture
from guided.fsm.language.lookups import without_lookups
from guided.fsm.language.threads import feed
from guided.fsm.language.tokens import WholeToken
from guided.fsm.scan.scanner import Scanner
from guided.fsm.scan.token_groups import tokens_by_state
from guided.fsm.scan.token_sets import Mask
from guided.fsm.scan.walk import follow
from guided.util.memo import CacheAccount


class Pruner:
    """Belongs to one index, since what it learns is about that index's parser states."""

    def __init__(self, speller: Speller, account: CacheAccount) -> None:
        self._speller = speller
        self._account = account
        self._known: dict[Edge, bool] = {}

    def can_finish(self, threads: Edges, can_end: bool) -> bool:
        return can_end or any(map(self._known.get, threads)) or any(map(self._search, threads))

    def _search(self, thread: Edge) -> bool:
        verdict = self._known.get(thread)
        if verdict is None:
            way = self._speller.way_to_finish(thread, self._known)
            verdict = bool(way)
            for settled in way or [thread]:
                self._account.store(self._known, settled, verdict, 200)
        return verdict

    def find_mask(self, scanner: Scanner, threads: Edges) -> Mask:
        """Tokens that stay inside a lexeme are judged by the group, and others one by one."""
        rows: list[bytes] = []
        tokens: list[int] = []
        for thread in without_lookups(threads):
            lexer, parser = thread
            if isinstance(lexer, WholeToken):
                if self.can_finish(parser.expand(), parser.can_end):
                    scan = scanner.scan(scanner.root, lexer)
                    rows += [scan.row or scanner.rows.of(scan.few)]
                continue
            if isinstance(lexer, bytes):
                singles, crossing = follow(scanner.trie, scanner.branches(scanner.root), lexer)
                singles += scanner.trie.tokens_below(np.array(crossing, dtype=np.intp))
            else:
                singles = list(self._judge_groups(scanner, lexer, parser, rows))
            for token in singles:
                if self.can_finish(*feed((thread,), scanner.tokens[token] or b"")):
                    tokens.append(token)
        if tokens:
            rows.append(scanner.rows.of(scanner.with_duplicates(tokens)))
        return scanner.rows.union(rows), ()

    def _judge_groups(
        self, scanner: Scanner, lexer: LexerState, parser: ParserState, rows: list[bytes]
    ) -> Iterator[int]:
        """Add the good groups to `rows`, and yield the tokens that need judging by themselves."""
        grouped = tokens_by_state(scanner, scanner.root, lexer)
        capture = parser if isinstance(parser, Capture) else None
        beyond = capture.default() if capture else parser
        chosen = []
        for group in grouped.groups:
            rest = cast(LexerState, group.rest)
            may_stop = rest.accepting and not capture
            chosen.append(
                (may_stop and self.can_finish(beyond.expand(), beyond.can_end))
                or (not rest.has_no_transitions and self._search((rest, beyond)))
            )
            if (
                not chosen[-1]
                and capture
                and capture.special_cases()
                and not rest.has_no_transitions
            ):
                for token in group.tokens.tolist():
                    if cast(Capture, capture.read(scanner.tokens[token] or b"")).special_cases():
                        yield token
        rows.append(grouped.row(chosen))
        if capture:
            yield from scanner.trie.tokens_at(grouped.crossing).tolist()
        if capture or parser.expand():
            yield from set(scanner.trie.tokens_below(grouped.crossing))
