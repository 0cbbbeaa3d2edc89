"""A lexer state with bounds on its length in characters."""

from __future__ import annotations

from bisect import bisect_left
from functools import partial
from typing import cast

from guided.fsm.language.lexer import UNBOUNDED, LexerState, Reading, Transitions
from guided.fsm.language.measures import HasLength
from guided.util.ageing import AUTOMATA, Interned


class Countable(HasLength):
    """A lexer state that `counted` can wrap. So is each that it leads to, but for `DONE`."""

    __slots__ = ()

    is_gapless = False  # if True, it has completions of every length from the shortest up

    def fits(self, least: int, most: int) -> bool:
        """Whether some completion has `least` to `most` characters."""
        raise NotImplementedError

    def loops(self) -> bool:
        """Whether some byte leads back to it."""
        return self in (self.transitions or self.expand()).targets


def fits(lexer: LexerState, least: int, most: int) -> bool:
    return lexer.fits(least, most) if isinstance(lexer, Countable) else least <= 0 <= most


class Counted(HasLength):
    """The completions of `base` that have `least` to `most` characters.

    The count is kept beside the automaton, not in it, so that every count shares the scan of
    `base` (see `scan/length_buckets.py`).
    """

    __slots__ = ("base", "least", "most")

    def __init__(self, base: Countable, least: int, most: int) -> None:
        super().__init__(base.accepting and least == 0, ends_character=base.ends_character)
        self.base = base
        self.least = least
        self.most = most

    def find_transitions(self) -> Transitions:
        table, targets = self.base.transitions or self.base.expand()
        return Transitions(
            table,
            tuple(target and self.after(target, target.ends_character) for target in targets),
        )

    def feed(self, data: bytes) -> Reading:
        # Walks the base, so that no lexer state is made for the counts within a token.
        lexer: LexerState = self.base
        count = 0
        ends: list[int] = []
        for length, byte in enumerate(data, 1):
            table, targets = lexer.transitions or lexer.expand()
            target = targets[table[byte]]
            if target is None:
                return None, (*ends[::-1],)
            lexer = target
            count += lexer.ends_character
            if lexer.accepting and self.least <= count <= self.most:
                ends.append(length)
        return None if lexer.has_no_transitions else self.after(lexer, count), (*ends[::-1],)

    def shortest(self) -> int:
        base, least = self.base, self.least
        if (shortest := base.shortest()) >= least:
            return shortest
        # The base may have no text of just that length. So double the excess, then halve it.
        low, high = least, least
        while not base.fits(least, high):
            low, high = high + 1, 2 * high - least + 1
        return low + bisect_left(range(low, high), True, key=partial(base.fits, least))

    def min_bytes(self) -> float | None:
        length = self.base.min_bytes()
        if length is None or self.least == 0:
            return length
        return length + self.least if self.base.shortest() == 0 and self.base.loops() else None

    def max_min_bytes(self) -> float:
        return self.least + self.base.max_min_bytes()

    def after(self, base: LexerState, count: int) -> LexerState | None:
        """What is left once `count` characters have led to `base`."""
        least = self.least - count if self.least > count else 0
        most = self.most if self.most == UNBOUNDED else self.most - count
        known = _interned.get((id(base), least, most))
        if known is not None:
            return known
        return counted(base, least, most) if fits(base, least, most) else None


# A key of numbers is not traced. Its value keeps the base alive, and so its id unique.
_interned: Interned[tuple[int, int, int], LexerState] = Interned()


def counted(base: LexerState, least: int, most: int) -> LexerState:
    """`base`, which must have a completion of `least` to `most` characters, held to those."""
    if base.has_no_transitions or (least == 0 and most == UNBOUNDED):
        return base
    key = (id(base), least, most)
    return _interned.get(key) or AUTOMATA.store(
        _interned, key, Counted(cast(Countable, base), least, most), 300
    )
