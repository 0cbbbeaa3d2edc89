"""One sweep of a lexeme, cut to any bounds on its length."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from guided.fsm.lexeme import UNBOUNDED
from guided.fsm.sweep import Sweep
from guided.fsm.trie import Indices, Trie


class Cuts:
    """Tokens are grouped by the state that they end in and the characters that they use up."""

    def __init__(self, trie: Trie, sweep: Sweep) -> None:
        counts = sweep.character_counts()
        shortest = np.zeros(len(sweep.lexemes), dtype=np.intp)
        for state in np.bincount(sweep.states).nonzero()[0].tolist():
            shortest[state] = sweep.lexemes[state].shortest()
        needs = counts + shortest[sweep.states]  # the least length of a text through each node
        # No upper bound from here up cuts anything.
        self._ceiling = int(needs.max(initial=0))

        tokens = trie.token_array[sweep.nodes]
        is_token = tokens >= 0
        self._tokens = tokens[is_token].astype(np.int32)
        state_count = len(sweep.lexemes)
        keys = (counts * state_count + sweep.states)[is_token]
        is_used = np.bincount(keys) > 0
        self._groups = (is_used.cumsum() - 1)[keys].astype(np.int32)
        group_counts, group_states = np.divmod(is_used.nonzero()[0], state_count)
        self._group_needs = group_counts + shortest[group_states]
        self._group_counts = group_counts.tolist()
        self._group_lexemes = [sweep.lexemes[state] for state in group_states.tolist()]

        has_exit = sweep.accepting & (trie.child_counts[sweep.nodes] > 0)
        self._exits = sweep.nodes[has_exit]
        self._exit_counts = counts[has_exit]
        self._exit_needs = sweep.greatest_below(needs)[has_exit]
        self.cost = 1000 + 8 * len(self._tokens) + 24 * len(self._exits)

    def key(self, least: int, most: int) -> Hashable:
        """Equal for bounds that give the same cut."""
        if least == 0:
            return min(most, self._ceiling)
        fitting = self._fitting_groups(least, most).tobytes()
        return fitting, min(least, self._ceiling + 1), min(most, self._ceiling)

    def cut(self, least: int, most: int) -> tuple[Indices, Indices]:
        """The tokens that stay inside the bounded lexeme, and the nodes where others leave it."""
        tokens = self._tokens[self._fitting_groups(least, most)[self._groups]]
        most = min(most, self._ceiling)
        complete = (self._exit_counts >= least) & (self._exit_counts <= most)
        return tokens.astype(np.intp), self._exits[complete & (self._exit_needs > most)]

    def _fitting_groups(self, least: int, most: int) -> NDArray[np.bool_]:
        fitting: NDArray[np.bool_] = self._group_needs <= most
        for group in (self._group_needs < least).nonzero()[0].tolist():
            count = self._group_counts[group]
            left = most if most == UNBOUNDED else most - count
            fitting[group] = self._group_lexemes[group].fits(least - count, left)
        return fitting
