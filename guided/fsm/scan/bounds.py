"""Settles a scan from those of a subset and a superset, by reading the few tokens in doubt."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from guided.fsm.language import LexerState
from guided.fsm.scan.trie import ROOT, Indices, Trie


class Doubts(NamedTuple):
    """What only the superset has, of tokens and exits from the root; and the exits of both."""

    tokens: Indices
    exits: Indices
    sure_exits: Indices


def find_doubts(
    trie: Trie,
    is_sure: NDArray[np.bool_],
    is_possible: NDArray[np.bool_],
    inner: Indices | None,
    outer: Indices | None,
) -> Doubts:
    """Given, for the subset and then the superset, a flag for each token and any exit."""
    (tokens,) = (is_possible > is_sure).nonzero()
    if outer is None:
        return Doubts(tokens, tokens[:0], tokens[:0])
    # A scan that was made of parts may have exits whose tokens are all inside.
    outer = outer[trie.holds_any(outer, (~is_possible.take(trie.ordered)).nonzero()[0])]
    in_both = np.isin(outer, tokens[:0] if inner is None else inner)
    return Doubts(tokens, outer[~in_both], outer[in_both])


def settle(trie: Trie, lexer: LexerState, doubts: Doubts) -> tuple[list[int], Indices]:
    """The doubtful tokens that stay inside `lexer`, and all its exits."""
    states: dict[int, LexerState | None] = {ROOT: lexer}

    def state_at(node: int) -> LexerState | None:
        path = []
        while node not in states:
            path.append(node)
            node = trie.parent[node]
        state = states[node]
        for node in reversed(path):
            state = states[node] = state and state.step(trie.labels[node])
        return state

    inside, nodes = [], set(doubts.exits.tolist())
    for token in doubts.tokens.tolist():
        if state_at(node := int(trie.node_array[token])) is not None:
            inside.append(token)
            continue
        while (node := trie.parent[node]) != ROOT:
            nodes.add(node)
    exits = [node for node in nodes if (state := state_at(node)) and state.accepting]
    return inside, np.concatenate((doubts.sure_exits, np.array(exits, dtype=np.intp)))
