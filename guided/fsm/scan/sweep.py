"""Walks the trie in NumPy, a level at a time, for lexer states that allow many tokens."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from guided.fsm.language import LexerState
from guided.fsm.language.tables import DEAD, FIRST_LIVE, JUST_DIED
from guided.fsm.scan.automata import Automaton, Numbers, automaton_of
from guided.fsm.scan.trie import BYTE_CLASSES, FlatTrie, Indices, Trie

_JUST_DIED = JUST_DIED << 8  # as a code
# With more live nodes than this in a level, it is quicker to take every node than to pick them.
_MAX_SPARSE_WIDTH = 1500
# With more, keys made of a state and a count of characters would run to millions.
_FEW_STATES = 256


class Sweep(ABC):
    """The lexer state at each *entry*: a trie node below one of the starts.

    States under `FIRST_LIVE` are dead.
    """

    states: Numbers  # for each entry

    def __init__(self, trie: Trie, automaton: Automaton) -> None:
        self.trie = trie
        self.automaton = automaton

    @abstractmethod
    def locate(self, chosen: NDArray[np.bool_]) -> tuple[Indices, Indices]:
        """The trie nodes of the chosen entries, and the entry of each."""

    @abstractmethod
    def stops(self) -> Indices:
        """The live nodes that have a dead child."""

    @abstractmethod
    def token_entries(self) -> tuple[Indices | None, Indices]:
        """Some tokens, or None for the whole vocabulary in order, and the entry of each."""

    @abstractmethod
    def character_counts(self) -> Numbers:
        """For each entry, the characters completed on the way to it."""

    def met_states(self) -> tuple[Indices, Numbers]:
        """The states, and each entry's place among them. Of a large table, only those it met."""
        count = len(self.automaton.lexers)
        if count <= _FEW_STATES:
            return np.arange(count), self.states
        is_met = np.bincount(self.states, minlength=1) > 0
        return is_met.nonzero()[0], (is_met.cumsum() - 1).take(self.states)

    def completions(self) -> tuple[Indices, Indices]:
        """The nodes where the lexeme is complete, and the entry of each."""
        accepting = self.automaton.flags("accepting")
        (numbers,) = accepting.nonzero()
        if len(numbers) == 1:
            return self.locate(self.states == int(numbers[0]))
        return self.locate(accepting.take(self.states))

    def inner_completions(self) -> tuple[Indices, Indices]:
        """Those below which tokens go on."""
        nodes, entries = self.completions()
        is_inner = self.trie.child_counts.take(nodes) > 0
        return nodes[is_inner], entries[is_inner]

    def always_stops_when_complete(self) -> bool:
        flags = self.automaton.flags
        return not (flags("accepting") > flags("has_no_transitions")).any()

    def leaks(self, nodes: Indices) -> NDArray[np.bool_]:
        """Of some nodes where the lexeme is complete, those above a token that is not inside."""
        if self.always_stops_when_complete():
            return np.ones(len(nodes), dtype=np.bool_)
        return self.trie.at_or_above(self.stops()).take(nodes)

    def exits(self) -> Indices:
        nodes, _ = self.inner_completions()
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
        codes: Numbers = np.full(len(starts), automaton.start << 8, dtype=np.int32)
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
        self._dead = dead

    def locate(self, chosen: NDArray[np.bool_]) -> tuple[Indices, Indices]:
        (entries,) = chosen.nonzero()
        return self._nodes.take(entries), entries

    def stops(self) -> Indices:
        return self.trie.parent_array.take(np.concatenate(self._dead))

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

    def __init__(self, trie: Trie, automaton: Automaton, tree: FlatTrie, start: int) -> None:
        super().__init__(trie, automaton)
        self._tree = tree
        self._start = start
        codes = np.zeros(len(tree), dtype=np.int32)
        codes[start] = automaton.start << 8
        self._levels = levels = tree.levels_below(start)
        for depth, (level, parents, labels) in enumerate(tree.steps_below(start)):
            cells = codes.take(parents)
            if depth % 4 == 3 and cells[cells.argmax()] <= _JUST_DIED:
                self._levels = levels[:depth]
                break
            cells += labels
            automaton.follow(cells, codes[level])
        codes[start] = DEAD
        codes >>= 8
        self.states = codes

    def locate(self, chosen: NDArray[np.bool_]) -> tuple[Indices, Indices]:
        (nodes,) = chosen.nonzero()
        return nodes, nodes

    def stops(self) -> Indices:
        return self.trie.parent_array.take(self.locate(self.states == JUST_DIED)[0])

    def token_entries(self) -> tuple[Indices | None, Indices]:
        return None, self._tree.node_array

    def character_counts(self) -> Numbers:
        counts = self.automaton.flags("ends_character").astype(np.int32).take(self.states)
        parents = self._tree.parent_array
        for level in self._levels[1:]:
            counts[level] += counts.take(parents[level])
        return counts


class _ByClass(_Dense):
    """Visits the class trie instead. Each entry stands for any number of trie nodes."""

    def locate(self, chosen: NDArray[np.bool_]) -> tuple[Indices, Indices]:
        return self.trie.class_trie.members_of(chosen.nonzero()[0])

    def exits(self) -> Indices:
        if self.always_stops_when_complete():
            return self.inner_completions()[0]
        # From below: an entry stands for many nodes, and few of those lead to a dead one.
        (nodes,) = self.trie.at_or_above(self.stops()).nonzero()
        states = self.states.take(self.trie.class_trie.node_of.take(nodes))
        exits: Indices = nodes[self.automaton.flags("accepting").take(states)]
        return exits

    def is_exact(self) -> bool:
        """Whether each range of bytes was met only in states that treat all of it alike."""
        class_trie, lexers = self.trie.class_trie, self.automaton.lexers
        states = self.states.copy()
        states[self._start] = self.automaton.start
        met = np.bincount(
            states.take(class_trie.class_parents) * len(BYTE_CLASSES) + class_trie.class_numbers
        )
        pairs = (divmod(pair, len(BYTE_CLASSES)) for pair in met.nonzero()[0].tolist())
        return all(
            state < FIRST_LIVE or _treats_alike(lexers[state], BYTE_CLASSES[byte_class])
            for state, byte_class in pairs
        )


def _treats_alike(lexer: LexerState, byte_class: range) -> bool:
    table, _ = lexer.transitions or lexer.expand()
    return table.count(table[byte_class.start], byte_class.start, byte_class.stop) == len(
        byte_class
    )


def takes_words(lexer: LexerState) -> bool:
    """Whether it takes three letters, whichever they are, and so a good part of any vocabulary."""
    for case in BYTE_CLASSES[:2]:
        if _treats_alike(lexer, case) and (state := lexer.step(case.start)) is not None:
            letters = BYTE_CLASSES[0]
            for _ in range(2):
                if not _treats_alike(state, letters) or not (after := state.step(letters.start)):
                    break
                state = after
            else:
                return True
    return False


def sweep(trie: Trie, starts: Indices, lexer: LexerState) -> Sweep:
    automaton = automaton_of(lexer)
    may_be_dense = len(starts) == 1 and trie.is_heavy(starts[0])
    if not (may_be_dense and takes_words(lexer)):
        max_width = _MAX_SPARSE_WIDTH if may_be_dense else len(trie) << 8
        if (sparse := _Sparse(trie, automaton, starts, max_width)).is_whole:
            return sparse
    start = trie.class_trie.node_for(int(starts[0]))
    if start is not None and all(_treats_alike(lexer, byte_class) for byte_class in BYTE_CLASSES):
        by_class = _ByClass(trie, automaton, trie.class_trie, start)
        if by_class.is_exact():
            return by_class
    return _Dense(trie, automaton, trie, int(starts[0]))


def refused_characters(trie: Trie, nodes: Indices, lexer: LexerState) -> Indices:
    """Where `lexer`, of one character, dies if it starts with the label of each of `nodes`."""
    automaton, dead = automaton_of(lexer), [nodes[:0]]
    codes: Numbers = np.full(len(nodes), automaton.start << 8, dtype=np.int32)
    while len(nodes):
        codes = automaton.follow(codes + trie.label_array.take(nodes))
        is_dead = codes == _JUST_DIED
        dead.append(nodes[is_dead])
        is_within = ~(is_dead | automaton.flags("accepting").take(codes >> 8))
        nodes, parents = trie.children(nodes[is_within])
        codes = codes[is_within].take(parents)
    return np.concatenate(dead)
