"""Patterns as JSON Schema means them: ECMA-262, matching anywhere in the text."""

from __future__ import annotations

from functools import lru_cache

from guided import limits
from guided.fsm.memo import TERMS
from guided.regex.derivatives import closed
from guided.regex.ecma_parser import parse_ecma
from guided.regex.edges import containing
from guided.regex.lowering import Lowering
from guided.regex.terms import Term


@lru_cache(maxsize=1024)
def search_term(pattern: str) -> Term:
    """The closed term for the texts in which `pattern` finds a match."""
    try:
        return closed(containing(parse_ecma(pattern), Lowering(pattern)))
    except RecursionError:
        raise limits.exceeded("nesting", "regex: the pattern nests too deeply") from None


TERMS.cleaners.append(search_term.cache_clear)
