"""Lexer states: the states of automata over bytes, built as they are visited."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple, Protocol, runtime_checkable

from guided.util.memo import AUTOMATA

UNBOUNDED = 1 << 62
MAX_CHARACTER_BYTES = 12  # as two escaped surrogates
MANY_TEXTS = 1 << 24  # more than a capture ever has special cases


class Transitions(NamedTuple):
    """Where each byte leads: `targets[table[byte]]`. Target 0 is None, for a byte not allowed."""

    table: bytes
    targets: tuple[LexerState | None, ...]


NO_TRANSITIONS = Transitions(bytes(256), (None,))


class FreshTexts(NamedTuple):
    """The length within which a lexer state has `MANY_TEXTS` texts, its delimiter aside.

    For `[a-z]*"` it is 6, as 26**6 is the first power past that. So however many keys an object
    has used, a new one takes at most 6 bytes and the quote.
    """

    length: float
    reach: float  # the same, after whatever whole characters


NO_FRESH_TEXTS = FreshTexts(math.inf, math.inf)


class LexerState:
    """What is left to read of a lexeme. Every state must be able to reach an accepting one.

    Scans are remembered by identity, so reuse one object for each state. Wherever a lexer state is
    expected, `bytes` stand for what is left of a literal.
    """

    __slots__ = ("accepting", "ends_character", "has_no_transitions", "length", "transitions")

    def __init__(
        self, accepting: bool, has_no_transitions: bool = False, ends_character: bool = False
    ) -> None:
        self.accepting = accepting
        self.has_no_transitions = has_no_transitions  # a hint: False is always safe
        self.ends_character = ends_character  # arriving here adds one to a `Counted` length
        self.transitions: Transitions | None = None
        self.length: float | None = None  # kept here by `lengths.py`

    # Required.

    def find_transitions(self) -> Transitions:
        raise NotImplementedError

    # What the engine calls.

    def expand(self) -> Transitions:
        """Find and keep the transitions. Hot loops write `lexer.transitions or lexer.expand()`."""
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
        """Read `data`, and return the state after it if more may follow.

        Adds to `ends` the length of each non-empty prefix of `data` that completes the lexeme.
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

    # For budgets.

    def shortest(self) -> int:
        """The fewest characters that complete the lexeme. This search takes a byte for one."""
        level: set[LexerState] = {self}
        seen, length = set(level), 0
        while not any(state.accepting for state in level):
            level = {
                target
                for state in level
                for target in (state.transitions or state.expand()).targets
                if target is not None and target not in seen
            }
            if not level:
                raise ValueError("a lexer state cannot reach an accepting one")
            seen |= level
            length += 1
        return length

    def min_bytes(self) -> float | None:
        """The bytes of the shortest completion, if they are known without following it."""
        return None

    def max_min_bytes(self) -> float:
        """A bound on `min_bytes` for every state that this one leads to."""
        return math.inf

    def fresh_texts(self) -> FreshTexts:
        """Asked before a capture, which may refuse all the shortest texts."""
        return NO_FRESH_TEXTS

    # Only for a state that `counted` wraps, whose `shortest` must also be exact in characters.

    def fits(self, least: int, most: int) -> bool:
        """Whether some completion has `least` to `most` characters."""
        raise NotImplementedError

    # Hints, which change no mask.

    def parts(self) -> Sequence[tuple[LexerState | bytes, LexerState | bytes]]:
        """The same language as a union of (head, tail) pairs, if those scan more cheaply.

        `[a-z]*@x` gives `[a-z]*` and `@x`. The head recurs in many patterns, so its scan is known.
        """
        return ()

    def approximations(self) -> tuple[LexerState, LexerState] | None:
        """A subset and a superset that other states share. If they scan alike, so does this.

        No token holds 90 words, so `(\\w+ ){0,90}` allows the tokens that `(\\w+ )*` does.
        """
        return None

    def takes_any_text(self) -> bool:
        """Whether every text is allowed up to a capture's delimiter."""
        return False


_AS_DIGITS = b"0" + b"1" * 255


def first_bytes(lexer: LexerState | bytes) -> int:
    """A bit for each byte that may come first."""
    if isinstance(lexer, bytes):
        return 1 << lexer[0]
    return int((lexer.transitions or lexer.expand()).table.translate(_AS_DIGITS)[::-1], 2)


class _Done(LexerState):
    __slots__ = ()

    def find_transitions(self) -> Transitions:
        return NO_TRANSITIONS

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

    `takes_name` adds the special tokens whose names it is true of, but for end tokens.

    It reads no bytes, so it can only be taken from a state's own threads, between two tokens.
    An end-of-sequence token among them is taken only if the text is complete after it.
    """

    __slots__ = ("negated", "takes_name", "tokens")

    def __init__(
        self,
        tokens: Sequence[int | str],
        negated: bool = False,
        takes_name: Callable[[str], bool] | None = None,
    ) -> None:
        super().__init__(accepting=False)
        self.tokens = frozenset(tokens)
        self.negated = negated
        self.takes_name = takes_name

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
