"""The texts of a part but for the empty one, which in a loop would lead back to where it began."""

from __future__ import annotations

from collections.abc import Collection

from guided.fsm.language.lookups import Destinations, Lookup
from guided.fsm.language.parser import END, Edges, Position, Reader, Shortcuts
from guided.util.work import tick

# A long text may pass through any number of positions.
_MAX_KNOWN = 4096


class NonEmpty:
    """Walks a part's own positions, and adds `then` wherever it may end after some text."""

    def __init__(self, then: Position) -> None:
        self.then = then
        self._known: dict[Position, Position] = {}

    def wrap(self, position: Position) -> Position:
        if isinstance(position, Lookup):
            return Lookup(position.entries, _DestinationsWithin(position.destinations, self))
        if isinstance(position, Reader):
            return _ReaderWithin(position, self)
        if len(self._known) > _MAX_KNOWN:
            self._known.clear()
        return self._known.get(position) or self._known.setdefault(
            position, _Within(position, self)
        )

    def edges_from(self, position: Position) -> Edges:
        tick()
        return tuple([(lexeme, self.wrap(target)) for lexeme, target in position.expand()])


class _Within(Position):
    __slots__ = ("inner", "part")

    def __init__(self, inner: Position, part: NonEmpty) -> None:
        self.edges = None
        self.inner = inner
        self.part = part

    @property
    def can_end(self) -> bool:  # type: ignore[override]
        return self.inner.can_end and self.part.then.can_end

    def find_edges(self) -> Edges:
        leaving = self.part.then.expand() if self.inner.can_end else ()
        return leaving + self.part.edges_from(self.inner)

    def shortcuts(self) -> Shortcuts:
        if self.inner is END:
            return ((0, self.part.then),)
        return [(stretch, self.part.wrap(then)) for stretch, then in self.inner.shortcuts()]


class _DestinationsWithin(Destinations):
    __slots__ = ("inner", "part")

    def __init__(self, inner: Destinations, part: NonEmpty) -> None:
        self.inner = inner
        self.part = part

    def after_word(self, number: int) -> Position:
        return self.part.wrap(self.inner.after_word(number))

    def farthest(self) -> Position:
        return self.part.wrap(self.inner.farthest())


class _ReaderWithin(Reader):
    __slots__ = ("decode", "delimiter", "inner", "part", "pending")

    def __init__(self, inner: Reader, part: NonEmpty) -> None:
        self.inner = inner
        self.part = part
        self.delimiter, self.decode, self.pending = inner.delimiter, inner.decode, inner.pending

    def awaited(self) -> Collection[str]:
        return self.inner.awaited()

    def read(self, data: bytes) -> Position:
        return self.part.wrap(self.inner.read(data))

    def finish(self, data: bytes) -> Position | None:
        reached = self.inner.finish(data)
        return reached and self.part.wrap(reached)

    def stand_in(self) -> Position:
        return self.part.wrap(self.inner.stand_in())
