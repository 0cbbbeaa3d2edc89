"""The `Regex` constraint."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from guided.constraint import Constraint
from guided.errors import ConstraintError
from guided.fsm.language import END, ParserState
from guided.regex.ecma import xgrammar_term
from guided.regex.interegular_input import PicklableFsm, interegular_term, is_interegular
from guided.regex.kinds import Term
from guided.regex.lexers import before_text, early_lexer
from guided.regex.liveness import always_finishes_with, is_live
from guided.regex.lowering import pattern_term
from guided.regex.syntax import error_at
from guided.regex.tables import bytes_held
from guided.util.work import COMPILE, metered

if TYPE_CHECKING:
    import interegular

    Source = str | re.Pattern[str] | interegular.Pattern | interegular.FSM


class Regex(Constraint):
    """The texts that a regular expression matches in full.

    A string is read as `re.fullmatch(pattern, text, re.ASCII)` reads it; start it with `(?u)` for
    Unicode classes. A compiled `re.Pattern` keeps its own flags. An interegular pattern or FSM
    stands for the texts that it accepts.
    """

    may_take_whole_tokens = False

    @metered(COMPILE)
    def __init__(self, pattern: Source) -> None:
        self.pattern = pattern
        self.term = self._read(pattern)
        text = pattern.pattern if isinstance(pattern, re.Pattern) else pattern
        self.footprint = 500 + 400 * (len(text) if isinstance(text, str) else 0)
        if not is_live(self.term):
            if isinstance(text, str):
                raise error_at(text, 0, "the pattern matches no text")
            raise ConstraintError(f"the interegular {type(pattern).__name__} matches no text")
        self._table = early_lexer(self.term)
        self.footprint += bytes_held([self._table])

    def _read(self, pattern: object) -> Term:
        return _term(pattern)

    def content(self) -> object:
        if isinstance(self.pattern, re.Pattern):
            return self.pattern.pattern, self.pattern.flags
        return (self.pattern,) if isinstance(self.pattern, str) else None

    def start(self, then: ParserState = END) -> ParserState:
        return before_text(self.term, then, self._table)

    def always_finishes_with(self, single_bytes: frozenset[int]) -> bool:
        return always_finishes_with(self.term, single_bytes)

    def __repr__(self) -> str:
        if isinstance(self.pattern, str | re.Pattern):
            return f"Regex({self.pattern!r})"
        return f"Regex(<interegular {type(self.pattern).__name__}>)"

    def __reduce__(self) -> tuple[type[Regex], tuple[object]]:
        # Terms are interned, so another process has to build its own.
        source = PicklableFsm(self.pattern) if is_interegular(self.pattern) else self.pattern
        return type(self), (source,)


class XGrammarRegex(Regex):
    """The pattern of a structural tag."""

    def _read(self, pattern: object) -> Term:
        return xgrammar_term(str(pattern))


def _term(pattern: object) -> Term:
    if isinstance(pattern, str):
        return pattern_term(pattern)
    if isinstance(pattern, re.Pattern):
        if not isinstance(pattern.pattern, str):
            raise ConstraintError("Regex matches text: compile the pattern from a str, not bytes")
        return pattern_term(pattern.pattern, pattern.flags)
    if is_interegular(pattern):
        return interegular_term(pattern)
    raise ConstraintError(
        "Regex takes a str, a compiled re.Pattern, or an interegular Pattern or FSM, "
        f"not {type(pattern).__name__}"
    )
