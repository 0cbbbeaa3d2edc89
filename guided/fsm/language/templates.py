"""Optional: parser states that share their work across contexts."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import TypeAlias

from guided.fsm.language.lexer import NO_TRANSITIONS, LexerState, Transitions
from guided.fsm.language.parser import END, ParserState
from guided.fsm.language.rules import Rules
from guided.fsm.language.states import Fixed
from guided.util.memo import CacheAccount

# A template, and the parser state that fills each of its holes.
FilledTemplate: TypeAlias = "tuple[Template, Sequence[ParserState]]"


class HasTemplates(ParserState):
    __slots__ = ()

    may_have_templates = True  # if False, `templates` is not even asked
    # One character: a letter, or any beyond ASCII that may come, here or later, with only ASCII
    # letters before it. It lets tokens such as ` café` be ruled out at once.
    after_letters: LexerState | None = None

    def templates(self) -> Sequence[FilledTemplate | ParserState] | None:
        """Templates and states that together allow what this does, or a capture's default does."""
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
        # For `mask/templates.py`: see the note on slots in `rules.py`.
        self.masks: dict[object, object] = {}
        self.opening: tuple[int, tuple[int, ...]] | None = None


class Hole(LexerState):
    """Stands on an edge of a template for whatever lies beyond, which no `barred` byte begins."""

    __slots__ = ("barred", "number")

    def __init__(self, number: int, barred: bytes = b"") -> None:
        super().__init__(accepting=False)
        self.number = number
        self.barred = barred

    def find_transitions(self) -> Transitions:
        return NO_TRANSITIONS


hole = cache(Hole)
BEFORE_HOLE: ParserState = Fixed(((hole(0), END),))  # where a template with one hole leads
