"""JSON's punctuation with its white space folded in, so that a token crosses fewer edges."""

from __future__ import annotations

import sys
from functools import cache, lru_cache

from guided.errors import ConstraintError
from guided.fsm.language import LexerState
from guided.fsm.language.lengths import DOUBT
from guided.regex import charset, liveness, terms
from guided.regex.kinds import EMPTY, Term
from guided.regex.lexers import text_lexer
from guided.regex.lowering import pattern_term

# The default indent allows this much per level. It doubles as documents get deeper, rather than
# growing level by level, so that nearly all of them share one set of lexer states.
_INDENT_PER_LEVEL = 8
_FIRST_INDENT_LIMIT = 64


class Punctuation:
    """The lexer states for containers down to `max_depth`."""

    def __init__(self, gap: Term, after_colon: Term, before: Term, max_depth: int | None) -> None:
        self.max_depth = max_depth
        self.doubt = 0 if gap.nullable else DOUBT  # sizes count no white space
        self.open_object = _lexer("{", gap, '"')
        self.empty_object = _lexer("{", gap, "}")
        self.colon = _lexer(before, ":", after_colon)
        # A model that wants 25 where "25" must stand starts with a lone space. It has hardly ever
        # seen a bare quote follow that, and would write "". A second space lets it take ` "`.
        is_default = max_depth is not None
        self.colon_before_text = _lexer(":", after_colon, after_colon) if is_default else self.colon
        self.next_key = _lexer(before, ",", gap, '"')
        self.close_object = _lexer(gap, "}")
        self.open_array = _lexer("[", gap)
        self.empty_array = _lexer("[", gap, "]")
        self.next_item = _lexer(before, ",", gap)
        self.close_array = _lexer(gap, "]")

    def at(self, depth: int) -> Punctuation:
        if self.max_depth is None or depth <= self.max_depth:
            return self
        return _default(2 * self.max_depth * _INDENT_PER_LEVEL)


def punctuation(whitespace: str | None) -> Punctuation:
    if whitespace is None:
        return _default(_FIRST_INDENT_LIMIT)
    if not isinstance(whitespace, str):
        raise ConstraintError(f"whitespace must be None or a pattern, not {whitespace!r}")
    return _from_pattern(whitespace)


@cache
def one_line() -> Punctuation:
    """The default, less its line breaks."""
    space = terms.optional(terms.literal(" "))
    return Punctuation(space, space, EMPTY, sys.maxsize)


@lru_cache(maxsize=32)
def _default(indent_limit: int) -> Punctuation:
    space = terms.optional(terms.literal(" "))
    indent = terms.repeat(terms.chars(charset.from_text(" \t")), 0, indent_limit)
    gap = terms.either(space, terms.sequence(terms.literal("\n"), indent))
    return Punctuation(gap, space, EMPTY, indent_limit // _INDENT_PER_LEVEL)


@lru_cache(maxsize=32)
def _from_pattern(pattern: str) -> Punctuation:
    gap = gap_of(pattern)
    return Punctuation(gap, gap, gap, None)


@lru_cache(maxsize=32)
def gap_of(pattern: str) -> Term:
    gap = pattern_term(pattern)
    blanks = terms.repeat(terms.chars(charset.from_text(" \t\n\r")))
    if not liveness.is_live(gap) or liveness.is_live(terms.both(gap, terms.negation(blanks))):
        raise ConstraintError(
            f"whitespace pattern {pattern!r} must match JSON white space (space, tab, line feed, "
            "carriage return) or the empty text, and nothing else"
        )
    return gap


def _lexer(*parts: str | Term) -> LexerState | bytes:
    if all(isinstance(part, str) or part is EMPTY for part in parts):
        return "".join(part for part in parts if isinstance(part, str)).encode()
    pieces = [terms.literal(part) if isinstance(part, str) else part for part in parts]
    return text_lexer(terms.sequence(*pieces))
