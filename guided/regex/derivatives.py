"""Derivatives of terms: what is left of a language after one character.

A lookahead travels along as a guard on the rest of the text. A lookbehind is answered by a
*history*: for each body `b`, what is left of `.*b` after the text so far.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Mapping
from itertools import chain
from typing import Any, cast

from guided.fsm.language import UNBOUNDED
from guided.regex import charset, terms
from guided.regex.charset import CharSet
from guided.regex.kinds import (
    ANY_TEXT,
    EMPTY,
    NOTHING,
    Ahead,
    AutomatonState,
    Behind,
    Both,
    Chars,
    Either,
    Negation,
    Repeat,
    Sequence,
    Term,
    WordList,
)
from guided.util.ageing import DERIVATIVES
from guided.util.work import check_part, tick

History = Mapping[Term, Term]

_NO_HISTORY: History = {}
# With more counts running at once, the states that one mask meets may be too many to build.
_MANY_COUNTS = 8
_AMBIGUOUS = "the counts of a pattern can divide this text in too many ways"

# By the numbers of terms. They are only of use while lexer states are being worked out.
_derivatives: dict[Hashable, Term] = {}
_branches: dict[int, tuple[Any, ...]] = {}
_sets: dict[Hashable, tuple[CharSet, ...]] = {}


class Closed(Term):
    """A term with its history. Its lookarounds see its own text and nothing beyond."""

    __slots__ = ("history", "inner")

    def __init__(self, inner: Term, history: History) -> None:
        super().__init__(inner.shortest, inner.longest, _holds_at_end(inner, history))
        self.inner = inner
        self.history = history
        self.has_words = inner.has_words
        self.exact = False


def closed(term: Term) -> Term:
    """Seal a whole pattern, so that it can be combined like a language without lookarounds."""
    if not term.looks:
        return term
    history = {body: terms.sequence(ANY_TEXT, body) for body in term.behinds}
    return close(terms.either(*(_trim(each) for each in terms.options(term))), history)


def _trim(term: Term) -> Term:
    """Decide the anchors at both ends now, so that `^[a-z]+$` is the very term `[a-z]+`."""
    factors = terms.factors(term)
    while factors and factors[-1].longest == 0 and not factors[-1].behinds:
        if not factors.pop().nullable:
            return NOTHING
    while factors and isinstance(first := factors[0], Behind) and first.body.shortest > 0:
        if not first.negated:
            return NOTHING
        del factors[0]
    return terms.sequence(*factors)


def close(term: Term, history: History) -> Term:
    if not term.looks:
        return term
    head, tail = terms.first_factor(term)
    if isinstance(head, Ahead):
        return terms.both(close(head.rest, history), close(tail, history))
    if isinstance(term, Negation):
        return terms.negation(close(term.operand, history))
    if isinstance(term, Both):
        return terms.both(*[close(operand, history) for operand in term.operands])
    needed = {body: history[body] for body in term.behinds}
    key = ("closed", term.number, *_numbers_of(term, history))
    return terms.interned(key) or terms.intern(key, Closed(term, needed), 4 + len(needed))


def alternatives(term: Term) -> list[Term]:
    """The options of a union, whether it is closed or not. No other term has any."""
    if isinstance(term, Closed) and isinstance(term.inner, Either):
        return [close(option, term.history) for option in term.inner.options]
    return list(term.options) if isinstance(term, Either) else []


def _numbers_of(term: Term, history: History) -> list[int]:
    """They stand for as much of `history` as `term` can see."""
    return [history[body].number for body in term.behinds]


def matches(term: Term, text: str) -> bool:
    """Whether a closed term matches all of `text`."""
    for char in text:
        term = derive(term, ord(char))
        if term is NOTHING or term is ANY_TEXT:
            break
    return term.nullable


def branches(term: Term) -> Iterator[tuple[CharSet, Term]]:
    """The distinct derivatives of a closed term, each with the characters that lead to it."""
    known = _branches.get(term.number) or _find_branches(term)
    return zip(known[0], known[1:], strict=True)


def first_chars(term: Term) -> CharSet:
    head, _ = terms.first_factor(term)
    if isinstance(head, Chars):
        return head.members
    return charset.union(*[members for members, _ in branches(term)])


def starting_with(term: Term, first: CharSet) -> Term:
    """The matches of a closed term whose first character is one of `first`."""
    if not term.nullable and not charset.difference(first_chars(term), first):
        return term
    return terms.either(
        *[
            terms.sequence(terms.chars(charset.intersection(members, first)), rest)
            for members, rest in branches(term)
        ]
    )


def _find_branches(term: Term) -> tuple[Any, ...]:
    """The sets, and then the terms: a pair for each would be more for the collector to trace."""
    classes: dict[Term, list[CharSet]] = {}
    for members in charset.partition(_tested_sets(term, _NO_HISTORY)):
        target = derive(term, members[0])
        if target is not NOTHING:
            classes.setdefault(target, []).append(members)
    sets = tuple(each[0] if len(each) == 1 else charset.union(*each) for each in classes.values())
    return DERIVATIVES.store(_branches, term.number, (sets, *classes), 200 + 80 * len(sets))


def _tested_sets(term: Term, history: History) -> frozenset[CharSet]:
    """Enough sets to tell the derivatives apart, and for a lookbehind no more than it takes.

    Within a word, `.*\\b(cat|dog)` treats `c` and `d` as it does any letter.
    """
    if isinstance(term, Closed):
        return _history_sets(term.history) | _tested_sets(term.inner, term.history)
    head, tail = terms.first_factor(term)
    parts: Collection[Term]
    if isinstance(term, Both):
        parts = term.operands
    elif isinstance(term, Negation):
        parts = (term.operand,)
    elif isinstance(head, Ahead):
        parts = (head.rest, tail)
    elif not term.behinds or (head.shortest and not isinstance(term, Either)):
        return character_sets(term, first_only=True)
    elif isinstance(term, Either):
        parts = term.options
    else:
        return _telling_sets(term, history)
    return frozenset().union(*[_tested_sets(part, history) for part in parts])


def _history_sets(history: History) -> frozenset[CharSet]:
    return frozenset().union(*[character_sets(each, first_only=True) for each in history.values()])


def _telling_sets(term: Term, history: History) -> frozenset[CharSet]:
    key = (term.number, *_numbers_of(term, history))
    known = _sets.get(key)
    if known is None:
        classes: dict[Term, list[CharSet]] = {}
        sets = character_sets(term, first_only=True) | _history_sets(history)
        for members in charset.partition(sets):
            classes.setdefault(derive(term, members[0], history), []).append(members)
        found = tuple([charset.union(*each) for each in classes.values()])
        known = DERIVATIVES.store(_sets, key, found, 300 + 80 * len(found))
    return frozenset(known)


def derive(term: Term, char: int, history: History = _NO_HISTORY) -> Term:
    """What is left of `term` after it has read the code point `char`."""
    head, tail = terms.first_factor(term)
    if isinstance(head, Chars):
        return tail if charset.contains(head.members, char) else NOTHING
    if isinstance(head, WordList) and not head.nullable:  # too quick to be worth a memo
        return terms.sequence(_derive(head, char, history), tail)
    key: Hashable = term.number << 21 | char
    if term.behinds:
        key = (key, *_numbers_of(term, history))
    return _derivatives.get(key) or DERIVATIVES.store(
        _derivatives, key, _derive(term, char, history), 100
    )


def _derive(term: Term, char: int, history: History) -> Term:
    if isinstance(term, WordList):
        rests = [
            rest for each, rest in terms.word_branches(term).items() if charset.contains(each, char)
        ]
        return rests[0] if len(rests) == 1 else terms.either(*rests)
    if isinstance(term, Sequence):
        return terms.either(*_derive_sequence(term, char, history, set()))
    if isinstance(term, Either):
        found: list[Term] = []
        passed: set[Term] = set()
        if len(term.options) > _MANY_COUNTS and sum(map(is_counting, term.options)) > _MANY_COUNTS:
            check_part("regex_seconds", _AMBIGUOUS)
        for option in term.options:
            # The options of a derivative are often tails of each other, as in `a*b*a*b*`.
            if isinstance(option, Sequence) and option.head.nullable and option.tail.nullable:
                found += _derive_sequence(option, char, history, passed)
            else:
                found.append(derive(option, char, history))
        return terms.either(*found)
    if isinstance(term, Repeat):
        begun = derive(term.body, char, history)
        if begun is NOTHING:
            return NOTHING
        most = term.most if term.most == UNBOUNDED else term.most - 1
        found = [*_between(ANY_TEXT, begun, terms.repeat(term.body, max(term.least - 1, 0), most))]
        if term.least > 1 and term.looks:  # empty rounds here may make up the count
            condition = _skip(term.body, char, history)
            found += _between(condition, begun, terms.repeat(term.body, 0, most))
        return terms.either(*found)
    if isinstance(term, Both):
        return terms.both(*[derive(operand, char, history) for operand in term.operands])
    if isinstance(term, Negation):
        return terms.negation(derive(term.operand, char, history))
    if isinstance(term, Closed):
        before = term.history
        after = {body: derive(left, char, before) for body, left in before.items()}
        return close(derive(term.inner, char, before), after)
    if isinstance(term, AutomatonState):
        for members, target in term.branches():
            if charset.contains(members, char):
                return target
    return NOTHING


def is_counting(term: Term) -> bool:
    head, _ = terms.first_factor(term)
    return isinstance(head, Repeat) and 1 < head.most < UNBOUNDED


def _derive_sequence(rest: Term, char: int, history: History, passed: set[Term]) -> list[Term]:
    """The options of the derivative, but for those of the tails that were `passed` before."""
    found: list[Term] = []
    condition = ANY_TEXT
    while rest is not EMPTY and condition is not NOTHING:
        tick()
        if condition is ANY_TEXT:
            if rest in passed:
                break
            passed.add(rest)
        head, rest = terms.first_factor(rest)
        found += _between(condition, derive(head, char, history), rest)
        if rest is not EMPTY:
            condition = terms.both(condition, _skip(head, char, history))
    return found


def _between(condition: Term, middle: Term, tail: Term) -> Iterator[Term]:
    """Each option of `middle` with its guard and its tail; flat options keep states finite."""
    if middle is not NOTHING:
        guard = terms.guard(condition)
        for option in terms.options(middle):
            yield terms.sequence(guard, option, tail)


def _skip(term: Term, char: int, history: History) -> Term:
    """What the text after `char` must be for `term` to match nothing just before `char`."""
    if not term.looks:
        return ANY_TEXT if term.nullable else NOTHING
    if term.shortest > 0:
        return NOTHING
    if isinstance(term, Ahead):
        return derive(term.rest, char, history)
    if isinstance(term, Behind):
        condition = _skip(history[term.body], char, history)
        return terms.negation(condition) if term.negated else condition
    if isinstance(term, Sequence):
        return terms.both(*[_skip(factor, char, history) for factor in terms.factors(term)])
    if isinstance(term, Either):
        return terms.either(*[_skip(option, char, history) for option in term.options])
    repeat = cast(Repeat, term)
    return ANY_TEXT if repeat.least == 0 else _skip(repeat.body, char, history)


def _holds_at_end(term: Term, history: History) -> bool:
    if not term.behinds:
        return term.nullable
    if isinstance(term, Ahead):
        return _holds_at_end(term.rest, history)
    if isinstance(term, Behind):
        return _holds_at_end(history[term.body], history) != term.negated
    if isinstance(term, Sequence):
        return all(_holds_at_end(factor, history) for factor in terms.factors(term))
    if isinstance(term, Either):
        return any(_holds_at_end(option, history) for option in term.options)
    if isinstance(term, Both):
        return all(_holds_at_end(operand, history) for operand in term.operands)
    if isinstance(term, Negation):
        return not _holds_at_end(term.operand, history)
    repeat = cast(Repeat, term)
    return repeat.least == 0 or _holds_at_end(repeat.body, history)


def letters_of(term: WordList) -> Iterator[CharSet]:
    return map(terms.members_of, set(chain.from_iterable(term.words)))


def character_sets(term: Term, first_only: bool) -> frozenset[CharSet]:
    """The character sets that `derive` may test the next character against, or any character."""
    found: set[CharSet] = set()
    seen: set[Term] = set()
    pending = [term]
    while pending:
        term = pending.pop()
        if term in seen:
            continue
        seen.add(term)
        if isinstance(term, Chars):
            found.add(term.members)
        elif isinstance(term, Sequence):
            pending.append(term.head)
            if term.head.shortest == 0 or not first_only:
                pending.append(term.tail)
        elif isinstance(term, Either):
            pending += term.options
        elif isinstance(term, WordList):
            found.update(terms.word_branches(term) if first_only else letters_of(term))
        elif isinstance(term, Repeat):
            pending.append(term.body)
        elif isinstance(term, Both):
            pending += term.operands
        elif isinstance(term, Negation):
            pending.append(term.operand)
        elif isinstance(term, Ahead):
            pending.append(term.rest)
        elif isinstance(term, Closed):
            pending += (term.inner, *term.history.values())
        elif isinstance(term, AutomatonState):
            found.update(members for members, _ in term.branches())
            pending += () if first_only else term.later_terms()
    return frozenset(found)
