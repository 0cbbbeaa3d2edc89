"""Approximates a term from both sides, by terms that scan sooner or whose scans are shared.

`[a-z]{0,37}x` lies between `[a-z]{0,32}x` and `[a-z]*x`. A text without the words `cat` and `goat`
lies between one without any word of three or four letters, and one without `cat`.
"""

from __future__ import annotations

from guided.fsm.language import UNBOUNDED
from guided.regex import charset, terms
from guided.regex.charset import CASES
from guided.regex.derivatives import Closed, close, is_counting, letters_of
from guided.regex.kinds import Ahead, Both, Either, Negation, Repeat, Sequence, Term, WordList

_FEW_COUNTS = 2
_SMALL_COUNT = 4
_LARGE_COUNT = 256
# Tokens hardly ever reach further into a sequence than this.
_MAX_FACTORS = 16


def narrowed(term: Term) -> Term:
    """A subset of `term`. Where many counts run at once, no other would scan sooner."""
    if sum(map(is_counting, terms.options(term))) > _FEW_COUNTS:
        return term
    return _changed(term, grows=False)


def widened(term: Term) -> Term:
    """A superset of `term`."""
    return _changed(term, grows=True)


def _changed(term: Term, grows: bool) -> Term:
    if isinstance(term, Repeat) and term.least <= _SMALL_COUNT <= term.most < UNBOUNDED:
        most = UNBOUNDED if grows else min(1 << term.most.bit_length() - 1, _LARGE_COUNT)
        return terms.repeat(term.body, term.least, most)
    if isinstance(term, Repeat) and term.looks:  # as in `((?!cat|goat).)*`
        return terms.repeat(_changed(term.body, grows), term.least, term.most)
    if isinstance(term, WordList):
        if not grows:
            return terms.word_list([min(term.words, key=len)])
        own = charset.union(*letters_of(term))
        cases = [case for case in CASES if charset.intersection(own, case)]
        letters = terms.chars(charset.union(own, *cases))
        return terms.repeat(letters, term.shortest, term.longest)
    if isinstance(term, Negation):
        return terms.negation(_changed(term.operand, not grows))
    if isinstance(term, Closed):
        return close(_changed(term.inner, grows), term.history)
    if isinstance(term, Ahead):
        return terms.guard(_changed(term.rest, grows))
    if isinstance(term, Either):
        return terms.either(*[_changed(option, grows) for option in term.options])
    if isinstance(term, Both):
        return terms.both(*[_changed(operand, grows) for operand in term.operands])
    heads: list[Term] = []
    while isinstance(term, Sequence) and len(heads) < _MAX_FACTORS:
        heads.append(_changed(term.head, grows))
        term = term.tail
    if heads and not isinstance(term, Sequence):
        term = _changed(term, grows)
    return terms.sequence(*heads, term)
