"""Walks the trie in NumPy, a level at a time, for lexemes that allow many tokens."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from guided.fsm.lexeme import Lexeme
from guided.fsm.trie import Indices, Trie

Numbers: TypeAlias = NDArray[np.integer[Any]]

# States are numbered from 2, and kept times 256, so that adding a byte gives a cell of the table.
_DEAD = 0
_JUST_DIED = 256
FIRST_LIVE = 2
_UNKNOWN = -1
# With more live nodes than this in a level, it is quicker to take every node than to pick them.
_MAX_SPARSE_WIDTH = 1500


class Automaton:
    """A lexeme's moves as a table, filled only as far as the trie leads into it."""

    def __init__(self, lexeme: Lexeme) -> None:
        self.lexemes = [lexeme] * (FIRST_LIVE + 1)  # by number
        self._codes: dict[Lexeme | None, int] = {None: _JUST_DIED, lexeme: FIRST_LIVE << 8}
        self._table = np.full(32 * 256, _UNKNOWN, dtype=np.int32)
        self._table[: FIRST_LIVE << 8] = _DEAD
        self._untabulated = 1
        self._tabulate(FIRST_LIVE)

    def follow(self, cells: Numbers, out: Numbers | None = None) -> Numbers:
        codes: Numbers = self._table.take(cells, out=out, mode="wrap")
        if self._untabulated and len(codes) and codes[codes.argmin()] == _UNKNOWN:
            for state in np.bincount(cells[codes == _UNKNOWN] >> 8).nonzero()[0].tolist():
                self._tabulate(state)
            codes = self._table.take(cells, out=out, mode="wrap")
        return codes

    def _tabulate(self, state: int) -> None:
        lexeme = self.lexemes[state]
        table, targets = lexeme.moves or lexeme.expand()
        for target in targets:
            if target not in self._codes and target is not None:
                self._codes[target] = len(self.lexemes) << 8
                self.lexemes.append(target)
                self._untabulated += 1
        while 256 * len(self.lexemes) > len(self._table):
            self._table = np.concatenate((self._table, np.full_like(self._table, _UNKNOWN)))
        codes = np.array([self._codes[target] for target in targets], dtype=np.int32)
        self._table[state << 8 : (state + 1) << 8] = codes.take(np.frombuffer(table, np.uint8))
        self._untabulated -= 1

    def flags(self, attribute: str) -> NDArray[np.bool_]:
        """For each state number, an attribute of its lexeme."""
        flags = np.array([getattr(lexeme, attribute) for lexeme in self.lexemes])
        flags[:FIRST_LIVE] = False
        return flags


class Sweep(ABC):
    """The state that a lexeme is in at each *entry*: a trie node below one of the starts.

    States under `FIRST_LIVE` are dead.
    """

    states: Numbers  # for each entry
    stops: Indices  # the live nodes that have a dead child

    def __init__(self, trie: Trie, automaton: Automaton) -> None:
        self.trie = trie
        self.automaton = automaton

    @abstractmethod
    def nodes_at(self, entries: Indices) -> Indices: ...

    @abstractmethod
    def token_entries(self) -> tuple[Indices | None, Indices]:
        """Some tokens, or None for the whole vocabulary in order, and the entry of each."""

    @abstractmethod
    def character_counts(self) -> Numbers:
        """For each entry, the characters completed on the way to it."""

    def complete_entries(self) -> Indices:
        """Where the lexeme is complete, and tokens go on below."""
        accepting = self.automaton.flags("accepting")
        (numbers,) = accepting.nonzero()
        if len(numbers) == 1:
            (entries,) = (self.states == int(numbers[0])).nonzero()
        else:
            (entries,) = accepting.take(self.states).nonzero()
        inner: Indices = entries[self.trie.child_counts.take(self.nodes_at(entries)) > 0]
        return inner

    def always_stops_when_complete(self) -> bool:
        return all(each.spent for each in self.automaton.lexemes if each.accepting)

    def leaks(self, nodes: Indices) -> NDArray[np.bool_]:
        """Of some nodes where the lexeme is complete, those above a token that is not inside it."""
        if self.always_stops_when_complete():
            return np.ones(len(nodes), dtype=np.bool_)
        return self.trie.at_or_above(self.stops).take(nodes)

    def exits(self) -> Indices:
        nodes = self.nodes_at(self.complete_entries())
        exits: Indices = nodes[self.leaks(nodes)]
        return exits


class _Sparse(Sweep):
    """Visits only the live nodes. One may be reached from several starts."""

    def __init__(self, trie: Trie, automaton: Automaton, starts: Indices, max_width: int) -> None:
        super().__init__(trie, automaton)
        self._start_count = len(starts)
        self._parents: list[Indices] = []  # for each level, places in the level above
        found, found_codes, dead = [starts[:0]], [np.zeros(0, dtype=np.int32)], [starts[:0]]
        nodes: Indices = starts
        codes: Numbers = np.full(len(starts), FIRST_LIVE << 8, dtype=np.int32)
        while len(nodes) and (len(nodes) <= max_width or nodes is starts):
            children, parents = trie.children(nodes)
            cells = codes.take(parents)
            cells += trie.label_array.take(children)
            codes = automaton.follow(cells)
            is_live = codes != _JUST_DIED
            dead.append(children[~is_live])
            (live,) = is_live.nonzero()
            nodes, codes = children.take(live), codes.take(live)
            self._parents.append(parents.take(live))
            found.append(nodes)
            found_codes.append(codes)
        self.is_whole = len(nodes) == 0
        self._nodes = np.concatenate(found)
        self.states = np.concatenate(found_codes) >> 8
        self.stops = trie.parent_array.take(np.concatenate(dead))

    def nodes_at(self, entries: Indices) -> Indices:
        return self._nodes.take(entries)

    def token_entries(self) -> tuple[Indices | None, Indices]:
        tokens = self.trie.token_array.take(self._nodes)
        (entries,) = (tokens >= 0).nonzero()
        return tokens.take(entries), entries

    def character_counts(self) -> Numbers:
        counts = self.automaton.flags("ends_character").take(self.states).astype(np.int32)
        above, start = np.zeros(self._start_count, dtype=np.int32), 0
        for parents in self._parents:
            level = counts[start : start + len(parents)]
            level += above.take(parents)
            above, start = level, start + len(parents)
        return counts


class _Dense(Sweep):
    """Visits every node below one start. Each level of those is a run of numbers."""

    def __init__(self, trie: Trie, automaton: Automaton, start: int) -> None:
        super().__init__(trie, automaton)
        parents, labels, first_child = trie.parent_array, trie.label_array, trie.first_child
        codes = np.zeros(len(labels), dtype=np.int32)
        codes[start] = FIRST_LIVE << 8
        self._levels: list[slice] = []
        level = slice(first_child[start], first_child[start + 1])
        while level.start < level.stop:
            cells = codes.take(parents[level])
            if len(self._levels) % 4 == 3 and cells[cells.argmax()] <= _JUST_DIED:
                break
            cells += labels[level]
            automaton.follow(cells, codes[level])
            self._levels.append(level)
            level = slice(first_child[level.start], first_child[level.stop])
        codes[start] = _DEAD
        self.stops = parents.take((codes == _JUST_DIED).nonzero()[0])
        codes >>= 8
        self.states = codes

    def nodes_at(self, entries: Indices) -> Indices:
        return entries

    def token_entries(self) -> tuple[Indices | None, Indices]:
        return None, self.trie.node_array

    def character_counts(self) -> Numbers:
        counts = self.automaton.flags("ends_character").astype(np.int32).take(self.states)
        parents = self.trie.parent_array
        for level in self._levels[1:]:
            counts[level] += counts.take(parents[level])
        return counts


def sweep(trie: Trie, starts: Indices, lexeme: Lexeme) -> Sweep:
    automaton = Automaton(lexeme)
    may_be_dense = len(starts) == 1 and trie.is_heavy(starts[0])
    sparse = _Sparse(trie, automaton, starts, _MAX_SPARSE_WIDTH if may_be_dense else len(trie) << 8)
    return sparse if sparse.is_whole else _Dense(trie, automaton, int(starts[0]))
