"""Counts and lists the matches of a closed term, where they are few."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from guided.regex import charset, terms
from guided.regex.derivatives import branches, derive
from guided.regex.liveness import is_live
from guided.regex.terms import ANY_TEXT, UNBOUNDED, Term
from guided.util.memo import TERMS
from guided.util.work import check_work


@lru_cache(maxsize=4096)
def count_matches(term: Term, limit: int) -> int:
    """How many texts match, up to `limit`."""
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


@lru_cache(maxsize=4096)
def _is_final_match(term: Term, text: str) -> bool:
    for char in text:
        term = derive(term, ord(char))
    return term.nullable and not any(is_live(target) for _, target in branches(term))


TERMS.cleaners += [count_matches.cache_clear, _is_final_match.cache_clear]
