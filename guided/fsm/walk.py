"""Walks the trie in Python, which is quickest while a lexeme allows few tokens.

Each walk starts below some trie nodes. It gives the tokens that stay inside the lexeme, and the
nodes where the lexeme is complete and longer tokens run on.
"""

from __future__ import annotations

from collections.abc import Iterable

from guided.fsm.lexeme import Lexeme
from guided.fsm.trie import Trie
from guided.fsm.words import Words, branches

Walk = tuple[list[int], list[int]]

# A sweep in NumPy costs about as much as this many nodes do here.
MAX_NODES = 150


def follow(trie: Trie, starts: Iterable[int], literal: bytes) -> Walk:
    find, first_child, token_at = trie.labels.find, trie.first_child, trie.token
    tokens, exits = [], []
    for node in starts:
        for byte in literal:
            node = find(byte, first_child[node], first_child[node + 1])
            if node < 0:
                break
            if (token := token_at[node]) >= 0:
                tokens.append(token)
        else:
            if first_child[node] < first_child[node + 1]:
                exits.append(node)
    return tokens, exits


def walk_words(trie: Trie, starts: Iterable[int], lexeme: Words) -> Walk:
    find, first_child, token_at = trie.labels.find, trie.first_child, trie.token
    words = lexeme.words
    tokens, exits = [], []
    pending = [(node, lexeme.start, lexeme.stop, lexeme.depth) for node in starts]
    while pending:
        node, start, stop, depth = pending.pop()
        for byte, start_below, stop_below in branches(words, start, stop, depth):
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


def walk_narrow(trie: Trie, starts: Iterable[int], lexeme: Lexeme) -> Walk | None:
    """None if the lexeme turns out to be wide."""
    labels, first_child, token_at = trie.labels, trie.first_child, trie.token
    tokens, exits = [], []
    pending = [(node, lexeme) for node in starts]
    budget = MAX_NODES
    while pending:
        node, lexeme = pending.pop()
        table, targets = lexeme.moves or lexeme.expand()
        first = first_child[node]
        moves = labels[first : first_child[node + 1]].translate(table)
        # The live children are found by searching bytes, which skips the dead ones at C speed.
        live = moves.translate(None, b"\0")
        budget -= 1 + len(live)
        if budget < 0:
            return None
        offset = -1
        for move in live:
            offset = moves.find(move, offset + 1)
            child, target = first + offset, targets[move]
            if target is None:
                continue
            if (token := token_at[child]) >= 0:
                tokens.append(token)
            if first_child[child] < first_child[child + 1]:
                if target.accepting:
                    exits.append(child)
                if not target.spent:
                    pending.append((child, target))
    return tokens, exits
