"""Makes a table over bytes of a term that searches for many words."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from guided.fsm.language import UNBOUNDED, LexerState
from guided.fsm.language.counted import Counted
from guided.fsm.language.tables import DEAD, FIRST_LIVE, JUST_DIED, Flags, Table, TableState
from guided.regex import charset, kinds, terms
from guided.regex.bounds import BARE
from guided.regex.charset import CharSet
from guided.regex.derivatives import Closed
from guided.regex.determinise import MAX_STATES, Dfa, banned_texts, determinise
from guided.regex.encodings import Encoding, Spelling
from guided.regex.kinds import (
    Ahead,
    AutomatonState,
    Both,
    Chars,
    Either,
    Negation,
    Repeat,
    Term,
    WordList,
)
from guided.regex.liveness import has_many_keywords
from guided.util.ageing import DERIVATIVES, Recent
from guided.util.work import tick

Numbers = NDArray[np.int32]

_MANY_BANS = 16
_FAR = 1 << 30
_DONE = FIRST_LIVE
_START = _DONE + 1

# By the numbers of terms. A table lasts for as long as a constraint or a memo holds a state of it.
_tables: WeakValueDictionary[tuple[int, Encoding], Table] = WeakValueDictionary()
_too_large: Recent[int, bool] = Recent(DERIVATIVES)


def needs_table(term: Term) -> bool:
    """Whether a closed term has too many states within a token's reach to find one by one."""
    if not (term.has_words or isinstance(term, Both)):
        return False
    is_needed = has_many_keywords(term) or len(banned_texts(term)) > _MANY_BANS
    if not (is_needed or term.has_words):
        return False
    pending, seen = [(term, False)], set()
    while pending:
        # A list of words that can begin anywhere in a text, or that is banned, is searched for.
        part, is_searched = visit = pending.pop()
        if visit in seen:
            continue
        seen.add(visit)
        if isinstance(part, AutomatonState):
            return False
        is_needed |= is_searched and isinstance(part, WordList)
        is_searched |= isinstance(part, Negation) or _is_wide_loop(terms.first_factor(part)[0])
        pending += [(each, is_searched) for each in _children(part)]
    return is_needed


def _is_wide_loop(term: Term) -> bool:
    if not (isinstance(term, Repeat) and isinstance(term.body, Chars)):
        return False
    return term.most == UNBOUNDED and charset.contains(term.body.members, ord("e"))


def _children(term: Term) -> Sequence[Term]:
    match term:
        case kinds.Sequence():
            return term.head, term.tail
        case Either():
            return term.options
        case Both():
            return term.operands
        case Repeat():
            return (term.body,)
        case Negation():
            return (term.operand,)
        case Ahead():
            return (term.rest,)
        case Closed():
            return (term.inner,)
    return ()


def table_lexer(term: Term, encoding: Encoding, least: int) -> LexerState | None:
    """The start of a live term's table. None if it is too large, or cannot be held to `least`."""
    key = (term.number, encoding)
    table = _tables.get(key)
    if table is None and not _too_large.recall(term.number):
        found = determinise(term)
        if found is None or (table := _spelt_out(*found, encoding)) is None:
            _too_large.keep(term.number, True, 150)
            return None
        table = _tables.setdefault(key, table)
    if table is None or (least and not table.flags.is_gapless[_START]):
        return None
    return table[_START]


def bytes_held(lexers: Iterable[LexerState | None]) -> int:
    """By the tables of some lexer states."""
    bases = [each.base if isinstance(each, Counted) else each for each in lexers]
    return sum(each.table.codes.nbytes for each in bases if isinstance(each, TableState))


def _distances(moves: Numbers, goals: NDArray[np.bool_]) -> Numbers:
    """The fewest moves from each state to a goal."""
    distances = np.where(goals, 0, _FAR).astype(np.int32)
    is_reached, (left,) = goals.copy(), (~goals).nonzero()
    rows, distance = moves[left], 0
    while (is_next := is_reached.take(rows).any(axis=1)).any():
        tick()
        distances[left[is_next]] = distance = distance + 1
        is_reached[left[is_next]] = True
        left, rows = left[~is_next], rows[~is_next]
    return distances


def _endless(dfa: Dfa) -> NDArray[np.bool_]:
    """The accepting states that can go on for ever through accepting states."""
    endless = dfa.accepting.copy()
    while True:
        (states,) = endless.nonzero()
        goes_on = endless.take(dfa.moves[states]).any(axis=1)
        if goes_on.all():
            return endless
        endless[states] = goes_on


def _spelt_out(dfa: Dfa, classes: Sequence[CharSet], encoding: Encoding) -> Table | None:
    """The live states of `dfa`, and after them those within a character."""
    distances = _distances(dfa.moves, dfa.accepting)
    is_live = distances < _FAR
    is_bare = [bool(charset.intersection(members, BARE)) for members in classes]
    has_bare_ends = np.array_equal(_distances(dfa.moves[:, is_bare], dfa.accepting), distances)
    endless = _endless(dfa)
    is_gapless = is_live
    if not np.array_equal(endless, dfa.accepting):
        is_gapless = _distances(dfa.moves, endless) == distances

    numbers = np.where(is_live, is_live.cumsum() + (_START - 1), JUST_DIED).astype(np.int32)
    rows = _Rows(numbers.take(dfa.moves[is_live]), distances[is_live])
    if not rows.add(encoding.spell(tuple(classes))):
        return None
    codes, lengths = rows.arrays()
    whole = slice(_START, _START + int(is_live.sum()))
    flags = Flags(*np.zeros((4, len(codes)), np.bool_))
    flags.accepting[_DONE] = flags.has_no_transitions[_DONE] = True
    flags.ends_character[whole] = True
    flags.is_gapless[_START:] = is_gapless[is_live].all()
    if encoding.closer is None:
        flags.accepting[whole] = dfa.accepting[is_live]
    else:
        codes[whole, encoding.closer] = np.where(dfa.accepting[is_live], _DONE, JUST_DIED) << 8
    return Table(codes, flags, lengths, encoding.closer, has_bare_ends)


class _Rows:
    """Gathers the rows of a table. States within a character that lead alike are one."""

    def __init__(self, moves: Numbers, lengths: Numbers) -> None:
        self._moves = moves
        self._count = _START + len(moves)
        self._lengths = np.concatenate((np.array([_FAR, _FAR, 0], np.int32), lengths))
        self._partial_lengths: list[Numbers] = []
        self._blocks: list[tuple[Numbers, Spelling]] = []  # for some states, each target's number
        self._entries: dict[Spelling, tuple[Numbers, Numbers]] = {}

    def add(self, spelling: Spelling) -> bool:
        targets, _ = self._targets(spelling)
        self._blocks.insert(0, (targets, spelling))
        return self._count <= 2 * MAX_STATES

    def _targets(self, spelling: Spelling) -> tuple[Numbers, Numbers]:
        """For each whole state, where each target of `spelling` leads, and the least length."""
        tick()
        found = [self._entry(target) for target in spelling.targets]
        numbers = np.stack([np.full(len(self._moves), JUST_DIED, np.int32), *[n for n, _ in found]])
        return numbers.T, np.minimum.reduce([lengths for _, lengths in found])

    def _entry(self, target: int | Spelling) -> tuple[Numbers, Numbers]:
        if isinstance(target, int):
            numbers = self._moves[:, target]
            return numbers, self._lengths.take(numbers) + 1
        if target not in self._entries:
            rows, lengths = self._targets(target)
            (live,) = (lengths < _FAR).nonzero()
            kinds = np.zeros(len(live), np.intp)
            for column in rows[live].T[1:]:
                if len(live) and column.min() < column.max():
                    kinds = np.unique(kinds << 32 | column, return_inverse=True)[1]
            firsts = np.zeros(kinds.max(initial=-1) + 1, np.intp)
            firsts[kinds] = live
            numbers = np.full(len(rows), JUST_DIED, np.int32)
            numbers[live] = self._count + kinds
            self._count += len(firsts)
            self._blocks.append((rows[firsts], target))
            self._partial_lengths.append(lengths[firsts])
            self._entries[target] = numbers, lengths
        return self._entries[target]

    def arrays(self) -> tuple[Numbers, Numbers]:
        """The codes and the lengths, as a `Table` has them."""
        codes = np.empty((self._count, 256), np.int32)
        codes[:_DONE], codes[_DONE], start = DEAD, JUST_DIED << 8, _START
        for targets, spelling in self._blocks:
            columns = np.frombuffer(spelling.table, np.uint8)
            block = codes[start : (start := start + len(targets))]
            np.ascontiguousarray(targets << 8).take(columns, axis=1, out=block, mode="wrap")
        lengths = np.concatenate([self._lengths, *self._partial_lengths])
        lengths[:_DONE] = 0
        return codes, lengths
