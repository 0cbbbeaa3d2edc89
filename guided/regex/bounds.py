"""Bounds on a term's lengths, which only budgets ask for.

`completion_bound` of `a|bcd` is 3: no prefix of a match needs more characters to finish.
`fresh_texts_of` finds the length below which there are `MANY_TEXTS` matches, so that one of them is
sure to be unused as an object's key.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from guided.fsm.language.captures import MANY_TEXTS, NO_FRESH_TEXTS, FreshTexts
from guided.regex import charset
from guided.regex.derivatives import branches, letters_of
from guided.regex.kinds import Chars, Either, Repeat, Sequence, Term, WordList
from guided.regex.liveness import is_live
from guided.util.ageing import DERIVATIVES, Recent

# Printable ASCII that needs no escape in a JSON string.
BARE = charset.from_ranges([(0x20, 0x22), (0x23, 0x5C), (0x5D, 0x7F)])
_ASCII = charset.union(BARE, charset.from_text('"\\\t\n\r'))

# A term with more derivatives, or whose matches are few for longer, is not worth the search.
_MAX_STATES = 32
_MAX_CHARACTERS = 48

# For each derivative: those that follow it, with the number of bare characters that lead there.
_Automaton = dict[Term, list[tuple[int, Term]]]


class CompletionBound(NamedTuple):
    characters: int  # no beginning of a match needs more than this to finish
    is_ascii: bool  # every class has a common ASCII member, so a character need be only one byte
    is_bare: bool  # and one that needs no escape between quotes


_bounds: dict[int, CompletionBound] = {}
_fresh_texts: Recent[int, FreshTexts] = Recent(DERIVATIVES)


def completion_bound(term: Term) -> CompletionBound:
    """`term` must be exact."""
    sequences = []
    while term.number not in _bounds and isinstance(term, Sequence):
        sequences.append(term)
        term = term.tail
    known = _bounds.get(term.number)
    bound = known or _keep(term, _find_bound(term))
    for sequence in reversed(sequences):
        head = completion_bound(sequence.head)
        characters = max(head.characters + sequence.tail.shortest, bound.characters)
        is_ascii, is_bare = head.is_ascii and bound.is_ascii, head.is_bare and bound.is_bare
        bound = _keep(sequence, CompletionBound(characters, is_ascii, is_bare))
    return bound


def _keep(term: Term, bound: CompletionBound) -> CompletionBound:
    DERIVATIVES.store(_bounds, term.number, bound, 150)
    return bound


def _find_bound(term: Term) -> CompletionBound:
    if isinstance(term, Chars):
        is_bare = bool(charset.intersection(term.members, BARE))
        return CompletionBound(
            1, is_bare or bool(charset.intersection(term.members, _ASCII)), is_bare
        )
    if isinstance(term, WordList):
        _, in_ascii, bare = zip(
            *map(_find_bound, map(Chars, letters_of(term))), (0, True, True), strict=True
        )
        return CompletionBound(term.longest, all(in_ascii), all(bare))
    if isinstance(term, Repeat):
        body = completion_bound(term.body)
        later = max(term.least - 1, 0) * term.body.shortest
        return body._replace(characters=body.characters + later)
    if isinstance(term, Either):
        characters, in_ascii, bare = zip(*map(completion_bound, term.options), strict=True)
        return CompletionBound(max(characters), all(in_ascii), all(bare))
    return CompletionBound(0, True, True)


def fresh_texts_of(term: Term) -> FreshTexts:
    """Counted in bare characters, which take one byte each. `term` must be closed and live."""
    number = term.number
    return _fresh_texts.recall(number) or _fresh_texts.keep(number, _find_fresh_texts(term), 150)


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
