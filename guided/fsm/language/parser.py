"""Parser states: the places between lexer states. They are all that a front end gives the engine."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import ClassVar, TypeAlias

from guided.fsm.language.lexer import LexerState, hole
from guided.util.memo import CacheAccount
from guided.util.work import check_work

Edge: TypeAlias = "tuple[LexerState | bytes, ParserState]"
Edges: TypeAlias = "tuple[Edge, ...]"
# A distance edge passes over a lexer state, as an edge does, or over any text of so many bytes.
Stretch: TypeAlias = "LexerState | bytes | float"
DistanceEdges: TypeAlias = "Sequence[tuple[Stretch, ParserState]]"

# Where there are more, one step may take long enough to need watching.
_MANY_EDGES = 64


class ParserState:
    """A place from which the text can be completed.

    An edge always reads at least one byte. If its lexer state also matches the empty text, the
    front end adds what lies beyond to this parser state itself. The first edge is on a short way to
    finish: always taking it must lead to the end.
    """

    __slots__ = ("edges",)

    can_end = False
    captures: ClassVar[bool] = False
    may_have_templates = False
    edges: Edges | None

    def __init__(self) -> None:
        self.edges = None

    def find_edges(self) -> Edges:
        raise NotImplementedError

    def expand(self) -> Edges:
        """Find and keep the edges. Hot loops write `parser.edges or parser.expand()`."""
        edges = self.edges
        if edges is None:
            edges = self.edges = self.find_edges()
        return edges

    def distance_edges(self) -> DistanceEdges:
        """Ways towards the end, the shortest among them. They must never lead in a circle.

        A budget asks for them at every step, so they should skip as much as is cheaply known.
        """
        return ((0, END),) if self.can_end else self.expand()[:1]

    def read(self, data: bytes) -> ParserState:
        """Where an edge leads after more of its lexer state. Only a `Capture` cares."""
        return self

    def finish(self, data: bytes) -> ParserState | None:
        """Where an edge leads if `data` is the last of its lexer state."""
        return self

    def default(self) -> ParserState:
        return self

    def templates(self) -> Sequence[FilledTemplate | ParserState] | None:
        """Pieces that together allow what this parser state does. A capture speaks for its default."""
        return None

    def clear(self) -> None:
        """Called on a start parser state when its index drops it. It must stay usable."""

    def unavoidable_bytes(self) -> bytes:
        """Some bytes that every way to finish has. Without them a search can stop at once."""
        return b""

    def merge_key(self) -> Hashable:
        """Parser states with equal keys differ only in what comes later, and can be `merged`."""
        return self

    def merged(self, others: Sequence[ParserState]) -> ParserState:
        """One parser state that allows whatever this one or any of `others` allows."""
        return self


class Fixed(ParserState):
    """A parser state whose edges are known in advance."""

    __slots__ = ("can_end",)

    def __init__(self, edges: Edges, can_end: bool = False) -> None:
        self.edges = edges
        self.can_end = can_end

    def distance_edges(self) -> DistanceEdges:
        return ((0, END),) if self.can_end else self.expand()


END: ParserState = Fixed((), can_end=True)
BEFORE_HOLE: ParserState = Fixed(((hole(0), END),))  # where a template with one hole leads


class Before(ParserState):
    """Before any one of `lexers`, or if `optional` none, on the way to `then`."""

    __slots__ = ("lexers", "optional", "then")

    def __init__(
        self, lexers: Sequence[LexerState | bytes], optional: bool, then: ParserState
    ) -> None:
        self.edges = None
        self.lexers = lexers
        self.optional = optional
        self.then = then

    @property
    def can_end(self) -> bool:  # type: ignore[override]
        return self.optional and self.then.can_end

    def find_edges(self) -> Edges:
        own = tuple([(lexer, self.then) for lexer in self.lexers])
        return self.then.expand() + own if self.optional else own

    def distance_edges(self) -> DistanceEdges:
        return [(stretch, self.then) for stretch in ((0,) if self.optional else self.lexers)]


class Union(ParserState):
    """Any of several parser states."""

    __slots__ = ("members",)

    def __init__(self, members: Sequence[ParserState]) -> None:
        self.edges = None
        self.members: dict[ParserState, None] = {}
        for member in members:
            self.members.update(member.members if isinstance(member, Union) else {member: None})

    @property
    def can_end(self) -> bool:  # type: ignore[override]
        return any(member.can_end for member in self.members)

    def find_edges(self) -> Edges:
        return merge_edges([edge for member in self.members for edge in member.expand()])

    def distance_edges(self) -> DistanceEdges:
        return [(0, member) for member in self.members]


def any_parser_state(parsers: Sequence[ParserState]) -> ParserState | None:
    return Union(parsers) if len(parsers) > 1 else parsers[0] if parsers else None


def merge_edges(edges: Sequence[Edge]) -> Edges:
    """Merge edges that share a lexer state, or else nested ambiguity multiplies them without end."""
    if len(edges) > _MANY_EDGES:
        check_work()
    groups: dict[Hashable, list[Edge]] = {}
    for edge in edges:
        groups.setdefault((edge[0], edge[1].merge_key()), []).append(edge)
    return tuple(
        (first[0], first[1].merged([parser for _, parser in others])) if others else first
        for first, *others in groups.values()
    )


class OneOfMany(ParserState):
    """In a value that has a parser state for each token, since what may follow depends on the value.

    Nearly all of them can finish the way that one parser state, which they share, does.
    """

    __slots__ = ()

    def way_out(self) -> tuple[bytes, ParserState]:
        """A short end for the value, and the shared parser state after it."""
        raise NotImplementedError

    def goes_with(self, later: bytes) -> bool:
        """Whether `later`, which finishes from the shared parser state, does so after `way_out` too."""
        raise NotImplementedError


class Capture(ParserState):
    """The far end of an edge that depends on the very text of its lexer state, such as an object key.

    The lexer state ends with `delimiter`. The few texts in `special_cases` each lead somewhere of
    their own, or nowhere. All others lead to parser states that allow just what `default` allows,
    up to the next capture. So one shared scan serves them all, and only the awaited texts cost any
    work.

    The front end sees to it that the lexer state can always be completed to a text that leads on,
    and that the text before it splits into lexer states in one way only.
    """

    __slots__ = ()

    captures = True
    delimiter: int
    # What the rest of a lexer state means, its delimiter included; None if it is malformed.
    decode: Callable[[bytes], str | None]
    pending: bytes  # read, but not yet a whole character

    def special_cases(self) -> Collection[str]:
        """The rest of each text that needs its own answer."""
        raise NotImplementedError

    def read(self, data: bytes) -> ParserState:
        raise NotImplementedError

    def finish(self, data: bytes) -> ParserState | None:
        raise NotImplementedError

    def default(self) -> ParserState:
        raise NotImplementedError


class Template:
    """Without exact holes, what fills them tells only distances, and no token may go on there."""

    __slots__ = ("account", "has_exact_holes", "parser", "template_masks")

    def __init__(
        self, parser: ParserState, account: CacheAccount, has_exact_holes: bool = True
    ) -> None:
        self.parser = parser
        self.account = account
        self.has_exact_holes = has_exact_holes
        self.template_masks: dict[
            object, object
        ] = {}  # kept here by `mask/assemble.py`, for each exit trie


# A template, and the parser state that fills each of its holes.
FilledTemplate: TypeAlias = "tuple[Template, Sequence[ParserState]]"


class Fork(Union):
    """A union that asks only once whether it can end.

    Several members may look through to the next fork, which would double the work at each.
    """

    __slots__ = ("_can_end",)

    def __init__(self, members: Sequence[ParserState]) -> None:
        super().__init__(members)
        self._can_end: bool | None = None

    @property
    def can_end(self) -> bool:  # type: ignore[override]
        if self._can_end is None:
            self._can_end = super().can_end
        return self._can_end
