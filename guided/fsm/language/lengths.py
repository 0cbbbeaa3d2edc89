"""How many bytes it takes to finish a lexeme.

A length is *sure* if it is a whole number: a completion that short exists, and has only bytes that
every byte-level vocabulary holds. Any other has `DOUBT` added, which sums and minima then carry
along at no cost.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import cast

from guided.errors import LimitError
from guided.fsm.language.lexer import Hole, Lexeme, WholeToken
from guided.fsm.language.parser import END, Position, Stretch
from guided.util.memo import AUTOMATA, STATES, Ledger

DOUBT = 2.0**-24
# No longer completion is ever written out, so none counts as known.
MAX_LENGTH = 1 << 18
# Where a lexeme cannot say its length outright, it is followed for at most this far.
_MAX_FOLLOWED = 4096

# In the order in which a completion prefers them: runs of the first few make long tokens.
COMMON_BYTES = bytes(
    dict.fromkeys(
        [
            *b"a0 ",
            *range(ord("b"), ord("z") + 1),
            *range(0x20, ord("\\")),
            *range(ord("\\") + 1, 0x7F),
            *b"\n\t\r",
            *range(0x80, 0xC0),
            *range(0xC2, 0xF1),
            ord("\\"),
        ]
    )
)
_IS_COMMON = bytes(byte in COMMON_BYTES for byte in range(256))
PREFERRED_BYTES = bytes(dict.fromkeys([*COMMON_BYTES, *range(256)]))

_shortest_texts: dict[Lexeme, bytes] = {}


def is_sure(length: float) -> bool:
    return length % 1 == 0 and length <= MAX_LENGTH


def length_of(lexeme: Lexeme | bytes) -> float:
    """The length of the completion that `best_step` leads along."""
    if isinstance(lexeme, bytes):
        return len(lexeme) + DOUBT if 0 in lexeme.translate(_IS_COMMON) else len(lexeme)
    if lexeme.length is not None:
        return lexeme.length
    path: list[tuple[Lexeme, float]] = []
    length: float | None
    while (length := lexeme.length) is None:
        if lexeme.accepting:
            lexeme.length = 0
        elif (stated := lexeme.state_length()) is not None:
            lexeme.length = stated
        elif lexeme.shortest() > _MAX_FOLLOWED:
            lexeme.length = lexeme.shortest() + DOUBT
        else:
            byte, rest = best_step(lexeme)
            path.append((lexeme, 1 if byte in COMMON_BYTES else 1 + DOUBT))
            lexeme = rest
    for passed, step in reversed(path):
        passed.length = length = length + step
    return length


def best_step(lexeme: Lexeme) -> tuple[int, Lexeme]:
    """The byte that brings a lexeme nearest to its end, and what is then left."""
    table, targets = lexeme.moves or lexeme.expand()
    moves = PREFERRED_BYTES.translate(table)
    *_, rank, rest = min(
        # Within a character, `shortest` still counts it.
        (target.shortest() + target.ends_character, not target.ends_character, rank, target)
        for move, target in enumerate(targets)
        if target is not None and (rank := moves.find(move)) >= 0
    )
    return PREFERRED_BYTES[rank], rest


def shortest_text(lexeme: Lexeme) -> bytes:
    """The completion that `best_step` leads along."""
    text, rest = b"", lexeme
    while (known := b"" if rest.accepting else _shortest_texts.get(rest)) is None:
        byte, rest = best_step(rest)
        text += bytes([byte])
    if not text:
        return known
    return AUTOMATA.store(_shortest_texts, lexeme, text + known, 150 + len(text) + len(known))


_MAX_STEPS = 1_000_000


class Distances:
    """Sums the shortcuts of positions. A distance is sure or in doubt, as in `lengths.py`."""

    def __init__(
        self, ledger: Ledger, has_token: Callable[[WholeToken, Position], bool] | None
    ) -> None:
        self._ledger = ledger
        self._has_token = has_token
        self.known: dict[Position, float] = {}

    def of(self, position: Position) -> float:
        """A loop, since what follows a position may be nested any number of levels deep."""
        known = self.known
        distance = 0 if position is END else known.get(position)
        if distance is not None:
            return distance
        first = position.shortcuts()
        if len(first) == 1 and isinstance(stretch := first[0][0], (int, float)):  # the usual case
            then = first[0][1]
            if (beyond := 0 if then is END else known.get(then)) is not None:
                return self._ledger.store(known, position, stretch + beyond, 300)
        # A position, its shortcuts yet to be summed, its best sum, and the stretch in hand.
        waiting: list[tuple[Position, Iterator[tuple[Stretch, Position]], float, float]] = []
        shortcuts, best = iter(first), math.inf
        for _ in range(_MAX_STEPS):
            for stretch, then in shortcuts:
                if not isinstance(stretch, (int, float)):
                    stretch, then = self.measure(stretch, then)
                beyond = 0 if then is END else known.get(then)
                if beyond is None:
                    waiting.append((position, shortcuts, best, stretch))
                    position, shortcuts, best = then, iter(then.shortcuts()), math.inf
                    break
                if stretch + beyond < best:
                    best = stretch + beyond
            else:
                beyond = self._ledger.store(known, position, best, 300)
                if not waiting:
                    return beyond
                position, shortcuts, best, stretch = waiting.pop()
                best = min(best, stretch + beyond)
        raise LimitError(f"measuring the shortest output takes over {_MAX_STEPS:,} steps")

    def measure(self, stretch: Lexeme | bytes, then: Position) -> tuple[float, Position]:
        """The length of an edge, and a position that tells the rest."""
        if isinstance(stretch, Hole):
            return 0, END
        if isinstance(stretch, WholeToken):
            if self._has_token is None:
                return 1 + DOUBT, then
            return 1 if self._has_token(stretch, then) else math.inf, then
        if not then.reads:
            return length_of(stretch), then
        length = cast(Lexeme, stretch).plenty().length + 1
        return length if length < math.inf else length_of(stretch) + DOUBT, then.stand_in()


def distance_of(position: Position) -> float:
    """The distance to the end, with no vocabulary in view."""
    return Distances(Ledger(STATES), None).of(position)
