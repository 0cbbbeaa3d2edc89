"""Bounds how far from its end a match of a term can be, without visiting its derivatives."""

from __future__ import annotations

from typing import NamedTuple, cast

from guided.fsm.memo import AUTOMATA
from guided.regex import charset
from guided.regex.terms import Chars, Either, Repeat, Sequence, Term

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
