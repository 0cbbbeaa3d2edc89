"""The positions of a repeat."""

from __future__ import annotations

from collections.abc import Collection
from typing import cast

from guided.constraint import Constraint
from guided.fsm.lexeme import UNBOUNDED
from guided.fsm.position import Edges, Position, Reader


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
            return leaving + _Round(after).edges_from(self.part.start())
        return leaving + self.part.start(after).expand()


class _Round:
    """Walks a part's own positions, and adds `then` wherever it may end after some text."""

    def __init__(self, then: Position) -> None:
        self.then = then
        self._known: dict[Position, Position] = {}

    def wrap(self, position: Position) -> Position:
        if isinstance(position, Reader):
            return _ReaderInRound(position, self)
        return self._known.get(position) or self._known.setdefault(
            position, _InRound(position, self)
        )

    def edges_from(self, position: Position) -> Edges:
        return tuple([(lexeme, self.wrap(target)) for lexeme, target in position.expand()])


class _InRound(Position):
    __slots__ = ("inner", "round")

    def __init__(self, inner: Position, round_: _Round) -> None:
        self.edges = None
        self.inner = inner
        self.round = round_

    @property
    def can_end(self) -> bool:  # type: ignore[override]
        return self.inner.can_end and self.round.then.can_end

    def find_edges(self) -> Edges:
        leaving = self.round.then.expand() if self.inner.can_end else ()
        return leaving + self.round.edges_from(self.inner)


class _ReaderInRound(Reader):
    __slots__ = ("decode", "delimiter", "inner", "pending", "round")

    def __init__(self, inner: Reader, round_: _Round) -> None:
        self.inner = inner
        self.round = round_
        self.delimiter, self.decode, self.pending = inner.delimiter, inner.decode, inner.pending

    def awaited(self) -> Collection[str]:
        return self.inner.awaited()

    def read(self, data: bytes) -> Reader:
        return cast(Reader, self.round.wrap(self.inner.read(data)))

    def finish(self, data: bytes) -> Position | None:
        reached = self.inner.finish(data)
        return reached and self.round.wrap(reached)

    def stand_in(self) -> Position:
        return self.round.wrap(self.inner.stand_in())
