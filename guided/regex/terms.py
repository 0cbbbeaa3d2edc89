"""Regular languages over characters, as interned terms.

The constructors simplify as they build. That keeps the derivatives of a term finite in number,
and makes equal languages from different constraints, most of the time, the same object.
"""

from __future__ import annotations

import operator
from collections.abc import Collection, Hashable
from collections.abc import Sequence as SequenceOf
from typing import NamedTuple

from guided.fsm.language import UNBOUNDED
from guided.regex import charset
from guided.regex.charset import ALL_CHARS, CharSet
from guided.regex.kinds import (
    ANY_CHAR,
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
    Word,
    WordList,
)
from guided.util.ageing import DERIVATIVES, Interned

_COUNT_DEPTH = 6
_number_of = operator.attrgetter("number")

_interned: Interned[Hashable, Term] = Interned()
# What a constructor gave, where it was not a term of its own.
_simplified: dict[Hashable, Term] = {}
_counts: dict[int, _Counts] = {}


def intern(key: Hashable, term: Term, width: int = 1) -> Term:
    return DERIVATIVES.store(_interned, key, term, 300 + 64 * width)


def _simplify(key: Hashable, term: Term, width: int = 1) -> Term:
    return DERIVATIVES.store(_simplified, key, term, 100 + 32 * width)


def interned(key: Hashable) -> Term | None:
    return _interned.get(key)


def chars(members: CharSet) -> Term:
    """Any one character of `members`."""
    known = _interned.get(members) or _simplified.get(members)
    if known is not None:
        return known
    real = charset.intersection(members, ALL_CHARS)
    if not real:
        return NOTHING
    if real == ALL_CHARS:
        return _simplify(members, ANY_CHAR)
    return intern(members, Chars(real)) if real == members else _simplify(members, chars(real))


def literal(text: str) -> Term:
    return sequence(*(chars(CharSet((ord(char), ord(char) + 1))) for char in text))


def members_of(letter: str | CharSet) -> CharSet:
    return CharSet((ord(letter), ord(letter) + 1)) if isinstance(letter, str) else letter


def word_list(words: SequenceOf[Word]) -> Term:
    """Any of `words`, none of whose letters is empty or a surrogate."""
    key = ("words", *words)
    if key[1:] in (("",), ((),)):
        return EMPTY
    return _interned.get(key) or intern(key, WordList(tuple(words)), len(words))


def word_branches(term: WordList) -> dict[CharSet, Term]:
    """Each first letter, and what is left after it."""
    known = term.branches
    if known is None:
        groups: dict[str | CharSet, list[Word]] = {}
        for word in filter(None, term.words):
            groups.setdefault(word[0], []).append(word[1:])
        found: dict[CharSet, Term] = {}
        for letter, rests in groups.items():
            members = members_of(letter)
            found[members] = either(found.get(members, NOTHING), word_list(rests))
        DERIVATIVES.track(term, 200 + 100 * len(found))
        known = term.branches = found
    return known


def factors(term: Term) -> list[Term]:
    """The terms of a sequence, in order."""
    found = []
    while isinstance(term, Sequence):
        found.append(term.head)
        term = term.tail
    found.append(term)
    return found


def first_factor(term: Term) -> tuple[Term, Term]:
    return (term.head, term.tail) if isinstance(term, Sequence) else (term, EMPTY)


def options(term: Term) -> tuple[Term, ...]:
    return term.options if isinstance(term, Either) else (term,)


def sequence(*terms: Term) -> Term:
    result = EMPTY
    for term in reversed(terms):
        if result is EMPTY:
            result = term
        elif isinstance(term, Sequence):
            for factor in reversed(factors(term)):
                result = _prepend(factor, result)
        else:
            result = _prepend(term, result)
    return result


def _prepend(head: Term, tail: Term) -> Term:
    if head is NOTHING or tail is NOTHING:
        return NOTHING
    if head is EMPTY:
        return tail
    key = head.number << 64 | tail.number
    known = _interned.get(key)
    if known is not None:
        return known
    second, rest = first_factor(tail)
    if second is ANY_TEXT and head.nullable and not head.looks:
        return tail
    while head is ANY_TEXT and second.nullable and not second.looks:
        if rest is EMPTY:
            return head
        tail = rest
        second, rest = first_factor(tail)
    if isinstance(head, Ahead) and isinstance(second, Ahead):
        return sequence(guard(both(head.rest, second.rest)), rest)
    key = head.number << 64 | tail.number
    return _interned.get(key) or intern(key, Sequence(head, tail))


def either(*terms: Term) -> Term:
    found: dict[Term, None] = {}
    for term in terms:
        if isinstance(term, Either):
            found.update(dict.fromkeys(term.options))
        elif term is not NOTHING:
            found[term] = None
    if len(found) < 2:
        return next(iter(found), NOTHING)
    if ANY_TEXT in found:
        return ANY_TEXT
    key = ("either", *sorted(map(_number_of, found)))
    known = _interned.get(key) or _simplified.get(key)
    if known is not None:
        return known
    merged = _merge_options(found)
    if len(merged) < len(found):
        return _simplify(key, either(*merged), len(found))
    return intern(key, Either(tuple(found)), len(found))


class _Counts(NamedTuple):
    """The first factors of a term that has a repeat among them, such as `hx{1,3}k`."""

    around: tuple[tuple[Term, ...], Term, Term]  # of its last count: `h`, `x` and `k`
    span: tuple[int, int]  # of that count: 1 up to 4
    bodies: tuple[Term, ...]  # of all those factors, and then the rest of the term
    bounds: tuple[int, ...]  # of them all, signed so that the greater allows more


def _merge_options(terms: Collection[Term]) -> list[Term]:
    """Join single characters into one class, and `hx{1,3}k|hx{2,5}k` into `hx{1,5}k`."""
    merged = []
    classes = []
    alike: dict[tuple[tuple[Term, ...], Term, Term], dict[tuple[int, int], Term]] = {}
    for term in terms:
        if isinstance(term, Chars):
            classes.append(term.members)
        elif (counts := _counts_of(term)) is not None:
            alike.setdefault(counts.around, {})[counts.span] = term
        else:
            merged.append(term)
    if classes:
        merged.append(chars(charset.union(*classes)))
    counted = [
        spans.get((least, stop)) or sequence(*before, repeat(body, least, stop - 1), after)
        for (before, body, after), spans in alike.items()
        for least, stop in (charset.ranges(charset.from_ranges(spans)) if len(spans) > 1 else spans)
    ]
    return merged + (_without_subsumed(counted) if len(counted) > 2 else counted)


def _without_subsumed(terms: list[Term]) -> list[Term]:
    """Drop `x{0,3}y{2,5}` beside `x{0,4}y{1,5}`, or nested counts would multiply their options."""
    alike: dict[tuple[Term, ...], dict[tuple[int, ...], Term]] = {}
    for term in terms:
        if (counts := _counts_of(term)) is not None:
            alike.setdefault(counts.bodies, {})[counts.bounds] = term
    dropped = set()
    for group in alike.values():
        kept: list[tuple[int, ...]] = []
        for bounds in sorted(group, reverse=True):
            for wider in kept:
                if all(map(operator.le, bounds, wider)):
                    dropped.add(group[bounds])
                    break
            else:
                kept.append(bounds)
    return [term for term in terms if term not in dropped]


def _counts_of(term: Term) -> _Counts | None:
    """Splits `term` at the last counted repeat near its start, or else at a leading repeat."""
    if (known := _counts.get(term.number)) is not None:
        return known
    found, rest = None, term
    heads: list[Term] = []
    while rest is not EMPTY and len(heads) < _COUNT_DEPTH:
        head, rest = first_factor(rest)
        if isinstance(head, Repeat) and (not heads or head.least > 1 or 1 < head.most < UNBOUNDED):
            found = (tuple(heads), head.body, rest), (head.least, head.most + 1)
        heads.append(head)
    if found is None:
        return None
    bodies: list[Term] = []
    bounds: list[int] = []
    for head in heads:
        bodies.append(head.body if isinstance(head, Repeat) else head)
        bounds += (-head.least, head.most) if isinstance(head, Repeat) else (-1, 1)
    counts = _Counts(*found, (*bodies, rest), tuple(bounds))
    # Only where counts nest is a term asked often enough to be worth more objects to trace.
    is_nested = any(isinstance(each, Repeat) for each in counts.around[0])
    if is_nested:
        DERIVATIVES.store(_counts, term.number, counts, 500)
    return counts


def optional(term: Term) -> Term:
    return repeat(term, 0, 1)


def repeat(body: Term, least: int = 0, most: int = UNBOUNDED) -> Term:
    most = min(most, UNBOUNDED)
    if least > most:
        return NOTHING
    if most == 0 or body is EMPTY:
        return EMPTY
    if body is NOTHING:
        return EMPTY if least == 0 else NOTHING
    if least == most == 1:
        return body
    if body.nullable and not body.looks:
        least = 0
    # Nested repeats are one repeat when no count between the two ends is out of reach.
    if isinstance(body, Repeat) and (
        least == most or (least + 1) * body.least <= least * body.most + 1
    ):
        return repeat(body.body, min(least * body.least, UNBOUNDED - 1), most * body.most)
    if body is ANY_CHAR and least == 0 and most == UNBOUNDED:
        return ANY_TEXT
    key = ("repeat", body.number, least, most)
    return _interned.get(key) or intern(key, Repeat(body, least, most))


def both(*terms: Term) -> Term:
    """The intersection. Operands with lookarounds must be `closed` first."""
    found: dict[Term, None] = {}
    for term in terms:
        if term is NOTHING:
            return NOTHING
        if isinstance(term, Both):
            found.update(dict.fromkeys(term.operands))
        elif term is not ANY_TEXT:
            found[term] = None
    if len(found) < 2:
        return next(iter(found), ANY_TEXT)
    key = ("both", *sorted(map(_number_of, found)))
    known = _interned.get(key) or _simplified.get(key)
    if known is not None:
        return known
    term = Both(tuple(found))
    if term.shortest > term.longest or any(
        isinstance(operand, Negation) and operand.operand in found for operand in found
    ):
        return _simplify(key, NOTHING, len(found))
    if term.longest == 0 and not term.looks:
        return _simplify(key, EMPTY if term.nullable else NOTHING, len(found))
    return intern(key, term, len(found))


def negation(term: Term) -> Term:
    """Every other text. An operand with lookarounds must be `closed` first."""
    if term is NOTHING:
        return ANY_TEXT
    if term is ANY_TEXT:
        return NOTHING
    if isinstance(term, Negation):
        return term.operand
    key = -term.number
    return _interned.get(key) or intern(key, Negation(term))


def guard(rest: Term) -> Term:
    """Read nothing, and require all the rest of the text to be in `rest`."""
    if rest is ANY_TEXT:
        return EMPTY
    if rest is NOTHING:
        return NOTHING
    key = ("ahead", rest.number)
    return _interned.get(key) or intern(key, Ahead(rest))


def ahead(body: Term, negate: bool = False) -> Term:
    rest = sequence(body, ANY_TEXT)
    return guard(negation(rest) if negate else rest)


def behind(body: Term, negate: bool = False) -> Term:
    key = ("behind", body.number, negate)
    return _interned.get(key) or intern(key, Behind(body, negate))


def automaton(
    transitions: SequenceOf[SequenceOf[tuple[CharSet, int]]], accepting: Collection[int], start: int
) -> Term:
    """A deterministic automaton, given each state's (characters, target) pairs."""
    sources: list[list[int]] = [[] for _ in transitions]
    for source, row in enumerate(transitions):
        for members, target in row:
            if charset.intersection(members, ALL_CHARS):
                sources[target].append(source)
    states = {number: AutomatonState(True, 0) for number in accepting}
    reached = list(states)
    for number in reached:
        for source in sources[number]:
            if source not in states:
                states[source] = AutomatonState(False, states[number].shortest + 1)
                reached.append(source)
    for number, state in states.items():
        state.transitions = tuple(
            (members, states[target]) for members, target in transitions[number] if target in states
        )
    return states.get(start, NOTHING)
