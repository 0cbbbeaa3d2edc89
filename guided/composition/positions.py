"""Positions that keep large composites cheap."""

from __future__ import annotations

from collections.abc import Sequence

from guided.constraint import Constraint
from guided.fsm.position import Edges, Position, Shortcuts, Union


class Fork(Union):
    """A union that asks only once whether it can end.

    Several members may look through to the next fork, which would double the work at each.
    """

    __slots__ = ("_can_end",)

    def __init__(self, members: Sequence[Position]) -> None:
        super().__init__(members)
        self._can_end: bool | None = None

    @property
    def can_end(self) -> bool:  # type: ignore[override]
        if self._can_end is None:
            self._can_end = super().can_end
        return self._can_end


class Unstarted(Position):
    """Before a part that cannot be empty."""

    __slots__ = ("part", "then")

    def __init__(self, part: Constraint, then: Position) -> None:
        self.edges = None
        self.part = part
        self.then = then

    def find_edges(self) -> Edges:
        return self.part.start(self.then).expand()

    def shortcuts(self) -> Shortcuts:
        return ((0, self.part.start(self.then)),)
