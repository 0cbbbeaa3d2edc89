"""Walks the trie in Python, which is quickest while a lexer state allows few tokens.

Each walk starts below some trie nodes. It gives the tokens that stay inside the lexeme, and the
nodes where it is complete and longer tokens run on.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from guided.fsm.language import LexerState
from guided.fsm.language.words import Words
from guided.fsm.language.words import branches as word_branches
from guided.fsm.scan.trie import BYTES_OF_KINDS, ROOT, Indices, Trie

Walk: TypeAlias = tuple[list[int], list[int]]
# The children of some nodes: their labels, in order, and the nodes themselves.
Branches: TypeAlias = tuple[bytes, Sequence[int]]

# A level of a sweep in NumPy costs about as much as this many nodes do here.
_MAX_FRONT = 80
_MAX_NODES = 3000
# With fewer tokens below it, a node is quicker to walk than to take whole.
_MIN_WHOLE = 8


def branches_of(trie: Trie, nodes: tuple[int, ...] | Indices) -> Branches:
    """A range or a tuple of numbers, for the most part, which the garbage collector passes over."""
    labels, first_child = trie.labels, trie.first_child
    if not isinstance(nodes, tuple):
        children, _ = trie.children(nodes)
        by_label = trie.label_array.take(children)
        order = by_label.argsort(kind="stable")
        return by_label.take(order).tobytes(), children.take(order).data
    if len(nodes) == 1:
        first, stop = first_child[nodes[0]], first_child[nodes[0] + 1]
        return labels[first:stop], range(first, stop)
    found = [child for node in nodes for child in range(first_child[node], first_child[node + 1])]
    found.sort(key=labels.__getitem__)
    return bytes(map(labels.__getitem__, found)), tuple(found)


def follow(trie: Trie, branches: Branches, literal: bytes) -> Walk:
    find, first_child, token_at = trie.labels.find, trie.first_child, trie.token
    tokens, exits = [], []
    (labels, children), first, rest = branches, literal[0], literal[1:]
    for node in children[max(labels.find(first), 0) : labels.rfind(first) + 1]:
        if (token := token_at[node]) >= 0:
            tokens.append(token)
        for byte in rest:
            node = find(byte, first_child[node], first_child[node + 1])
            if node < 0:
                break
            if (token := token_at[node]) >= 0:
                tokens.append(token)
        else:
            if first_child[node] < first_child[node + 1]:
                exits.append(node)
    return tokens, exits


def walk_words(trie: Trie, starts: Iterable[int], lexer: Words) -> Walk:
    find, first_child, token_at = trie.labels.find, trie.first_child, trie.token
    words = lexer.words
    tokens, exits = [], []
    pending = [(node, lexer.start, lexer.stop, lexer.depth) for node in starts]
    while pending:
        node, start, stop, depth = pending.pop()
        for byte, start_below, stop_below in word_branches(words, start, stop, depth):
            child = find(byte, first_child[node], first_child[node + 1])
            if child < 0:
                continue
            if (token := token_at[child]) >= 0:
                tokens.append(token)
            if first_child[child] < first_child[child + 1]:
                pending.append((child, start_below, stop_below, depth + 1))
                if len(words[start_below]) == depth + 1:
                    exits.append(child)
    return tokens, exits


def walk_narrow(
    trie: Trie, branches: Branches, lexer: LexerState
) -> tuple[list[int] | Indices, list[int]] | None:
    """None if the lexer state turns out to be wide."""
    labels, first_child, token_at = trie.labels, trie.first_child, trie.token
    (first_place, stop_place), kinds_below = trie.places, trie.kinds_below
    table, targets = lexer.transitions or lexer.expand()
    moves, children = branches[0].translate(table), branches[1]
    if len(moves) - moves.count(0) > 4 * _MAX_FRONT:
        return None
    pending: list[tuple[int, LexerState]] = []
    offset = -1
    # The live children are found by searching bytes, which skips the dead ones at C speed.
    for move in moves.translate(None, b"\0"):
        offset = moves.find(move, offset + 1)
        if (target := targets[move]) is not None:
            pending.append((children[offset], target))
    front = max(len(pending) + _MAX_FRONT // 2, _MAX_FRONT)
    tokens, exits, complete, stops, whole = [], [], [], [], []
    depths: dict[tuple[LexerState, int], _SafeDepth] = {}
    for done, (node, lexer) in enumerate(pending):
        first, stop = first_child[node], first_child[node + 1]
        if first < stop and not lexer.has_no_transitions:
            table, targets = lexer.transitions or lexer.expand()
            moves = labels[first:stop].translate(table)
            if 0 not in moves and stop_place[node] - first_place[node] >= _MIN_WHOLE:
                key = lexer, kinds_below[node]
                depth = depths.get(key) or depths.setdefault(key, _SafeDepth(*key))
                if depth.reaches(trie.height[node]):
                    whole.append(node)
                    continue
        if (token := token_at[node]) >= 0:
            tokens.append(token)
        if first == stop:
            continue
        if lexer.has_no_transitions:
            exits.append(node)
            stops.append(node)
            continue
        if lexer.accepting:
            complete.append(node)
        if len(pending) - done > front or done > _MAX_NODES:
            return None
        offset, grown = -1, len(pending)
        for move in moves.translate(None, b"\0"):
            offset = moves.find(move, offset + 1)
            if (target := targets[move]) is not None:
                pending.append((first + offset, target))
        if len(pending) - grown < stop - first:
            stops.append(node)
    exits += _at_or_above(trie, complete, stops) if complete else ()
    if not whole:
        return tokens, exits
    subtrees = [trie.ordered[first_place[node] : stop_place[node]] for node in whole]
    return np.concatenate([np.array(tokens, dtype=np.intp), *subtrees]), exits


class _SafeDepth:
    """How many bytes of some kinds a lexer state takes, whichever they are. Found on demand."""

    __slots__ = ("_bytes", "_depth", "_level")

    def __init__(self, lexer: LexerState, kinds: int) -> None:
        self._bytes = BYTES_OF_KINDS[kinds]
        self._depth: float = 0
        self._level: set[LexerState] = {lexer} if self._bytes else set()

    def reaches(self, depth: int) -> bool:
        while self._depth < depth and self._level:
            reached: set[LexerState] = set()
            for lexer in self._level:
                table, targets = lexer.transitions or lexer.expand()
                for move in set(self._bytes.translate(table)):
                    if (target := targets[move]) is None or len(reached) > _MIN_WHOLE:
                        self._level = set()
                        return False
                    reached.add(target)
            self._depth += np.inf if reached <= self._level else 1
            self._level = reached
        return self._depth >= depth


def _at_or_above(trie: Trie, nodes: list[int], stops: list[int]) -> list[int]:
    """Those of `nodes` that have one of `stops` at or below them."""
    parent, marked = trie.parent, {ROOT}
    for node in stops:
        while node not in marked:
            marked.add(node)
            node = parent[node]
    return [node for node in nodes if node in marked]
