"""Bounds on a term's lengths, which only budgets ask for."""

from __future__ import annotations

import math
from typing import NamedTuple, cast

from guided.fsm.language import MANY_TEXTS, NO_FRESH_TEXTS, FreshTexts
from guided.regex import charset
from guided.regex.derivatives import branches
from guided.regex.liveness import is_live
from guided.regex.terms import Chars, Either, Repeat, Sequence, Term
from guided.util.memo import AUTOMATA

BARE = charset.from_ranges([(0x20, 0x22), (0x23, 0x5C), (0x5D, 0x7F)])
_ASCII = charset.union(BARE, charset.from_text('"\\\t\n\r'))


class Reach(NamedTuple):
    characters: int  # no beginning of a match needs more than this to finish
    is_ascii: bool  # every class has a common ASCII member, so a character need be only one byte
    is_bare: bool  # and one that needs no escape between quotes


def reach_of(term: Term) -> Reach:
    """`term` must be exact."""
    sequences = []
    while Reach not in term.memo and isinstance(term, Sequence):
        sequences.append(term)
        term = term.tail
    reach = cast("Reach | None", term.memo.get(Reach)) or _keep(term, _find_reach(term))
    for sequence in reversed(sequences):
        head = reach_of(sequence.head)
        characters = max(head.characters + sequence.tail.shortest, reach.characters)
        reach = Reach(characters, head.is_ascii and reach.is_ascii, head.is_bare and reach.is_bare)
        _keep(sequence, reach)
    return reach


def _keep(term: Term, reach: Reach) -> Reach:
    AUTOMATA.store(term.memo, Reach, reach, 150)
    return reach


def _find_reach(term: Term) -> Reach:
    if isinstance(term, Chars):
        is_bare = bool(charset.intersection(term.members, BARE))
        return Reach(1, is_bare or bool(charset.intersection(term.members, _ASCII)), is_bare)
    if isinstance(term, Repeat):
        body = reach_of(term.body)
        later = max(term.least - 1, 0) * term.body.shortest
        return body._replace(characters=body.characters + later)
    if isinstance(term, Either):
        characters, in_ascii, bare = zip(*map(reach_of, term.options), strict=True)
        return Reach(max(characters), all(in_ascii), all(bare))
    return Reach(0, True, True)


# A term with more derivatives, or whose matches are few for longer, is not worth the search.
_MAX_STATES = 32
_MAX_CHARACTERS = 48

# For each derivative: those that follow it, with the number of bare characters that lead there.
_Automaton = dict[Term, list[tuple[int, Term]]]


def fresh_texts_of(term: Term) -> FreshTexts:
    """Counted in bare characters, which take one byte each. `term` must be closed and live."""
    known = term.memo.get(FreshTexts) or AUTOMATA.store(
        term.memo, FreshTexts, _find_fresh_texts(term), 150
    )
    return cast(FreshTexts, known)


def _find_fresh_texts(start: Term) -> FreshTexts:
    automaton = _explore(start)
    if automaton is None:
        return NO_FRESH_TEXTS
    lengths: dict[Term, float] = {}
    counts = dict.fromkeys(automaton, 0)  # of the matches shorter than `length`
    for length in range(_MAX_CHARACTERS + 1):
        counts = {
            term: term.nullable + sum([ways * counts[target] for ways, target in transitions])
            for term, transitions in automaton.items()
        }
        for term, count in counts.items():
            if count >= MANY_TEXTS:
                lengths.setdefault(term, length)
        if len(lengths) == len(automaton):
            return FreshTexts(lengths[start], length)
    return FreshTexts(lengths.get(start, math.inf), math.inf)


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
