"""Runs a pattern from every start in a text at once.

Runs that come to the same state at the same position are one from there on. So with `.*\\.`, a text
has two *nodes* for each position at most, however many starts lie before it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from guided.fsm.language.spans import Numbers
from guided.regex import charset
from guided.regex.derivatives import character_sets, derive
from guided.regex.kinds import ANY_TEXT, NOTHING, Term
from guided.util.work import tick

_MAX_NODES = 8_000_000
_MAX_STATES = 10_000
_DEAD = -1


class Runs(NamedTuple):
    """Nodes are numbered by position. After those of the text's end comes one for a failed run."""

    firsts: Numbers  # for each position its first node, where a run starts; then the failed one
    nexts: Numbers  # for each node, the one after its character
    ends: Numbers  # for each node, the first from there on that is a match up to a cut

    def after(self, nodes: Numbers, count: int) -> Numbers:
        """The nodes that many characters on."""
        jumps = self.nexts
        while count:
            if count & 1:
                nodes = jumps.take(nodes)
            count >>= 1
            jumps = jumps.take(jumps) if count else jumps
        return nodes


def find_runs(term: Term, code_points: NDArray[np.uint32], cuts: Numbers) -> Runs | None:
    """Of a closed term, from each of the positions `cuts`. None if there are too many."""
    is_cut = np.zeros(len(code_points) + 1, np.bool_)
    is_cut[cuts] = True
    if term is ANY_TEXT:
        firsts = np.arange(len(is_cut) + 1, dtype=np.int32)
        ends = cuts.repeat(np.diff(cuts, prepend=-1))
        return Runs(firsts, np.append(firsts[1:], firsts[-1]), np.append(ends, firsts[-1]))
    if (moves := _Moves(term, code_points, is_cut)).trail is None:
        return None
    bounds = np.array(moves.bounds, np.int32)
    sizes = np.diff(bounds).take(moves.trail)
    if sizes.sum() > _MAX_NODES:
        return None
    firsts = np.concatenate(([0], sizes.cumsum())).astype(np.int32)
    failed = firsts[-1]
    nodes = np.arange(failed, dtype=np.int32)
    entries = nodes + (bounds.take(moves.trail) - firsts[:-1]).repeat(sizes)
    ranks = np.array(moves.ranks, np.int32).take(entries)
    nexts = np.where(ranks == _DEAD, failed, firsts[1:].repeat(sizes) + ranks)
    is_end = np.array(moves.matches, np.bool_).take(entries) & is_cut.repeat(sizes)
    ends = np.append(np.where(is_end, nodes, nexts), failed)
    while not np.array_equal(ends, further := ends.take(ends)):  # each round goes twice as far
        ends = further
    return Runs(firsts, np.append(nexts, failed), ends)


class _Moves:
    """Takes the set of all running states through the text. Few sets differ, so most steps recur.

    A *move* is one set's step over one class of characters. It has an entry for each of its states.
    """

    def __init__(self, term: Term, code_points: NDArray[np.uint32], is_cut: NDArray[np.bool_]):
        self._states = [term]
        self._numbers = {term: 0, NOTHING: _DEAD}
        self._classes = charset.partition(character_sets(term, first_only=False))
        self._targets: list[dict[int, int]] = [{} for _ in self._classes]
        self.bounds = [0]  # of each move's entries
        self.ranks: list[int] = []  # for each entry, where its target stands in the next set
        self.matches: list[bool] = []  # for each entry, whether its state is a match
        starts, numbers = np.array(
            sorted((at, n) for n, each in enumerate(self._classes) for at in each[::2])
        ).T
        classes = numbers.take(starts.searchsorted(code_points, side="right") - 1)
        self.trail = self._follow([*(2 * classes + is_cut[1:]).tolist(), 2 * len(self._classes)])

    def _follow(self, symbols: list[int]) -> Numbers | None:
        """The move at each position. A symbol is a class, and whether a run starts after it."""
        width = 2 * len(self._classes) + 1
        sets: list[tuple[int, ...]] = [(0,)]
        rows = {sets[0]: 0}
        known: dict[int, int] = {}
        rows_after: list[int] = []
        trail, row = [], 0
        for symbol in symbols:
            if (move := known.get(row + symbol)) is None:
                if len(self._states) > _MAX_STATES or len(self.ranks) > _MAX_NODES:
                    return None
                following = self._add(sets[row // width], *divmod(symbol, 2))
                if following not in rows:
                    rows[following] = width * len(sets)
                    sets.append(following)
                move = known[row + symbol] = len(rows_after)
                rows_after.append(rows[following])
            trail.append(move)
            row = rows_after[move]
        return np.array(trail, np.int32)

    def _add(self, states: tuple[int, ...], class_: int, starts_run: int) -> tuple[int, ...]:
        tick()
        targets = [_DEAD] * len(states)
        if class_ < len(self._classes):
            known = self._targets[class_]
            for state in set(states).difference(known):
                target = derive(self._states[state], self._classes[class_][0])
                if target not in self._numbers:
                    self._numbers[target] = len(self._states)
                    self._states.append(target)
                known[state] = self._numbers[target]
            targets = [known[state] for state in states]
        following = tuple(sorted({*targets, 0 if starts_run else _DEAD} - {_DEAD}))
        ranks = {state: rank for rank, state in enumerate(following)}
        self.ranks += [ranks.get(target, _DEAD) for target in targets]
        self.matches += [self._states[state].nullable for state in states]
        self.bounds.append(len(self.ranks))
        return following
