"""Outlines: positions cut loose from their surroundings, so that many contexts share the work.

What tokens a grammar's rule allows hardly depends on where the rule was called from, until a token
runs past its end. An outline is such a position, with a numbered *hole* for each way out.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, TypeAlias

from guided.fsm.lexeme import NO_MOVES, Lexeme, Moves
from guided.fsm.memo import Ledger

if TYPE_CHECKING:
    from guided.fsm.position import Position


class Hole(Lexeme):
    """Stands on an edge of an outline for whatever lies beyond, which no `barred` byte begins."""

    __slots__ = ("barred", "number")

    def __init__(self, number: int, barred: bytes = b"") -> None:
        super().__init__(accepting=False)
        self.number = number
        self.barred = barred

    def find_moves(self) -> Moves:
        return NO_MOVES


hole = cache(Hole)


class Outline:
    """Without exact holes, what fills them tells only distances, and no token may go on there."""

    __slots__ = ("has_exact_holes", "ledger", "position", "sketches")

    def __init__(self, position: Position, ledger: Ledger, has_exact_holes: bool = True) -> None:
        self.position = position
        self.ledger = ledger
        self.has_exact_holes = has_exact_holes
        self.sketches: dict[object, object] = {}  # kept here by `masks.py`, for each exit trie


# An outline, and the position that fills each of its holes.
Outlined: TypeAlias = "tuple[Outline, Sequence[Position]]"
