"""How a mask is made, with nothing added for speed. Tests hold the fast path equal to it."""

from __future__ import annotations

from collections.abc import Iterable

from guided.fsm.language import Edges, LexerState
from guided.fsm.language.captures import Capture
from guided.fsm.scan.trie import ROOT, Trie


def plain_mask(trie: Trie, threads: Edges) -> set[int]:
    """The tokens of text that may come next."""
    allowed: set[int] = set()
    pending = [(ROOT, edge) for edge in threads]
    seen = set(pending)
    while pending:
        start, (lexer, parser) = pending.pop()
        for node, text, is_complete, goes_on in plain_scan(trie, start, lexer):
            reached = parser if is_complete else None
            if is_complete and isinstance(parser, Capture):  # what follows depends on the text
                reached = parser.finish(text)
            if goes_on or reached is not None:
                allowed.update(trie.ids_at(node))
            if reached is not None and trie.child_counts[node]:
                following = {(node, edge) for edge in reached.expand()} - seen
                pending += following
                seen |= following
    return allowed


def plain_scan(
    trie: Trie, start: int, lexer: LexerState | bytes
) -> Iterable[tuple[int, bytes, bool, bool]]:
    """Each node below `start` that stays inside the lexeme.

    It comes with the bytes that lead there, whether they complete the lexeme, and whether it can
    go on after them.
    """
    pending: list[tuple[int, bytes, LexerState | bytes]] = [(start, b"", lexer)]
    while pending:
        parent, before, state = pending.pop()
        for node in range(trie.first_child[parent], trie.first_child[parent + 1]):
            byte = trie.labels[node : node + 1]
            if isinstance(state, bytes):
                if state.startswith(byte):
                    yield node, before + byte, state == byte, state != byte
                    pending.append((node, before + byte, state[1:]))
            elif (rest := state.step(byte[0])) is not None:
                yield node, before + byte, rest.accepting, not rest.has_no_transitions
                pending.append((node, before + byte, rest))
