"""How many bytes it takes to finish from a position."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import cast

from guided.errors import LimitError
from guided.fsm.lengths import DOUBT, length_of
from guided.fsm.lexeme import Lexeme
from guided.fsm.memo import STATES, Ledger
from guided.fsm.outlines import Hole
from guided.fsm.position import END, Position, Stretch
from guided.fsm.whole_tokens import WholeToken

_MAX_STEPS = 1_000_000


class Distances:
    """Sums the shortcuts of positions. A distance is sure or in doubt, as in `lengths.py`."""

    def __init__(
        self, ledger: Ledger, has_token: Callable[[WholeToken, Position], bool] | None
    ) -> None:
        self._ledger = ledger
        self._has_token = has_token
        self.known: dict[Position, float] = {}

    def of(self, position: Position) -> float:
        """A loop, since what follows a position may be nested any number of levels deep."""
        known = self.known
        distance = 0 if position is END else known.get(position)
        if distance is not None:
            return distance
        first = position.shortcuts()
        if len(first) == 1 and isinstance(stretch := first[0][0], (int, float)):  # the usual case
            then = first[0][1]
            if (beyond := 0 if then is END else known.get(then)) is not None:
                return self._ledger.store(known, position, stretch + beyond, 300)
        # A position, its shortcuts yet to be summed, its best sum, and the stretch in hand.
        waiting: list[tuple[Position, Iterator[tuple[Stretch, Position]], float, float]] = []
        shortcuts, best = iter(first), math.inf
        for _ in range(_MAX_STEPS):
            for stretch, then in shortcuts:
                if not isinstance(stretch, (int, float)):
                    stretch, then = self.measure(stretch, then)
                beyond = 0 if then is END else known.get(then)
                if beyond is None:
                    waiting.append((position, shortcuts, best, stretch))
                    position, shortcuts, best = then, iter(then.shortcuts()), math.inf
                    break
                if stretch + beyond < best:
                    best = stretch + beyond
            else:
                beyond = self._ledger.store(known, position, best, 300)
                if not waiting:
                    return beyond
                position, shortcuts, best, stretch = waiting.pop()
                best = min(best, stretch + beyond)
        raise LimitError(f"measuring the shortest output takes over {_MAX_STEPS:,} steps")

    def measure(self, stretch: Lexeme | bytes, then: Position) -> tuple[float, Position]:
        """The length of an edge, and a position that tells the rest."""
        if isinstance(stretch, Hole):
            return 0, END
        if isinstance(stretch, WholeToken):
            if self._has_token is None:
                return 1 + DOUBT, then
            return 1 if self._has_token(stretch, then) else math.inf, then
        if not then.reads:
            return length_of(stretch), then
        length = cast(Lexeme, stretch).plenty().length + 1
        return length if length < math.inf else length_of(stretch) + DOUBT, then.stand_in()


def distance_of(position: Position) -> float:
    """The distance to the end, with no vocabulary in view."""
    return Distances(Ledger(STATES), None).of(position)
