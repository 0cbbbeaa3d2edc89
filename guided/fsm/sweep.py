"""Walks the trie in NumPy, a level at a time, for lexemes that allow many tokens."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from guided.fsm.lexeme import UNBOUNDED, Lexeme
from guided.fsm.trie import Indices, Trie

_DEAD = 0
_UNKNOWN = -1


class Level(NamedTuple):
    """The children of the level above, dead ones included, and which of them are live."""

    child_counts: Indices  # per live node of the level above
    live: Indices  # places among those children
    nodes: Indices  # per live node
    states: Indices  # per live node


class Sweep:
    """Every trie node below `starts` that `lexeme` reaches, and the state that it is in there."""

    def __init__(self, trie: Trie, starts: Indices, lexeme: Lexeme) -> None:
        # The automaton is tabulated only as far as the trie leads into it. State 0 is dead.
        self.lexemes = [lexeme, lexeme]
        self._numbers: dict[Lexeme | None, int] = {None: _DEAD, lexeme: 1}
        self._table = np.full(32 * 256, _UNKNOWN, dtype=np.intp)
        self._tabulate(1)

        self._start_count = len(starts)
        self._levels: list[Level] = []
        nodes, states = starts, np.ones(len(starts), dtype=np.intp)
        while len(nodes):
            children, counts = trie.children(nodes)
            cells = (states << 8).repeat(counts)
            cells += trie.label_array.take(children)
            states = self._table.take(cells)
            live = (states != _DEAD).nonzero()[0]
            states = states.take(live)
            if len(live) and states.min() == _UNKNOWN:
                cells = cells[live]
                for state in np.bincount(cells[states == _UNKNOWN] >> 8).nonzero()[0].tolist():
                    self._tabulate(state)
                states = self._table[cells]
                live, states = live[states != _DEAD], states[states != _DEAD]
            nodes = children.take(live)
            self._levels.append(Level(counts, live, nodes, states))

        self.nodes = np.concatenate([level.nodes for level in self._levels])
        self.states = np.concatenate([level.states for level in self._levels])
        self.accepting = np.array([each.accepting for each in self.lexemes])[self.states]

    def _tabulate(self, state: int) -> None:
        lexeme = self.lexemes[state]
        table, targets = lexeme.moves or lexeme.expand()
        for target in targets:
            if target is not None and target not in self._numbers:
                self._numbers[target] = len(self.lexemes)
                self.lexemes.append(target)
        while 256 * len(self.lexemes) > len(self._table):
            self._table = np.concatenate((self._table, np.full_like(self._table, _UNKNOWN)))
        numbers = np.array([self._numbers[target] for target in targets])
        self._table[state << 8 : (state + 1) << 8] = numbers[np.frombuffer(table, dtype=np.uint8)]

    def character_counts(self) -> Indices:
        """Per node, the characters completed on the way to it."""
        ends_character = np.array([each.ends_character for each in self.lexemes], dtype=np.intp)
        counts = np.zeros(self._start_count, dtype=np.intp)
        found = []
        for level in self._levels:
            counts = counts.repeat(level.child_counts)[level.live] + ends_character[level.states]
            found.append(counts)
        return np.concatenate(found)

    def greatest_below(self, values: Indices) -> Indices:
        """Per node, the greatest of `values` below it: UNBOUNDED if a dead node is, 0 if none."""
        greatest = np.zeros(len(values), dtype=np.intp)
        stop = len(values)
        for level, above in zip(self._levels[:0:-1], self._levels[-2::-1], strict=True):
            start = stop - len(level.nodes)
            ends = level.child_counts.cumsum()
            if ends[-1]:
                children = np.full(ends[-1], UNBOUNDED, dtype=np.intp)
                children[level.live] = np.maximum(values[start:stop], greatest[start:stop])
                parents = level.child_counts.nonzero()[0]
                offsets = (ends - level.child_counts)[parents]
                greatest[start - len(above.nodes) + parents] = np.maximum.reduceat(
                    children, offsets
                )
            stop = start
        return greatest

    def exits(self, trie: Trie) -> Indices:
        """The nodes where the lexeme is complete, and some token below is not inside it."""
        if all(each.spent for each in self.lexemes if each.accepting):
            leaking = trie.child_counts[self.nodes] > 0
        else:
            leaking = self.greatest_below(np.zeros(len(self.nodes), dtype=np.intp)) > 0
        exits: Indices = self.nodes[self.accepting & leaking]
        return exits
