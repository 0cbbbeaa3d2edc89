"""Approximates a term from both sides, by terms whose scans many counts share.

`[a-z]{0,37}x` lies between `[a-z]{0,32}x` and `[a-z]*x`.
"""

from __future__ import annotations

from collections.abc import Callable

from guided.regex import terms
from guided.regex.terms import UNBOUNDED, Both, Either, Repeat, Sequence, Term

_SMALL_COUNT = 4
_LARGE_COUNT = 256
# Tokens hardly ever reach further into a sequence than this.
_MAX_FACTORS = 16


def narrowed(term: Term) -> Term:
    """A subset of `term`, with upper counts rounded down to a power of two."""
    return _recount(term, lambda most: min(1 << most.bit_length() - 1, _LARGE_COUNT))


def widened(term: Term) -> Term:
    """A superset of `term`, without upper counts."""
    return _recount(term, lambda most: UNBOUNDED)


def _recount(term: Term, change: Callable[[int], int]) -> Term:
    if isinstance(term, Repeat) and term.least <= _SMALL_COUNT <= term.most < UNBOUNDED:
        return terms.repeat(term.body, term.least, change(term.most))
    if isinstance(term, Either):
        return terms.either(*[_recount(option, change) for option in term.options])
    if isinstance(term, Both):
        return terms.both(*[_recount(operand, change) for operand in term.operands])
    heads: list[Term] = []
    while isinstance(term, Sequence) and len(heads) < _MAX_FACTORS:
        heads.append(_recount(term.head, change))
        term = term.tail
    if heads and not isinstance(term, Sequence):
        term = _recount(term, change)
    return terms.sequence(*heads, term)
