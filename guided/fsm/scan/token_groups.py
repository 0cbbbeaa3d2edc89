"""The tokens that stay inside a lexeme, grouped by what they leave of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from guided.fsm.language import LexerState
from guided.fsm.language.tables import FIRST_LIVE
from guided.fsm.scan.scanner import Frontier, Scan, Scanner
from guided.fsm.scan.sweep import sweep
from guided.fsm.scan.trie import Indices


class Group(NamedTuple):
    rest: LexerState | bytes
    characters: int  # read on the way, if they were counted
    tokens: Indices


class TokensByState:
    __slots__ = ("_rows", "_scanner", "crossing", "groups")

    def __init__(self, scanner: Scanner, groups: list[Group], crossing: Indices) -> None:
        self._scanner = scanner
        self.groups = groups
        self.crossing = crossing  # the trie nodes where the lexeme is complete
        self._rows: dict[tuple[bool, ...], bytes] = {}

    @classmethod
    def of_whole(cls, scanner: Scanner, scan: Scan) -> TokensByState:
        """For tokens that leave nothing."""
        tokens = np.array(scanner.rows.tokens(scanner.row_of(scan)), dtype=np.intp)
        return cls(scanner, [Group(b"", 0, tokens)], tokens[:0])

    def row(self, chosen: Sequence[bool]) -> bytes:
        """The tokens of the chosen groups."""
        key = tuple(chosen)
        row = self._rows.get(key)
        if row is None:
            scanner = self._scanner
            tokens = [group.tokens for group, is_in in zip(self.groups, key, strict=True) if is_in]
            row = scanner.rows.of(np.concatenate(tokens)) if tokens else scanner.rows.empty
            scanner.account.store(self._rows, key, row, 100 + 8 * len(key))
        return row


def tokens_by_state(
    scanner: Scanner, frontier: Frontier, lexer: LexerState | bytes, counting: bool = False
) -> TokensByState:
    key = (TokensByState, frontier, lexer, counting)
    grouped = scanner.memo.recall(key)
    if not isinstance(grouped, TokensByState):
        if isinstance(lexer, bytes):
            grouped = _followed(scanner, frontier, lexer)
        else:
            grouped = _swept(scanner, frontier, lexer, counting)
        cost = sum(300 + group.tokens.nbytes for group in grouped.groups) + grouped.crossing.nbytes
        scanner.memo.keep(key, grouped, 500 + cost)
    return grouped


def _followed(scanner: Scanner, frontier: Frontier, literal: bytes) -> TokensByState:
    trie = scanner.trie
    find, first_child, token_at = trie.labels.find, trie.first_child, trie.token
    nodes: list[int] = frontier.array().tolist()
    groups = []
    for length, byte in enumerate(literal, 1):
        children = [find(byte, first_child[each], first_child[each + 1]) for each in nodes]
        nodes = [child for child in children if child >= 0]
        if not nodes:
            break
        if tokens := [token_at[each] for each in nodes if token_at[each] >= 0]:
            groups.append(Group(literal[length:], 0, np.array(scanner.with_duplicates(tokens))))
    return TokensByState(scanner, groups, np.array(nodes, dtype=np.intp))


def _swept(
    scanner: Scanner, frontier: Frontier, lexer: LexerState, counting: bool
) -> TokensByState:
    swept = sweep(scanner.trie, frontier.array(), lexer)
    lexers = swept.automaton.lexers
    tokens, entries = swept.token_entries()
    (live,) = (swept.states.take(entries) >= FIRST_LIVE).nonzero()
    states, places = swept.met_states()
    keys = places.take(entries)
    if counting:
        keys += len(states) * swept.character_counts().take(entries)
    keys = keys.take(live)
    sizes = np.bincount(keys)
    order = live.take(keys.astype(np.min_scalar_type(len(sizes))).argsort(kind="stable"))
    ordered = order if tokens is None else tokens.take(order)
    groups, start = [], 0
    for key in sizes.nonzero()[0].tolist():
        members = ordered[start : start + sizes[key]]
        start += len(members)
        characters, place = divmod(key, len(states))
        twinned = members if tokens is None else np.asarray(scanner.with_duplicates(members))
        groups.append(Group(lexers[int(states[place])], characters, twinned))
    return TokensByState(scanner, groups, swept.completions()[0])
