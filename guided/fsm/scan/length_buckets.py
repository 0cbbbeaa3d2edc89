"""One sweep of a lexer state, cut to any bounds on its length.

`[a-z]{0,5}` and `[a-z]{0,200}` share the sweep of `[a-z]*`. Each keeps the tokens that are short
enough for it.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from guided.fsm.language import UNBOUNDED
from guided.fsm.language.counted import fits
from guided.fsm.language.tables import FIRST_LIVE
from guided.fsm.scan.sweep import Sweep
from guided.fsm.scan.trie import Indices


class LengthBuckets:
    """Tokens are grouped by the state that they end in and the characters that they use up."""

    def __init__(self, sweep: Sweep) -> None:
        self.lexers = sweep.automaton.lexers
        counts = sweep.character_counts()
        self.tokens, entries = sweep.token_entries()
        states, places = sweep.met_states()
        keys = counts * len(states) + places
        # In the class trie, there are far fewer entries than tokens.
        self._entries = entries if len(keys) < len(entries) and self.tokens is None else None
        keys = keys.take(entries) if self._entries is None else keys
        sizes = np.bincount(keys)
        self._keys = keys.astype(np.min_scalar_type(len(sizes)))
        self._key_count = len(sizes)
        (used,) = sizes.nonzero()
        self._groups = used[states.take(used % len(states)) >= FIRST_LIVE]
        self._group_counts = self._groups // len(states)
        self._group_states = states.take(self._groups % len(states))
        lengths = sweep.automaton.lengths(self._group_states)
        self._group_needs = self._group_counts + lengths
        self._has_gaps = ~sweep.automaton.flags("is_gapless").take(self._group_states)
        # No upper bound from here up cuts anything.
        self._ceiling = int(self._group_needs.max(initial=0))

        # For each token, the least upper bound that it fits.
        needs = np.full(len(sizes), self._ceiling + 1, np.min_scalar_type(self._ceiling + 1))
        needs[self._groups] = self._group_needs
        self._needs = self._by_token(needs)
        self._most_needed = self._ceiling

        self._exits, complete = sweep.inner_completions()
        self._exit_counts = counts.take(complete)
        # With an upper bound of at least this, every token below an exit is inside the lexeme.
        reach = self._exit_counts + sweep.trie.heights.take(self._exits) + lengths.max(initial=0)
        self._exit_needs = np.where(
            sweep.leaks(self._exits), UNBOUNDED, np.minimum(reach, self._ceiling)
        )
        self._ceiling = max(self._ceiling, int(self._exit_counts.max(initial=0)))
        self.cost = 1000 + self._keys.nbytes + 24 * len(self._exits) + 50 * len(self._groups)
        self.cost += self._needs.nbytes
        self.cost += 0 if self.tokens is None else self.tokens.nbytes

    def key(self, least: int, most: int) -> Hashable:
        """Equal for bounds that give the same cut."""
        if least == 0:
            return min(most, self._ceiling)
        fitting = self._fitting_groups(least, most).tobytes()
        return fitting, min(least, self._ceiling + 1), min(most, self._ceiling)

    def cut(self, least: int, most: int) -> tuple[NDArray[np.bool_], Indices]:
        """Which of `tokens` stay inside the bounded lexeme, and its exits."""
        if least == 0:
            chosen = self._needs <= min(most, self._most_needed)
        else:
            is_fitting = np.zeros(self._key_count, dtype=np.bool_)
            is_fitting[self._groups] = self._fitting_groups(least, most)
            chosen = self._by_token(is_fitting)
        most = min(most, self._ceiling)
        complete = (self._exit_counts >= least) & (self._exit_counts <= most)
        return chosen, self._exits[complete & (self._exit_needs > most)]

    def _by_token(self, by_key: NDArray[Any]) -> NDArray[Any]:
        by_entry = by_key.take(self._keys)
        return by_entry if self._entries is None else by_entry.take(self._entries)

    def _fitting_groups(self, least: int, most: int) -> NDArray[np.bool_]:
        fitting: NDArray[np.bool_] = self._group_needs <= most
        (unsure,) = ((self._group_needs < least) & self._has_gaps).nonzero()
        counts, states = self._group_counts[unsure].tolist(), self._group_states[unsure].tolist()
        fitting[unsure] = [
            fits(self.lexers[state], least - count, most if most == UNBOUNDED else most - count)
            for count, state in zip(counts, states, strict=True)
        ]
        return fitting
