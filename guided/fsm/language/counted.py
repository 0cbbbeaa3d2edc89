"""A lexeme with bounds on its length in characters."""

from __future__ import annotations

from bisect import bisect_left
from functools import partial

from guided.fsm.language.lexer import UNBOUNDED, Lexeme, Moves
from guided.util.memo import AUTOMATA


class Counted(Lexeme):
    """The completions of `base` that have `least` to `most` characters.

    The count is kept beside the automaton, not in it, so that every count shares the scan of
    `base` (see `scan/length_buckets.py`).
    """

    __slots__ = ("base", "least", "most")

    def __init__(self, base: Lexeme, least: int, most: int) -> None:
        super().__init__(base.accepting and least == 0, ends_character=base.ends_character)
        self.base = base
        self.least = least
        self.most = most

    def find_moves(self) -> Moves:
        table, targets = self.base.moves or self.base.expand()
        return Moves(
            table,
            tuple(target and self.after(target, target.ends_character) for target in targets),
        )

    def feed(self, data: bytes, ends: list[int]) -> Lexeme | None:
        # Walks the base, so that no lexeme is made for the counts within a token.
        lexeme = self.base
        count = 0
        for length, byte in enumerate(data, 1):
            table, targets = lexeme.moves or lexeme.expand()
            target = targets[table[byte]]
            if target is None:
                return None
            lexeme = target
            count += lexeme.ends_character
            if lexeme.accepting and self.least <= count <= self.most:
                ends.append(length)
        return None if lexeme.spent else self.after(lexeme, count)

    def shortest(self) -> int:
        base, least = self.base, self.least
        if (shortest := base.shortest()) >= least:
            return shortest
        # The base may have no text of just that length. So double the excess, then halve it.
        low, high = least, least
        while not base.fits(least, high):
            low, high = high + 1, 2 * high - least + 1
        return low + bisect_left(range(low, high), True, key=partial(base.fits, least))

    def state_length(self) -> float | None:
        length = self.base.state_length()
        if length is None or self.least == 0:
            return length
        is_run = self.base in (self.base.moves or self.base.expand()).targets
        return length + self.least if is_run and self.base.shortest() == 0 else None

    def reach(self) -> float:
        return self.least + self.base.reach()

    def after(self, base: Lexeme, count: int) -> Lexeme | None:
        """What is left once `count` characters have led to `base`."""
        least = self.least - count if self.least > count else 0
        most = self.most if self.most == UNBOUNDED else self.most - count
        known = _interned.get((base, least, most))
        if known is not None:
            return known
        return counted(base, least, most) if base.fits(least, most) else None


_interned: dict[tuple[Lexeme, int, int], Lexeme] = {}


def counted(base: Lexeme, least: int, most: int) -> Lexeme:
    """`base`, which must have a completion of `least` to `most` characters, held to those."""
    if base.spent or (least == 0 and most == UNBOUNDED):
        return base
    key = (base, least, most)
    return _interned.get(key) or AUTOMATA.store(_interned, key, Counted(base, least, most), 300)
