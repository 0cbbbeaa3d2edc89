"""A lexer state for the stretches of a long text, kept as offsets into it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from guided.fsm.language.hints import HasParts, HeadAndTail
from guided.fsm.language.lexer import DONE, LexerState, Transitions
from guided.fsm.language.measures import HasLength
from guided.util.ageing import AUTOMATA

Offsets = NDArray[np.int32]


class Document(NamedTuple):
    data: NDArray[np.uint8]
    next_ends: Offsets  # for each offset, the first from there on at which a span may end
    reach: float  # the most bytes that a span may need, as `max_min_bytes` has it


class Spans(HasLength, HasParts):
    """Each column of `table` is one place where the text so far occurs in the document.

    It holds the offset of the next byte, and the first and the last offset at which to end. In
    `to be or to go`, the text `to ` leaves the offsets 3 and 12. A `closer` comes after the span.
    """

    __slots__ = ("_can_stop", "_unclosed", "closer", "document", "table")

    def __init__(self, document: Document, table: Offsets, closer: int | None = None) -> None:
        self.document = document
        self.table = table
        self.closer = closer
        self._can_stop = bool(self.ends_at(table).any())
        self._unclosed: Spans | None = None
        super().__init__(accepting=self._can_stop and closer is None)

    def ends_at(self, table: Offsets) -> NDArray[np.bool_]:
        """For each column, whether its span may end at its offset."""
        offsets, firsts, _ = table
        ends: NDArray[np.bool_] = self.document.next_ends.take(offsets) == offsets
        ends &= offsets >= firsts
        return ends

    def find_transitions(self) -> Transitions:
        going = self.table[:, self.table[0] < self.table[2]]
        labels = self.document.data.take(going[0])
        going[0] += 1
        AUTOMATA.spent += going.nbytes
        moves = bytearray(256)
        targets: list[LexerState | None] = [None]
        if self.closer is not None and self._can_stop:
            moves[self.closer] = 1
            targets.append(DONE)
        ordered, start = going[:, labels.argsort(kind="stable")], 0
        counts = np.bincount(labels)
        for byte in counts.nonzero()[0].tolist():
            moves[byte] = len(targets)
            stop = start + counts[byte]
            targets.append(Spans(self.document, ordered[:, start:stop], self.closer))
            start = stop
        return Transitions(bytes(moves), tuple(targets))

    def parts(self) -> Sequence[HeadAndTail]:
        if self.closer is None:
            return ()
        self._unclosed = self._unclosed or Spans(self.document, self.table)
        return ((self._unclosed, bytes([self.closer])),)

    def shortest(self) -> int:
        offsets, firsts, _ = self.table
        lengths = np.maximum(self.document.next_ends.take(offsets), firsts) - offsets
        return int(lengths.min()) + (self.closer is not None)

    def max_min_bytes(self) -> float:
        return self.document.reach + 1
