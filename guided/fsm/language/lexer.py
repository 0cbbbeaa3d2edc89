"""Lexemes: states of byte-level automata that are built as they are visited."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple, Protocol, runtime_checkable

from guided.util.memo import AUTOMATA

UNBOUNDED = 1 << 62
MAX_CHARACTER_BYTES = 12  # as two escaped surrogates
PLENTY = 1 << 24  # more texts than a reader ever awaits


class Moves(NamedTuple):
    """Where each byte leads: `targets[table[byte]]`. Target 0 is None, for a byte not allowed."""

    table: bytes
    targets: tuple[Lexeme | None, ...]


NO_MOVES = Moves(bytes(256), (None,))


class Plenty(NamedTuple):
    """Within how many common bytes, its delimiter aside, a lexeme has `PLENTY` distinct texts."""

    length: float
    reach: float  # the same, after whatever whole characters


NO_PLENTY = Plenty(math.inf, math.inf)


class Lexeme:
    """One state of an automaton over bytes. Every state can still reach an accepting one.

    Where a lexeme is expected, `bytes` stand for a literal: the text that is left of it.
    """

    __slots__ = ("accepting", "ends_character", "length", "moves", "spent")

    def __init__(self, accepting: bool, spent: bool = False, ends_character: bool = False) -> None:
        self.accepting = accepting
        self.spent = spent  # known to have no moves
        self.ends_character = ends_character  # arriving here adds one to a `Counted` length
        self.moves: Moves | None = None
        self.length: float | None = None  # kept here by `lengths.py`

    def find_moves(self) -> Moves:
        raise NotImplementedError

    def expand(self) -> Moves:
        """Find and keep the moves. Hot loops write `lexeme.moves or lexeme.expand()`."""
        moves = self.find_moves()
        AUTOMATA.track(self, 200 + 8 * len(moves.targets))
        self.moves = moves
        return moves

    def clear(self) -> None:
        self.moves = None

    def step(self, byte: int) -> Lexeme | None:
        table, targets = self.moves or self.expand()
        return targets[table[byte]]

    def feed(self, data: bytes, ends: list[int]) -> Lexeme | bytes | None:
        """Read `data`, and return what is left of the lexeme if more may follow.

        Adds to `ends` the length of each non-empty prefix of `data` that completes the lexeme.
        """
        lexeme = self
        table, targets = self.moves or self.expand()
        length = 0
        for byte in data:
            length += 1  # noqa: SIM113 - quicker than `enumerate` over so few
            target = targets[table[byte]]
            if target is not lexeme:
                if target is None:
                    return None
                lexeme = target
                if length < len(data):
                    table, targets = lexeme.moves or lexeme.expand()
            if lexeme.accepting:
                ends.append(length)
        return None if lexeme.spent else lexeme

    def parts(self) -> Sequence[tuple[Lexeme | bytes, Lexeme | bytes]]:
        """The same language as a union of (head, tail) pairs, if those scan more cheaply.

        A head such as `[a-z]*` recurs in many patterns, so its scan is usually known already.
        """
        return ()

    def bracket(self) -> tuple[Lexeme, Lexeme] | None:
        """A subset and a superset that other lexemes share. If they scan alike, so does this."""
        return None

    def shortest(self) -> int:
        """The fewest characters that complete this lexeme: exact, if it can be `Counted`."""
        raise NotImplementedError

    def fits(self, least: int, most: int) -> bool:
        """Whether some completion has `least` to `most` characters. Only `Counted` asks."""
        raise NotImplementedError

    def state_length(self) -> float | None:
        """The bytes of the shortest completion, if they are known without following it."""
        return None

    def reach(self) -> float:
        """A sure bound on the length of the shortest completion, after whatever bytes."""
        return math.inf

    def plenty(self) -> Plenty:
        """Asked of a reader's lexeme, whose shortest texts may all be refused."""
        return NO_PLENTY

    def takes_any_text(self) -> bool:
        return False


class _Done(Lexeme):
    __slots__ = ()

    def find_moves(self) -> Moves:
        return NO_MOVES

    def shortest(self) -> int:
        return 0

    def fits(self, least: int, most: int) -> bool:
        return least <= 0 <= most


DONE: Lexeme = _Done(accepting=True, spent=True)


class Prefixed(Lexeme):
    """One byte, such as an opening quote, and then another lexeme."""

    __slots__ = ("byte", "rest")

    def __init__(self, byte: int, rest: Lexeme) -> None:
        super().__init__(accepting=False)
        self.byte = byte
        self.rest = rest

    def find_moves(self) -> Moves:
        return Moves(bytes(self.byte) + b"\1" + bytes(255 - self.byte), (None, self.rest))

    def feed(self, data: bytes, ends: list[int]) -> Lexeme | bytes | None:
        if data[0] != self.byte:
            return None
        rest_ends = [0] if self.rest.accepting else []
        left = self.rest.feed(data[1:], rest_ends)
        for length in rest_ends:
            ends.append(length + 1)
        return left

    def parts(self) -> Sequence[tuple[Lexeme | bytes, Lexeme | bytes]]:
        return ((bytes([self.byte]), self.rest),)

    def shortest(self) -> int:
        return self.rest.shortest()

    def state_length(self) -> float | None:
        length = self.rest.state_length()
        return None if length is None else length + 1

    def reach(self) -> float:
        return self.rest.reach() + 1


_prefixed: dict[tuple[int, Lexeme], Lexeme] = {}


def prefixed(byte: int, rest: Lexeme) -> Lexeme:
    key = (byte, rest)
    return _prefixed.get(key) or AUTOMATA.store(_prefixed, key, Prefixed(byte, rest), 200)


class WholeToken(Lexeme):
    """Any one of `tokens`, given by id or by name; or, if `negated`, any other.

    It reads no bytes, so it can only be taken from a state's own threads, between two tokens.
    An end-of-sequence token among them is taken only if the text is complete after it.
    """

    __slots__ = ("negated", "tokens")

    def __init__(self, tokens: Sequence[int | str], negated: bool = False) -> None:
        super().__init__(accepting=False)
        self.tokens = frozenset(tokens)
        self.negated = negated

    def find_moves(self) -> Moves:
        return NO_MOVES

    def shortest(self) -> int:
        return 1

    def state_length(self) -> float:
        return 1


class TokenPlace(NamedTuple):
    """A token that a constraint requires, and whether its text may always end right after it."""

    token: int | str
    may_be_last: bool | None  # None if that is not known


@runtime_checkable
class PlacesTokens(Protocol):
    """A constraint that can show an end token to be no dead end, which spares a search."""

    def token_places(self) -> Iterable[TokenPlace]: ...


class Hole(Lexeme):
    """Stands on an edge of an outline for whatever lies beyond, which no `barred` byte begins."""

    __slots__ = ("barred", "number")

    def __init__(self, number: int, barred: bytes = b"") -> None:
        super().__init__(accepting=False)
        self.number = number
        self.barred = barred

    def find_moves(self) -> Moves:
        return NO_MOVES


hole = cache(Hole)
