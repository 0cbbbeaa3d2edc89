"""Parser states: the points between two lexemes."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import ClassVar, TypeAlias

from guided.fsm.language.lexer import LexerState, hole
from guided.fsm.language.rules import Rules
from guided.util.memo import CacheAccount
from guided.util.work import check_work

Edge: TypeAlias = "tuple[LexerState | bytes, ParserState]"
Edges: TypeAlias = "tuple[Edge, ...]"
# A distance edge passes over a lexeme, as an edge does, or over any text of so many bytes.
Span: TypeAlias = "LexerState | bytes | float"
DistanceEdges: TypeAlias = "Sequence[tuple[Span, ParserState]]"
# A template, and the parser state that fills each of its holes.
FilledTemplate: TypeAlias = "tuple[Template, Sequence[ParserState]]"

# Where there are more, one step may take long enough to need watching.
_MANY_EDGES = 64


class ParserState:
    """A point from which the text can be completed. It holds all that follows it."""

    __slots__ = ("edges",)

    edges: Edges | None

    def __init__(self) -> None:
        self.edges = None

    # Required.

    can_end = False

    def find_edges(self) -> Edges:
        """Each lexeme that may come next, with the state after it.

        An edge reads at least one byte: if a lexeme may be empty, add the edges beyond it too.
        Always taking the first edge must lead to the end.
        """
        raise NotImplementedError

    # What the engine calls. Only a `Capture` changes the last four.

    def expand(self) -> Edges:
        """Find and keep the edges. Hot loops write `parser.edges or parser.expand()`."""
        edges = self.edges
        if edges is None:
            edges = self.edges = self.find_edges()
        return edges

    captures: ClassVar[bool] = False

    def read(self, data: bytes) -> ParserState:
        """Where an edge leads after more of its lexeme."""
        return self

    def finish(self, data: bytes) -> ParserState | None:
        """Where an edge leads if `data` is the last of its lexeme."""
        return self

    def default(self) -> ParserState:
        """Where an edge leads after a text that is no special case."""
        return self

    # Only a `Part` with a cap on its tokens changes these.

    tokens_left: float = math.inf

    def after_token(self) -> ParserState:
        """Where an edge leads once one more token has begun on it."""
        return self

    # For budgets.

    def distance_edges(self) -> DistanceEdges:
        """Ways towards the end, the shortest among them. They must never lead in a circle.

        A budget asks at every step, so skip what is cheaply known: an object that lacks only
        `,"a":0}` gives `(7, then)`.
        """
        return ((0, END),) if self.can_end else self.expand()[:1]

    # Hints, which change no mask.

    follows_key: ClassVar[bool] = False  # a declared one, which drafts take for layout
    may_have_templates = False

    def templates(self) -> Sequence[FilledTemplate | ParserState] | None:
        """Templates and states that together allow what this does, or a capture's default does."""
        return None

    # One character: a letter, or any beyond ASCII that may come, here or later, with only ASCII
    # letters before it. It lets tokens such as ` café` be ruled out at once.
    after_letters: LexerState | None = None

    def merge_key(self) -> Hashable:
        """States with equal keys differ only in what comes later, and can be `merged`."""
        return self

    def merged(self, others: Sequence[ParserState]) -> ParserState:
        """One state that allows whatever this one or any of `others` allows."""
        return self

    def unavoidable_bytes(self) -> bytes:
        """Some bytes that every way to finish has. Without them a search can stop at once."""
        return b""

    def clear(self) -> None:
        """Break any reference cycles. Called on a start state that is dropped, but may be used."""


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
        return [(span, self.then) for span in ((0,) if self.optional else self.lexers)]


class Union(ParserState):
    """Any of several parser states."""

    __slots__ = ("_can_end", "members")

    def __init__(self, members: Sequence[ParserState]) -> None:
        self.edges = None
        self._can_end: bool | None = None
        self.members: dict[ParserState, None] = {}
        for member in members:
            self.members.update(member.members if isinstance(member, Union) else {member: None})

    @property
    def can_end(self) -> bool:  # type: ignore[override]
        if self._can_end is None:  # kept, or a row of unions would double the work at each
            self._can_end = any(member.can_end for member in self.members)
        return self._can_end

    def find_edges(self) -> Edges:
        return merge_edges([edge for member in self.members for edge in member.expand()])

    def distance_edges(self) -> DistanceEdges:
        return [(0, member) for member in self.members]


def any_parser_state(parsers: Sequence[ParserState]) -> ParserState | None:
    return Union(parsers) if len(parsers) > 1 else parsers[0] if parsers else None


def merge_edges(edges: Sequence[Edge]) -> Edges:
    """Merge edges that share a lexer state, or nested ambiguity multiplies them without end."""
    if len(edges) > _MANY_EDGES:
        check_work()
    groups: dict[Hashable, list[Edge]] = {}
    for edge in edges:
        groups.setdefault((edge[0], edge[1].merge_key()), []).append(edge)
    return tuple(
        (first[0], first[1].merged([parser for _, parser in others])) if others else first
        for first, *others in groups.values()
    )


class Capture(ParserState):
    """The far end of an edge where what follows depends on the lexeme's text, such as a key's.

    With `name` declared and `x` used, the special cases are `name`, which has a schema of its own,
    and `x`, which leads nowhere. Every other key leads to a state that allows what `default` does,
    up to the next capture. So one shared scan serves them all, and only special cases cost work.

    The lexeme ends with `delimiter`. The front end sees to it that it can always be completed to a
    text that leads on, and that the text before it splits into lexemes in one way only.
    """

    __slots__ = ()

    captures = True
    delimiter: int
    # What the rest of a lexeme means, its delimiter included; None if it is malformed.
    decode: Callable[[bytes], str | None]
    pending: bytes  # read, but not yet a whole character

    def special_cases(self) -> Collection[str]:
        """What is left to read of each text that needs its own answer."""
        raise NotImplementedError

    def read(self, data: bytes) -> ParserState:
        raise NotImplementedError

    def finish(self, data: bytes) -> ParserState | None:
        raise NotImplementedError

    def default(self) -> ParserState:
        raise NotImplementedError


class Template:
    """A parser state cut loose from what follows it, with a numbered `Hole` for each way out.

    The tokens that can begin a JSON value are the same in every context, until one runs past the
    value's end, as `[],` does. So they are found once, and only such tokens go on into the real
    context. Without exact holes, what fills them tells only distances, and no token may go there.
    """

    __slots__ = ("account", "has_exact_holes", "masks", "opening", "parser", "rules")

    def __init__(
        self,
        parser: ParserState,
        account: CacheAccount,
        has_exact_holes: bool = True,
        rules: Rules | None = None,
    ) -> None:
        self.parser = parser
        self.rules = rules
        self.account = account
        self.has_exact_holes = has_exact_holes
        # Both are kept here by `mask/templates.py`.
        self.masks: dict[object, object] = {}
        self.opening: tuple[int, tuple[int, ...]] | None = None


class OneOfMany(ParserState):
    """For budgets: within a value that has a state for each token, as a unique number has.

    Nearly all such states can finish the way that one shared state does, which is worked out once.
    """

    __slots__ = ()

    def way_out(self) -> tuple[bytes, ParserState]:
        """A short end for the value, and the shared state after it."""
        raise NotImplementedError

    def goes_with(self, later: bytes) -> bool:
        """Whether `later`, which finishes from the shared state, does so after `way_out` too."""
        raise NotImplementedError
