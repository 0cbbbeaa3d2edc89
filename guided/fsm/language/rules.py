"""A hint for grammars: a template as rules that call each other, so that it needs no stack.

What a rule allows below a trie node is the same whoever called it. So `)));` is worked out once for
"an expression", and not again in each template that holds one.

`scanned` and `resumed` are slots for the memos of `mask/rules.py`. With these and a template's in
weak tables instead, a grammar's first text takes a tenth longer.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from guided.fsm.language.lexer import LexerState

RuleEdges: TypeAlias = "Sequence[tuple[LexerState | bytes, RuleState]]"


class RuleState:
    """A point within some rules. No lexeme of theirs is a capture, a lookup or a whole token."""

    __slots__ = ("scanned",)

    def __init__(self) -> None:
        self.scanned: Any = None

    def moves(self) -> Moves:
        raise NotImplementedError

    def clear(self) -> None:
        self.scanned = None


class Moves(NamedTuple):
    """Each move reads at least one byte: a lexeme, or the whole text of a rule."""

    edges: RuleEdges
    call: Call | None
    returns: Sequence[RuleState]  # where each rule of the call leads


class Call:
    """Some rules that begin at one point of the text, numbered from 0."""

    __slots__ = ("resumed", "scanned")

    def __init__(self) -> None:
        self.resumed: dict[RuleState, tuple[RuleState | None, tuple[int, ...]]] = {}
        self.scanned: Any = None

    def first_edges(self) -> RuleEdges:
        """Every lexeme that may come first, in these rules or in any that they begin with."""
        raise NotImplementedError

    def resume(self, reached: RuleState) -> tuple[RuleState | None, tuple[int, ...]]:
        """After a move within this call: all that may go on, and which of its rules may end."""
        raise NotImplementedError

    def clear(self) -> None:
        self.scanned = None


class Rules(NamedTuple):
    """A template's language: all that follows `state` within `call`, which has a rule a hole."""

    call: Call
    state: RuleState  # just reached, or if `is_resumed` as `Call.resume` gave it
    is_resumed: bool  # then whatever ends here has been followed, and is not the template's
    after_letters: LexerState  # as a parser state has it
