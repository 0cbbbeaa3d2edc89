"""A lexer state of an automaton that is held whole, in arrays.

One token can lead to thousands of states where many words are banned. A sweep reads these arrays
as they are, and makes no object for any of them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, cast, overload

import numpy as np
from numpy.typing import NDArray

from guided.fsm.language.counted import Countable
from guided.fsm.language.lexer import LexerState, Transitions
from guided.fsm.language.measures import MAX_CHARACTER_BYTES
from guided.util.ageing import AUTOMATA, Interned

# A byte that is not allowed leads to `JUST_DIED`, and from there every byte leads to `DEAD`.
DEAD = 0
JUST_DIED = 1
FIRST_LIVE = 2


class Flags(NamedTuple):
    """For each state, what a lexer state has by the same name."""

    accepting: NDArray[np.bool_]
    has_no_transitions: NDArray[np.bool_]
    ends_character: NDArray[np.bool_]
    is_gapless: NDArray[np.bool_]


class Table(Sequence[LexerState]):
    """The byte `b` leads from state `n` to `codes[n, b] // 256`. Its items are the states."""

    def __init__(
        self,
        codes: NDArray[np.int32],
        flags: Flags,
        lengths: NDArray[np.int32],
        closer: int | None,
        has_plain_ends: bool,
    ) -> None:
        """`lengths` has each state's `shortest`. A `closer` is a byte after the last character.

        If the table `has_plain_ends`, each state has a shortest completion of one-byte characters.
        """
        self.codes = codes
        self.flags = flags
        self.lengths = lengths
        self.closer = closer
        self.reach = int(lengths.max()) + MAX_CHARACTER_BYTES if has_plain_ends else math.inf
        AUTOMATA.spent += codes.nbytes  # the memos of its lexer states keep it alive

    def __len__(self) -> int:
        return len(self.codes)

    @overload
    def __getitem__(self, number: int) -> LexerState: ...
    @overload
    def __getitem__(self, number: slice) -> Sequence[LexerState]: ...
    def __getitem__(self, number: int | slice) -> LexerState | Sequence[LexerState]:
        if isinstance(number, slice):
            return [self[each] for each in range(len(self))[number]]
        key = (id(self), number)
        return _interned.get(key) or AUTOMATA.store(_interned, key, TableState(self, number), 250)


_interned: Interned[tuple[int, int], LexerState] = Interned()


class TableState(Countable):
    __slots__ = ("number", "table")

    def __init__(self, table: Table, number: int) -> None:
        super().__init__(*[bool(flags[number]) for flags in table.flags[:3]])
        self.table = table
        self.number = number

    def find_transitions(self) -> Transitions:
        row = (self.table.codes[self.number] >> 8).tolist()
        moves = {number: move for move, number in enumerate(dict.fromkeys([JUST_DIED, *row]))}
        targets = [self.table[number] for number in moves if number != JUST_DIED]
        return Transitions(bytes(map(moves.__getitem__, row)), (None, *targets))

    def shortest(self) -> int:
        return int(self.table.lengths[self.number])

    def fits(self, least: int, most: int) -> bool:
        """A table with gaps in its lengths is never given a `least`."""
        is_open = least <= 0 or not self.has_no_transitions
        return is_open and max(least, self.shortest()) <= most

    def loops(self) -> bool:
        return self.number << 8 in self.table.codes[self.number].tolist()

    def min_bytes(self) -> float | None:
        if self.table.reach == math.inf or not self.ends_character:
            return None
        return self.shortest() + (self.table.closer is not None)

    def step_within(self, length: int, order: bytes) -> tuple[int, LexerState] | None:
        """The first byte of `order` that is the first of `length` characters, and the next state.

        For a length of 0, it is the closer.
        """
        table = self.table
        if not self.ends_character or not (length or table.closer):
            return None
        row = table.codes[self.number].data
        for byte in order if length else [cast(int, table.closer)]:
            target = row[byte] >> 8
            if not length or (
                table.flags.ends_character[target] and table.lengths[target] < length
            ):
                return byte, table[target]
        return None

    def max_min_bytes(self) -> float:
        return self.table.reach
