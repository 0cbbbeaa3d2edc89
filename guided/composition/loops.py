"""The positions of a repeat."""

from __future__ import annotations

from weakref import ref

from guided.constraint import Constraint
from guided.fsm.distances import distance_of
from guided.fsm.lexeme import UNBOUNDED
from guided.fsm.non_empty import NonEmpty
from guided.fsm.position import Edges, Position, Shortcuts
from guided.work import tick

# Each counted round leads to the next, so the first would keep them all alive. At one round in so
# many, the link is weak.
_LINKED_ROUNDS = 256


class Loop(Position):
    """Between two rounds, with `least` to `most` still to come."""

    __slots__ = (
        "__weakref__",
        "_after",
        "_round",
        "least",
        "most",
        "part",
        "part_may_be_empty",
        "then",
    )

    def __init__(
        self, part: Constraint, part_may_be_empty: bool, least: int, most: int, then: Position
    ) -> None:
        self.edges = None
        self.part = part
        self.part_may_be_empty = part_may_be_empty
        self.least = 0 if part_may_be_empty else least
        self.most = most
        self.then = then
        self._after: ref[Loop] | None = None
        self._round: Edges | None = None

    @property
    def can_end(self) -> bool:  # type: ignore[override]
        return self.least == 0 and self.then.can_end

    def expand(self) -> Edges:
        count = self.most if self.most < UNBOUNDED else self.least
        if count % _LINKED_ROUNDS == _LINKED_ROUNDS - 1:
            return self.find_edges()
        return super().expand()

    def find_edges(self) -> Edges:
        tick()
        leaving = self.then.expand() if self.least == 0 else ()
        if self.most == 0:
            return leaving
        after = self._next_round() if self.least or self.most < UNBOUNDED else self
        # Nested loops reach the same edge in many ways, which must not pile up.
        return tuple(dict.fromkeys(leaving + after._round_ending_here()))

    def _next_round(self) -> Loop:
        after = None if self._after is None else self._after()
        if after is None:
            most = self.most - (self.most < UNBOUNDED)
            after = Loop(self.part, self.part_may_be_empty, max(self.least - 1, 0), most, self.then)
            self._after = ref(after)
        return after

    def shortcuts(self) -> Shortcuts:
        if self.least == 0:
            return ((0, self.then),)
        others = (self.least - 1) * distance_of(self.part.start()) if self.least > 1 else 0
        return ((others, self.part.start(self.then)),)

    def _round_ending_here(self) -> Edges:
        """Kept, so that the first round of "one or more" has the same positions as the others."""
        if self._round is None:
            if self.part_may_be_empty:  # then it would look through to this very position
                self._round = NonEmpty(self).edges_from(self.part.start())
            else:
                self._round = self.part.start(self).expand()
        return self._round
