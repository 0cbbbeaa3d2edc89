"""Positions: the places between lexemes. They are all that a front end gives the engine."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import ClassVar, TypeAlias

from guided.fsm.language.lexer import Lexeme, hole
from guided.util.memo import Ledger
from guided.util.work import check_work

Edge: TypeAlias = "tuple[Lexeme | bytes, Position]"
Edges: TypeAlias = "tuple[Edge, ...]"
# A shortcut passes over a lexeme, as an edge does, or over any text of so many bytes.
Stretch: TypeAlias = "Lexeme | bytes | float"
Shortcuts: TypeAlias = "Sequence[tuple[Stretch, Position]]"

# Where there are more, one step may take long enough to need watching.
_MANY_EDGES = 64


class Position:
    """A place from which the text can be completed.

    An edge always reads at least one byte. If its lexeme also matches the empty text, the front
    end adds what lies beyond to this position itself. The first edge is on a short way to finish:
    always taking it must lead to the end.
    """

    __slots__ = ("edges",)

    can_end = False
    reads: ClassVar[bool] = False
    may_have_outlines = False
    edges: Edges | None

    def __init__(self) -> None:
        self.edges = None

    def find_edges(self) -> Edges:
        raise NotImplementedError

    def expand(self) -> Edges:
        """Find and keep the edges. Hot loops write `position.edges or position.expand()`."""
        edges = self.edges
        if edges is None:
            edges = self.edges = self.find_edges()
        return edges

    def shortcuts(self) -> Shortcuts:
        """Ways towards the end, the shortest among them. They must never lead in a circle.

        A budget asks for them at every step, so they should skip as much as is cheaply known.
        """
        return ((0, END),) if self.can_end else self.expand()[:1]

    def read(self, data: bytes) -> Position:
        """Where an edge leads after more of its lexeme. Only a `Reader` cares."""
        return self

    def finish(self, data: bytes) -> Position | None:
        """Where an edge leads if `data` is the last of its lexeme."""
        return self

    def stand_in(self) -> Position:
        return self

    def outlines(self) -> Sequence[Outlined | Position] | None:
        """Pieces that together allow what this position does. A reader speaks for its stand-in."""
        return None

    def clear(self) -> None:
        """Called on a start position when its index drops it. It must stay usable."""

    def unavoidable_bytes(self) -> bytes:
        """Some bytes that every way to finish has. Without them a search can stop at once."""
        return b""

    def merge_key(self) -> Hashable:
        """Positions with equal keys differ only in what comes later, and can be `merged`."""
        return self

    def merged(self, others: Sequence[Position]) -> Position:
        """One position that allows whatever this one or any of `others` allows."""
        return self


class Fixed(Position):
    """A position whose edges are known in advance."""

    __slots__ = ("can_end",)

    def __init__(self, edges: Edges, can_end: bool = False) -> None:
        self.edges = edges
        self.can_end = can_end

    def shortcuts(self) -> Shortcuts:
        return ((0, END),) if self.can_end else self.expand()


END: Position = Fixed((), can_end=True)
BEFORE_HOLE: Position = Fixed(((hole(0), END),))  # where an outline with one hole leads


class Before(Position):
    """Before any one of `lexemes`, or if `optional` none, on the way to `then`."""

    __slots__ = ("lexemes", "optional", "then")

    def __init__(self, lexemes: Sequence[Lexeme | bytes], optional: bool, then: Position) -> None:
        self.edges = None
        self.lexemes = lexemes
        self.optional = optional
        self.then = then

    @property
    def can_end(self) -> bool:  # type: ignore[override]
        return self.optional and self.then.can_end

    def find_edges(self) -> Edges:
        own = tuple([(lexeme, self.then) for lexeme in self.lexemes])
        return self.then.expand() + own if self.optional else own

    def shortcuts(self) -> Shortcuts:
        return [(stretch, self.then) for stretch in ((0,) if self.optional else self.lexemes)]


class Union(Position):
    """Any of several positions."""

    __slots__ = ("members",)

    def __init__(self, members: Sequence[Position]) -> None:
        self.edges = None
        self.members: dict[Position, None] = {}
        for member in members:
            self.members.update(member.members if isinstance(member, Union) else {member: None})

    @property
    def can_end(self) -> bool:  # type: ignore[override]
        return any(member.can_end for member in self.members)

    def find_edges(self) -> Edges:
        return merge_edges([edge for member in self.members for edge in member.expand()])

    def shortcuts(self) -> Shortcuts:
        return [(0, member) for member in self.members]


def any_position(positions: Sequence[Position]) -> Position | None:
    return Union(positions) if len(positions) > 1 else positions[0] if positions else None


def merge_edges(edges: Sequence[Edge]) -> Edges:
    """Merge edges that share a lexeme, or else nested ambiguity multiplies them without end."""
    if len(edges) > _MANY_EDGES:
        check_work()
    groups: dict[Hashable, list[Edge]] = {}
    for edge in edges:
        groups.setdefault((edge[0], edge[1].merge_key()), []).append(edge)
    return tuple(
        (first[0], first[1].merged([position for _, position in others])) if others else first
        for first, *others in groups.values()
    )


class OneOfMany(Position):
    """In a value that has a position for each token, since what may follow depends on the value.

    Nearly all of them can finish the way that one position, which they share, does.
    """

    __slots__ = ()

    def way_out(self) -> tuple[bytes, Position]:
        """A short end for the value, and the shared position after it."""
        raise NotImplementedError

    def goes_with(self, later: bytes) -> bool:
        """Whether `later`, which finishes from the shared position, does so after `way_out` too."""
        raise NotImplementedError


class Reader(Position):
    """The far end of an edge that depends on the very text of its lexeme, such as an object key.

    The lexeme ends with `delimiter`. The few texts in `awaited` each lead somewhere of their own,
    or nowhere. All others lead to positions that allow just what `stand_in` allows, up to the
    next reader. So one shared scan serves them all, and only the awaited texts cost any work.

    The front end sees to it that the lexeme can always be completed to a text that leads on, and
    that the text before it splits into lexemes in one way only.
    """

    __slots__ = ()

    reads = True
    delimiter: int
    # What the rest of a lexeme means, its delimiter included; None if it is malformed.
    decode: Callable[[bytes], str | None]
    pending: bytes  # read, but not yet a whole character

    def awaited(self) -> Collection[str]:
        """The rest of each text that needs its own answer."""
        raise NotImplementedError

    def read(self, data: bytes) -> Position:
        raise NotImplementedError

    def finish(self, data: bytes) -> Position | None:
        raise NotImplementedError

    def stand_in(self) -> Position:
        raise NotImplementedError


class Outline:
    """Without exact holes, what fills them tells only distances, and no token may go on there."""

    __slots__ = ("has_exact_holes", "ledger", "position", "sketches")

    def __init__(self, position: Position, ledger: Ledger, has_exact_holes: bool = True) -> None:
        self.position = position
        self.ledger = ledger
        self.has_exact_holes = has_exact_holes
        self.sketches: dict[
            object, object
        ] = {}  # kept here by `mask/assemble.py`, for each exit trie


# An outline, and the position that fills each of its holes.
Outlined: TypeAlias = "tuple[Outline, Sequence[Position]]"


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
