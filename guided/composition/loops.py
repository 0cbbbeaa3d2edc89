"""The positions of a repeat."""

from __future__ import annotations

from guided.constraint import Constraint
from guided.fsm.lexeme import UNBOUNDED
from guided.fsm.non_empty import NonEmpty
from guided.fsm.position import Edges, Position


class Loop(Position):
    """Between two rounds, with `least` to `most` still to come."""

    __slots__ = ("least", "most", "part", "part_may_be_empty", "then")

    def __init__(self, part: Constraint, least: int, most: int, then: Position) -> None:
        self.edges = None
        self.part = part
        self.part_may_be_empty = part.start().can_end
        self.least = 0 if self.part_may_be_empty else least
        self.most = most
        self.then = then

    @property
    def can_end(self) -> bool:  # type: ignore[override]
        return self.least == 0 and self.then.can_end

    def find_edges(self) -> Edges:
        leaving = self.then.expand() if self.least == 0 else ()
        if self.most == 0:
            return leaving
        after = self
        if self.least or self.most < UNBOUNDED:
            most = self.most - (self.most < UNBOUNDED)
            after = Loop(self.part, max(self.least - 1, 0), most, self.then)
        if self.part_may_be_empty:  # then it would look through to this very position
            return leaving + NonEmpty(after).edges_from(self.part.start())
        return leaving + self.part.start(after).expand()
