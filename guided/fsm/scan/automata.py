"""A lexer state and those that it leads to, as a table that NumPy can follow."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from guided.fsm.language import LexerState
from guided.fsm.language.measures import shortest
from guided.fsm.language.tables import DEAD, FIRST_LIVE, JUST_DIED, TableState
from guided.fsm.scan.trie import Indices

Numbers: TypeAlias = NDArray[np.integer[Any]]

_UNKNOWN = -1


class Automaton(ABC):
    """A lexer's transitions as a table. Its states are numbered as those of a `Table` are.

    A state's *code* is its number times 256, so that adding a byte gives a *cell* of the table.
    """

    lexers: Sequence[LexerState]  # by number
    start: int

    @abstractmethod
    def follow(self, cells: Numbers, out: Numbers | None = None) -> Numbers:
        """The code that each cell leads to."""

    @abstractmethod
    def flags(self, attribute: str) -> NDArray[np.bool_]:
        """For each state, an attribute of its lexer state."""

    @abstractmethod
    def lengths(self, states: Indices) -> Numbers:
        """The fewest characters that complete each of some states."""


def automaton_of(lexer: LexerState) -> Automaton:
    return _Whole(lexer) if isinstance(lexer, TableState) else _OnDemand(lexer)


class _Whole(Automaton):
    def __init__(self, lexer: TableState) -> None:
        self.lexers = self._table = lexer.table
        self.start = lexer.number

    def follow(self, cells: Numbers, out: Numbers | None = None) -> Numbers:
        return self._table.codes.take(cells, out=out, mode="wrap")

    def flags(self, attribute: str) -> NDArray[np.bool_]:
        flags: NDArray[np.bool_] = getattr(self._table.flags, attribute)
        return flags

    def lengths(self, states: Indices) -> Numbers:
        return self._table.lengths.take(states).astype(np.intp)  # wide enough for `UNBOUNDED`


class _OnDemand(Automaton):
    """It is filled only as far as the trie leads into it."""

    lexers: list[LexerState]

    def __init__(self, lexer: LexerState) -> None:
        self.start = FIRST_LIVE
        self.lexers = [lexer] * (FIRST_LIVE + 1)
        self._codes: dict[LexerState | None, int] = {None: JUST_DIED << 8, lexer: FIRST_LIVE << 8}
        self._table = np.full(32 * 256, _UNKNOWN, dtype=np.int32)
        self._table[: FIRST_LIVE << 8] = DEAD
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
        lexer = self.lexers[state]
        table, targets = lexer.transitions or lexer.expand()
        for target in targets:
            if target not in self._codes and target is not None:
                self._codes[target] = len(self.lexers) << 8
                self.lexers.append(target)
                self._untabulated += 1
        while 256 * len(self.lexers) > len(self._table):
            self._table = np.concatenate((self._table, np.full_like(self._table, _UNKNOWN)))
        codes = np.array([self._codes[target] for target in targets], dtype=np.int32)
        self._table[state << 8 : (state + 1) << 8] = codes.take(np.frombuffer(table, np.uint8))
        self._untabulated -= 1

    def flags(self, attribute: str) -> NDArray[np.bool_]:
        flags = np.array([getattr(lexer, attribute, False) for lexer in self.lexers])
        flags[:FIRST_LIVE] = False
        return flags

    def lengths(self, states: Indices) -> Numbers:
        lengths = np.zeros(len(self.lexers), np.intp)
        for state in set(states.tolist()):
            lengths[state] = shortest(self.lexers[state])
        return lengths.take(states)
