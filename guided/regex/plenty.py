"""Finds how short a term's matches can be while there are still too many to run out of."""

from __future__ import annotations

import math
from typing import cast

from guided.fsm.lexeme import NO_PLENTY, PLENTY, Plenty
from guided.fsm.memo import AUTOMATA
from guided.regex import charset
from guided.regex.derivatives import branches
from guided.regex.liveness import is_live
from guided.regex.reach import BARE
from guided.regex.terms import Term

# A term with more derivatives, or whose matches are few for longer, is not worth the search.
_MAX_STATES = 32
_MAX_CHARACTERS = 48

# For each derivative: those that follow it, with the number of bare characters that lead there.
_Automaton = dict[Term, list[tuple[int, Term]]]


def plenty_of(term: Term) -> Plenty:
    """Counted in bare characters, which take one byte each. `term` must be closed and live."""
    known = term.memo.get(Plenty) or AUTOMATA.store(term.memo, Plenty, _find_plenty(term), 150)
    return cast(Plenty, known)


def _find_plenty(start: Term) -> Plenty:
    automaton = _explore(start)
    if automaton is None:
        return NO_PLENTY
    lengths: dict[Term, float] = {}
    counts = dict.fromkeys(automaton, 0)  # of the matches shorter than `length`
    for length in range(_MAX_CHARACTERS + 1):
        counts = {
            term: term.nullable + sum([ways * counts[target] for ways, target in moves])
            for term, moves in automaton.items()
        }
        for term, count in counts.items():
            if count >= PLENTY:
                lengths.setdefault(term, length)
        if len(lengths) == len(automaton):
            return Plenty(lengths[start], length)
    return Plenty(lengths.get(start, math.inf), math.inf)


def _explore(start: Term) -> _Automaton | None:
    automaton: _Automaton = {}
    pending = [start]
    while pending:
        if (term := pending.pop()) in automaton:
            continue
        if len(automaton) == _MAX_STATES:
            return None
        automaton[term] = [
            (charset.size(charset.intersection(members, BARE)), target)
            for members, target in branches(term)
            if is_live(target)
        ]
        pending += [target for _, target in automaton[term]]
    return automaton
