"""Builds a term's whole automaton over classes of characters, where derivatives would be too slow.

A search for 1,000 words has 6,000 states, and a search for ten keywords in any order has 20,000.
The first is built as Aho and Corasick do it, and the second as a product in NumPy.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from guided.regex import charset, terms
from guided.regex.charset import CharSet
from guided.regex.derivatives import Closed, alternatives, character_sets, close, derive
from guided.regex.kinds import (
    ANY_TEXT,
    NOTHING,
    Both,
    Chars,
    Either,
    Negation,
    Term,
    Word,
    WordList,
)
from guided.util.work import tick

MAX_STATES = 60_000
_MAX_CELLS = 16_000_000
# Each of these takes a derivative for every class.
_MAX_REMAINDERS = 200


class Dfa(NamedTuple):
    """Class `c` leads from state `n` to `moves[n, c]`. The start is state 0."""

    moves: NDArray[np.int32]
    accepting: NDArray[np.bool_]


class _TooLarge(Exception):
    pass


def determinise(term: Term) -> tuple[Dfa, Sequence[CharSet]] | None:
    """The automaton of a closed term, with its classes. None if it is too large."""
    classes = charset.partition(character_sets(term, first_only=False))
    try:
        dfas = [_of_operand(operand, classes) for operand in _operands(term)]
        while len(dfas) > 1:  # in pairs, so that only the last product is large
            dfas.append(_product(dfas.pop(0), dfas.pop(0)))
    except _TooLarge:
        return None
    return dfas[0], classes


def banned_texts(term: Term) -> dict[Term, Word]:
    """The operands of an intersection that each ban one word, with that word."""
    found: dict[Term, Word] = {}
    for operand in term.operands if isinstance(term, Both) else ():
        if isinstance(operand, Negation) and operand.operand.exact:
            first, *letters = terms.factors(operand.operand)
            if first is ANY_TEXT and letters and letters.pop() is ANY_TEXT:
                word = tuple(letter.members for letter in letters if isinstance(letter, Chars))
                found |= {operand: word} if len(word) == len(letters) else {}
    return found


def _operands(term: Term) -> list[Term]:
    """Words that are banned one by one become one list."""
    banned = banned_texts(term)
    operands = term.operands if isinstance(term, Both) else (term,)
    others = [operand for operand in operands if operand not in banned]
    if not banned:
        return others
    words = terms.word_list(list(banned.values()))
    return [terms.negation(terms.sequence(ANY_TEXT, words, ANY_TEXT)), *others]


def _of_operand(term: Term, classes: Sequence[CharSet]) -> Dfa:
    if not term.exact and not isinstance(term, Closed | Either):
        return _Builder(classes).build(term)
    # Words are quick to follow only where they are banned, so one that seeks them is turned round.
    is_turned = not any(ban for each in classes for ban in _split(derive(term, each[0]))[1])
    dfa = _Builder(classes).build(terms.negation(term) if is_turned else term)
    return Dfa(dfa.moves, dfa.accepting ^ is_turned)


def _product(first: Dfa, second: Dfa) -> Dfa:
    width = len(second.moves)
    if len(first.moves) * width > _MAX_CELLS:
        raise _TooLarge
    numbers = np.full(len(first.moves) * width, -1, np.int32)  # of each pair that is reached
    numbers[0], count = 0, 1
    levels, rows = [np.zeros(1, np.int32)], []
    while len(level := levels[-1]):
        tick()
        pairs = first.moves[level // width] * width + second.moves[level % width]
        new = np.unique(pairs[numbers.take(pairs) < 0])
        numbers[new] = np.arange(count, count := count + len(new))
        _check_size(count, pairs.shape[1])
        rows.append(numbers.take(pairs))
        levels.append(new)
    lefts, rights = np.divmod(np.concatenate(levels), width)
    return Dfa(np.concatenate(rows), first.accepting[lefts] & second.accepting[rights])


def _check_size(states: int, classes: int) -> None:
    if states > MAX_STATES or states * classes > _MAX_CELLS:
        raise _TooLarge


class _Ban(NamedTuple):
    """The rest of the text must not be one of `words`, less `depth` letters, and then `after`."""

    words: Sequence[Word]
    depth: int
    after: Term


def _split(term: Term) -> tuple[Term, list[tuple[WordList, Term]]]:
    """A remainder, and the words that the term bans from here on, each list with its `after`."""
    bans, others = [], []
    for operand in term.operands if isinstance(term, Both) else (term,):
        if not isinstance(operand, Negation):
            others.append(operand)
            continue
        for option in _options(operand.operand):
            head, after = terms.first_factor(option.inner if isinstance(option, Closed) else option)
            # A lookbehind after the word must be answered by its last letter alone.
            is_local = all(body.longest == 1 and not body.looks for body in after.behinds)
            if not (isinstance(head, WordList) and is_local):
                others.append(terms.negation(option))
                continue
            bans.append((head, after))
            if head.nullable:
                history = option.history if isinstance(option, Closed) else {}
                others.append(terms.negation(close(after, history)))
    return terms.both(*others), bans


def _options(term: Term) -> Iterator[Term]:
    """With the unions within a union taken apart too."""
    if not (options := alternatives(term)):
        yield from terms.options(term)
    for option in options:
        yield from _options(option)


class _Builder:
    """A state is a remainder, or else one more ban on top of another state.

    So its row is a copy of that state's, but for the letters that its own words go on with.
    """

    def __init__(self, classes: Sequence[CharSet]) -> None:
        self._classes = classes
        self._classes_of: dict[str | CharSet, list[int]] = {}
        self._bans: list[_Ban] = []
        self._first_bans: dict[tuple[WordList, Term], int] = {}
        # For each ban: a class, whether it completes a word, and the ban that is then left, if any.
        self._branches: dict[int, list[tuple[int, bool, int | None]]] = {}
        self._states: list[Term | tuple[int, int]] = []
        self._numbers: dict[Term | tuple[int, int], int] = {}
        self._remainders = 0
        self._completions: dict[tuple[int, Term, int], int] = {}

    def build(self, start: Term) -> Dfa:
        width = len(self._classes)
        cells, accepting = array("i"), bytearray()
        self._state(start)
        dead = self._dead = self._state(NOTHING)
        for number, state in enumerate(self._states):
            if isinstance(state, Term):
                cells.extend([self._state_of(derive(state, each[0])) for each in self._classes])
                accepting.append(state.nullable)
                continue
            ban, below = state
            cells += cells[below * width : (below + 1) * width]
            accepting.append(accepting[below])
            for class_, is_complete, rest in self._branches.get(ban) or self._branch(ban):
                target = cells[number * width + class_]
                if is_complete:
                    target = self._completed(target, self._bans[ban].after, class_)
                if rest is not None and target != dead:
                    target = self._state((rest, target))
                cells[number * width + class_] = target
        moves = np.frombuffer(cells, np.int32).reshape(-1, width)
        return Dfa(moves, np.frombuffer(accepting, np.bool_))

    def _state(self, state: Term | tuple[int, int]) -> int:
        number = self._numbers.setdefault(state, len(self._states))
        if number == len(self._states):
            self._states.append(state)
            self._remainders += isinstance(state, Term)
            if self._remainders > _MAX_REMAINDERS:
                raise _TooLarge
            if not number % 256:
                tick()
                _check_size(number, len(self._classes))
        return number

    def _state_of(self, term: Term) -> int:
        remainder, lists = _split(term)
        number = self._state(remainder)
        for words, after in lists if remainder is not NOTHING else ():
            ban = self._first_bans.setdefault((words, after), len(self._bans))
            if ban == len(self._bans):
                self._bans.append(_Ban([word for word in words.words if word], 0, after))
            number = self._state((ban, number))
        return number

    def _branch(self, ban: int) -> list[tuple[int, bool, int | None]]:
        words, depth, after = self._bans[ban]
        groups: dict[int, list[Word]] = {}
        for word in words:
            for class_ in self._classes_of.get(word[depth]) or self._find_classes(word[depth]):
                groups.setdefault(class_, []).append(word)
        branches = self._branches[ban] = []
        for class_, group in groups.items():
            longer = [word for word in group if len(word) > depth + 1]
            branches.append((class_, len(longer) < len(group), len(self._bans) if longer else None))
            if longer:
                self._bans.append(_Ban(longer, depth + 1, after))
        return branches

    def _find_classes(self, letter: str | CharSet) -> list[int]:
        members = terms.members_of(letter)
        found = [n for n, each in enumerate(self._classes) if charset.contains(members, each[0])]
        return self._classes_of.setdefault(letter, found)

    def _completed(self, number: int, after: Term, class_: int) -> int:
        """A state, once a character of that class has completed a word that `after` follows."""
        if after is ANY_TEXT:
            return self._dead
        key = (number, after, class_ if after.behinds else 0)
        if (known := self._completions.get(key)) is not None:
            return known
        state = self._states[number]
        if isinstance(state, Term):
            char = self._classes[class_][0]
            history = {body: derive(terms.sequence(ANY_TEXT, body), char) for body in after.behinds}
            known = self._state(terms.both(state, terms.negation(close(after, history))))
        else:
            known = self._completed(state[1], after, class_)
            known = known if known == self._dead else self._state((state[0], known))
        self._completions[key] = known
        return known
