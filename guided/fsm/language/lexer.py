"""Lexer states: states of byte-level automata that are built as they are visited."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple, Protocol, runtime_checkable

from guided.util.memo import AUTOMATA

UNBOUNDED = 1 << 62
MAX_CHARACTER_BYTES = 12  # as two escaped surrogates
MANY_TEXTS = 1 << 24  # more texts than a capture ever awaits


class Transitions(NamedTuple):
    """Where each byte leads: `targets[table[byte]]`. Target 0 is None, for a byte not allowed."""

    table: bytes
    targets: tuple[LexerState | None, ...]


NO_TRANSITIONS = Transitions(bytes(256), (None,))


class FreshTexts(NamedTuple):
    """Within how many common bytes, its delimiter aside, a lexer state has `MANY_TEXTS` distinct texts."""

    length: float
    reach: float  # the same, after whatever whole characters


NO_FRESH_TEXTS = FreshTexts(math.inf, math.inf)


class LexerState:
    """One state of an automaton over bytes. Every state can still reach an accepting one.

    Where a lexer state is expected, `bytes` stand for a literal: the text that is left of it.
    """

    __slots__ = ("accepting", "ends_character", "has_no_transitions", "length", "transitions")

    def __init__(
        self, accepting: bool, has_no_transitions: bool = False, ends_character: bool = False
    ) -> None:
        self.accepting = accepting
        self.has_no_transitions = has_no_transitions  # known to have no moves
        self.ends_character = ends_character  # arriving here adds one to a `Counted` length
        self.transitions: Transitions | None = None
        self.length: float | None = None  # kept here by `lengths.py`

    def find_transitions(self) -> Transitions:
        raise NotImplementedError

    def expand(self) -> Transitions:
        """Find and keep the moves. Hot loops write `lexer.transitions or lexer.expand()`."""
        transitions = self.find_transitions()
        AUTOMATA.track(self, 200 + 8 * len(transitions.targets))
        self.transitions = transitions
        return transitions

    def clear(self) -> None:
        self.transitions = None

    def step(self, byte: int) -> LexerState | None:
        table, targets = self.transitions or self.expand()
        return targets[table[byte]]

    def feed(self, data: bytes, ends: list[int]) -> LexerState | bytes | None:
        """Read `data`, and return what is left of the lexer state if more may follow.

        Adds to `ends` the length of each non-empty prefix of `data` that completes the lexer state.
        """
        lexer = self
        table, targets = self.transitions or self.expand()
        length = 0
        for byte in data:
            length += 1  # noqa: SIM113 - quicker than `enumerate` over so few
            target = targets[table[byte]]
            if target is not lexer:
                if target is None:
                    return None
                lexer = target
                if length < len(data):
                    table, targets = lexer.transitions or lexer.expand()
            if lexer.accepting:
                ends.append(length)
        return None if lexer.has_no_transitions else lexer

    def parts(self) -> Sequence[tuple[LexerState | bytes, LexerState | bytes]]:
        """The same language as a union of (head, tail) pairs, if those scan more cheaply.

        A head such as `[a-z]*` recurs in many patterns, so its scan is usually known already.
        """
        return ()

    def approximations(self) -> tuple[LexerState, LexerState] | None:
        """A subset and a superset that other lexer states share. If they scan alike, so does this."""
        return None

    def shortest(self) -> int:
        """The fewest characters that complete this lexer state: exact, if it can be `Counted`."""
        raise NotImplementedError

    def fits(self, least: int, most: int) -> bool:
        """Whether some completion has `least` to `most` characters. Only `Counted` asks."""
        raise NotImplementedError

    def min_bytes(self) -> float | None:
        """The bytes of the shortest completion, if they are known without following it."""
        return None

    def max_min_bytes(self) -> float:
        """A sure bound on the length of the shortest completion, after whatever bytes."""
        return math.inf

    def fresh_texts(self) -> FreshTexts:
        """Asked of a capture's lexer state, whose shortest texts may all be refused."""
        return NO_FRESH_TEXTS

    def takes_any_text(self) -> bool:
        return False


class _Done(LexerState):
    __slots__ = ()

    def find_transitions(self) -> Transitions:
        return NO_TRANSITIONS

    def shortest(self) -> int:
        return 0

    def fits(self, least: int, most: int) -> bool:
        return least <= 0 <= most


DONE: LexerState = _Done(accepting=True, has_no_transitions=True)


class Prefixed(LexerState):
    """One byte, such as an opening quote, and then another lexer state."""

    __slots__ = ("byte", "rest")

    def __init__(self, byte: int, rest: LexerState) -> None:
        super().__init__(accepting=False)
        self.byte = byte
        self.rest = rest

    def find_transitions(self) -> Transitions:
        return Transitions(bytes(self.byte) + b"\1" + bytes(255 - self.byte), (None, self.rest))

    def feed(self, data: bytes, ends: list[int]) -> LexerState | bytes | None:
        if data[0] != self.byte:
            return None
        rest_ends = [0] if self.rest.accepting else []
        left = self.rest.feed(data[1:], rest_ends)
        for length in rest_ends:
            ends.append(length + 1)
        return left

    def parts(self) -> Sequence[tuple[LexerState | bytes, LexerState | bytes]]:
        return ((bytes([self.byte]), self.rest),)

    def shortest(self) -> int:
        return self.rest.shortest()

    def min_bytes(self) -> float | None:
        length = self.rest.min_bytes()
        return None if length is None else length + 1

    def max_min_bytes(self) -> float:
        return self.rest.max_min_bytes() + 1


_prefixed: dict[tuple[int, LexerState], LexerState] = {}


def prefixed(byte: int, rest: LexerState) -> LexerState:
    key = (byte, rest)
    return _prefixed.get(key) or AUTOMATA.store(_prefixed, key, Prefixed(byte, rest), 200)


class WholeToken(LexerState):
    """Any one of `tokens`, given by id or by name; or, if `negated`, any other.

    It reads no bytes, so it can only be taken from a state's own threads, between two tokens.
    An end-of-sequence token among them is taken only if the text is complete after it.
    """

    __slots__ = ("negated", "tokens")

    def __init__(self, tokens: Sequence[int | str], negated: bool = False) -> None:
        super().__init__(accepting=False)
        self.tokens = frozenset(tokens)
        self.negated = negated

    def find_transitions(self) -> Transitions:
        return NO_TRANSITIONS

    def shortest(self) -> int:
        return 1

    def min_bytes(self) -> float:
        return 1


class TokenPlace(NamedTuple):
    """A token that a constraint requires, and whether its text may always end right after it."""

    token: int | str
    may_be_last: bool | None  # None if that is not known


@runtime_checkable
class PlacesTokens(Protocol):
    """A constraint that can show an end token to be no dead end, which spares a search."""

    def token_places(self) -> Iterable[TokenPlace]: ...


class Hole(LexerState):
    """Stands on an edge of a template for whatever lies beyond, which no `barred` byte begins."""

    __slots__ = ("barred", "number")

    def __init__(self, number: int, barred: bytes = b"") -> None:
        super().__init__(accepting=False)
        self.number = number
        self.barred = barred

    def find_transitions(self) -> Transitions:
        return NO_TRANSITIONS


hole = cache(Hole)
