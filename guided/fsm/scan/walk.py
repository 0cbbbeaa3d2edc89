"""Walks the trie in Python, which is quickest while a lexer state allows few tokens.

Each walk starts from the `branches` of some trie nodes: their children, by label. It gives the
tokens that stay inside the lexeme, and the nodes where it is complete and longer tokens run on.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from guided.fsm.language.lexer import LexerState
from guided.fsm.language.words import Words
from guided.fsm.language.words import branches as word_branches
from guided.fsm.scan.trie import ROOT, Indices, Trie

Walk: TypeAlias = tuple[list[int], list[int]]
Branches: TypeAlias = Mapping[int, Sequence[int]]

# A level of a sweep in NumPy costs about as much as this many nodes do here.
_MAX_FRONT = 80
_MAX_NODES = 3000


def branches_of(trie: Trie, nodes: tuple[int, ...] | Indices) -> Branches:
    """Tuples, for the most part: the garbage collector stops tracing those that hold numbers."""
    if not isinstance(nodes, tuple):
        children, _ = trie.children(nodes)
        by_label = trie.label_array.take(children)
        ordered = children.take(by_label.argsort(kind="stable")).data
        ends = np.bincount(by_label).cumsum().tolist()
        spans = enumerate(pairwise([0, *ends]))
        return {
            label: ordered[start:stop] if stop - start > _MAX_FRONT else tuple(ordered[start:stop])
            for label, (start, stop) in spans
            if start < stop
        }
    labels, first_child = trie.labels, trie.first_child
    found: dict[int, list[int]] = {}
    for node in nodes:
        for child in range(first_child[node], first_child[node + 1]):
            found.setdefault(labels[child], []).append(child)
    return {label: tuple(children) for label, children in found.items()}


def follow(trie: Trie, branches: Branches, literal: bytes) -> Walk:
    find, first_child, token_at = trie.labels.find, trie.first_child, trie.token
    tokens, exits = [], []
    rest = literal[1:]
    for node in branches.get(literal[0], ()):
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


def walk_narrow(trie: Trie, branches: Branches, lexer: LexerState) -> Walk | None:
    """None if the lexer state turns out to be wide."""
    labels, first_child, token_at = trie.labels, trie.first_child, trie.token
    table, targets = lexer.transitions or lexer.expand()
    pending: list[tuple[int, LexerState]] = []
    for label, children in branches.items():
        if (target := targets[table[label]]) is not None:
            if len(pending) + len(children) > 4 * _MAX_FRONT:
                return None
            pending += [(child, target) for child in children]
    front = max(len(pending) + _MAX_FRONT // 2, _MAX_FRONT)
    tokens, exits, complete, stops = [], [], [], []
    for done, (node, lexer) in enumerate(pending):
        if (token := token_at[node]) >= 0:
            tokens.append(token)
        first, stop = first_child[node], first_child[node + 1]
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
        table, targets = lexer.transitions or lexer.expand()
        # The live children are found by searching bytes, which skips the dead ones at C speed.
        moves = labels[first:stop].translate(table)
        offset, grown = -1, len(pending)
        for move in moves.translate(None, b"\0"):
            offset = moves.find(move, offset + 1)
            if (target := targets[move]) is not None:
                pending.append((first + offset, target))
        if len(pending) - grown < stop - first:
            stops.append(node)
    return tokens, exits + _at_or_above(trie, complete, stops) if complete else exits


def _at_or_above(trie: Trie, nodes: list[int], stops: list[int]) -> list[int]:
    """Those of `nodes` that have one of `stops` at or below them."""
    parent, marked = trie.parent, {ROOT}
    for node in stops:
        while node not in marked:
            marked.add(node)
            node = parent[node]
    return [node for node in nodes if node in marked]
