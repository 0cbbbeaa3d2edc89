"""Counts and lists the matches of a closed term, where they are few."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from guided.fsm.language import UNBOUNDED
from guided.regex import charset, terms
from guided.regex.derivatives import branches, derive
from guided.regex.kinds import ANY_TEXT, Term
from guided.regex.liveness import is_live
from guided.util.ageing import DERIVATIVES
from guided.util.work import check_work

# By the numbers of terms.
_counts: dict[tuple[int, int], int] = {}
_final_matches: dict[tuple[int, str], bool] = {}


def count_matches(term: Term, limit: int) -> int:
    """How many texts match, up to `limit`."""
    key = (term.number, limit)
    known = _counts.get(key)
    return DERIVATIVES.store(_counts, key, _count(term, limit), 150) if known is None else known


def _count(term: Term, limit: int) -> int:
    if term.exact and term.longest == UNBOUNDED:
        return limit
    found = 0
    prefixes = Counter({term: 1} if is_live(term) else {})
    levels = set()
    while prefixes:
        level = frozenset(prefixes)
        # Each live prefix stands for at least one match, and a level that recurs is a loop.
        if found + prefixes.total() >= limit or level in levels:
            return limit
        levels.add(level)
        check_work()
        longer: Counter[Term] = Counter()
        for rest, count in prefixes.items():
            found += count * rest.nullable
            for members, target in branches(rest):
                if is_live(target):
                    longer[target] += count * charset.size(members)
        prefixes = longer
    return found


def list_matches(term: Term, limit: int) -> list[str] | None:
    """All the texts that match, or None if there are `limit` or more."""
    if count_matches(term, limit) >= limit:
        return None
    found = []
    pending = [("", term)]
    for text, rest in pending:
        if rest.nullable:
            found.append(text)
        for members, target in branches(rest):
            if is_live(target):
                for start, stop in charset.ranges(members):
                    pending += [(text + chr(char), target) for char in range(start, stop)]
    return found


def one_of_texts(texts: Iterable[str]) -> Term:
    return terms.either(*map(terms.literal, texts))


def without_dead_ends(term: Term, refused: Iterable[str]) -> Term:
    """`term` less those of `refused` that a text could be forced into.

    Any other can be turned away at its last moment, since the text may always go on instead. Most
    of the time there are none, and the term stays the one that other constraints share.
    """
    if term is ANY_TEXT:
        return term
    texts = list(refused)
    final = [text for text in texts if _is_final_match(term, text)]
    if not final:
        return term
    prefixes = {text[:length] for text in final for length in range(len(text) + 1)}
    return terms.both(term, terms.negation(one_of_texts(prefixes.intersection(texts))))


def _is_final_match(term: Term, text: str) -> bool:
    key = (term.number, text)
    known = _final_matches.get(key)
    if known is None:
        for char in text:
            term = derive(term, ord(char))
        is_final = term.nullable and not any(is_live(target) for _, target in branches(term))
        known = DERIVATIVES.store(_final_matches, key, is_final, 150 + len(text))
    return known
