"""`Repeat` and its parser states, and a part that starts only when a text reaches it."""

from __future__ import annotations

from collections.abc import Iterator
from weakref import ref

from guided import limits
from guided.constraint import (
    Composite,
    Constraint,
    Sequence,
)
from guided.errors import ConstraintError
from guided.fsm.language import END, UNBOUNDED, Edges, ParserState
from guided.fsm.language.lengths import distance_of
from guided.fsm.language.measures import DistanceEdges, HasDistance
from guided.fsm.language.parts import Part
from guided.fsm.language.states import Union
from guided.util.work import COMPILE, metered, tick

# Each counted round leads to the next, so the first would keep them all alive. At one round in so
# many, the link is weak.
_LINKED_ROUNDS = 256


class Loop(HasDistance):
    """Between two rounds, with `least` to `most` still to come. `may_be_empty` is about `part`."""

    __slots__ = ("__weakref__", "_after", "_round", "least", "may_be_empty", "most", "part", "then")

    def __init__(
        self, part: Constraint, may_be_empty: bool, least: int, most: int, then: ParserState
    ) -> None:
        self.edges = None
        self.part = part
        self.may_be_empty = may_be_empty
        self.least = 0 if may_be_empty else least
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
            after = Loop(self.part, self.may_be_empty, max(self.least - 1, 0), most, self.then)
            self._after = ref(after)
        return after

    def distance_edges(self) -> DistanceEdges:
        if self.least == 0:
            return ((0, self.then),)
        others = (self.least - 1) * distance_of(self.part.start()) if self.least > 1 else 0
        return ((others, self.part.start(self.then)),)

    def _round_ending_here(self) -> Edges:
        """Kept, so that all rounds of "one or more" have the same parser states."""
        if self._round is None:
            if self.may_be_empty:  # then it would look through to this very parser state
                self._round = Part(self).edges_from(self.part.start())
            else:
                self._round = self.part.start(self).expand()
        return self._round


class Repeat(Composite):
    """`part`, from `least` to `most` times (None for no limit), with `separator` between."""

    @metered(COMPILE)
    def __init__(
        self,
        part: Constraint | str,
        least: int = 0,
        most: int | None = None,
        separator: Constraint | str | None = None,
    ) -> None:
        limit = UNBOUNDED if most is None else most
        if type(least) is not int or type(limit) is not int or not 0 <= least <= limit:
            raise ConstraintError(f"Repeat needs 0 <= least <= most, not {least!r} and {most!r}")
        limits.check_count(most or least, "Repeat")
        super().__init__([part] if separator is None else [part, Sequence(separator, part)])
        self.least, self.most, self.separator = least, most, separator
        self._limit = min(limit, UNBOUNDED)
        self._round_may_be_empty = self.parts[-1].may_be_empty()

    def content(self) -> object:
        parts = super().content()
        return parts and (parts, self.least, self.most)

    def start(self, then: ParserState = END) -> ParserState:
        if self.separator is None or self._limit == 0:
            return self._loop(self.least, self._limit, then)
        most = self._limit - (self._limit < UNBOUNDED)
        some = self.parts[0].start(self._loop(max(self.least - 1, 0), most, then))
        return some if self.least else Union([then, some])

    def _endings(self) -> Iterator[tuple[Constraint, bool]]:
        return ((part, self.least <= 1 or self._round_may_be_empty) for part in self.parts)

    def _loop(self, least: int, most: int, then: ParserState) -> ParserState:
        return Loop(self.parts[-1], self._round_may_be_empty, least, most, then)

    def __repr__(self) -> str:
        return f"Repeat({self.parts[0]!r}, {self.least}, {self.most}, {self.separator!r})"


class Deferred(Composite):
    """`part`, whose parser states are not made until a text reaches it."""

    def __init__(self, part: Constraint) -> None:
        super().__init__([part])
        self._may_be_empty = part.may_be_empty()

    def start(self, then: ParserState = END) -> ParserState:
        part = self.parts[0]
        return part.start(then) if self._may_be_empty else Unstarted(part, then)


class Unstarted(HasDistance):
    """Before a part that cannot be empty."""

    __slots__ = ("part", "then")

    def __init__(self, part: Constraint, then: ParserState) -> None:
        self.edges = None
        self.part = part
        self.then = then

    def find_edges(self) -> Edges:
        return self.part.start(self.then).expand()

    def distance_edges(self) -> DistanceEdges:
        return ((0, self.part.start(self.then)),)
