"""Lexer states: the states of automata over bytes, built as they are visited."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from guided.util.ageing import AUTOMATA, IDLE_TURNS

UNBOUNDED = 1 << 62


class Transitions(NamedTuple):
    """Where each byte leads: `targets[table[byte]]`. Target 0 is None, for a byte not allowed."""

    table: bytes
    targets: tuple[LexerState | None, ...]


NO_TRANSITIONS = Transitions(bytes(256), (None,))

# What some bytes leave of a lexeme, if more may follow, and the length of each non-empty prefix of
# them that completes it, the longest first. `[0-9]+` reads `12` as `([0-9]*, (2, 1))`.
Reading: TypeAlias = "tuple[LexerState | bytes | None, tuple[int, ...]]"

_NO_READINGS: dict[bytes, Reading] = {}  # never added to
_MAX_READINGS = 256


class LexerState:
    """What is left to read of a lexeme. Every state must be able to reach an accepting one.

    Scans are remembered by identity, so reuse one object for each state. Wherever a lexer state is
    expected, `bytes` stand for what is left of a literal.
    """

    __slots__ = (
        "__weakref__",
        "_older",
        "_turns",
        "accepting",
        "ends_character",
        "has_no_transitions",
        "readings",
        "transitions",
    )

    def __init__(
        self, accepting: bool, has_no_transitions: bool = False, ends_character: bool = False
    ) -> None:
        self.accepting = accepting
        self.has_no_transitions = has_no_transitions  # a hint: False is always safe
        self.ends_character = ends_character  # arriving here completes a character
        self.transitions: Transitions | None = None
        self.readings = _NO_READINGS
        self._older: Transitions | None = None  # those that `age` has set aside
        self._turns = 0  # how many more they may sit out

    def find_transitions(self) -> Transitions:
        """The one method that a front end must write."""
        raise NotImplementedError

    def expand(self) -> Transitions:
        """Find and keep the transitions. Hot loops write `lexer.transitions or lexer.expand()`."""
        transitions = self._older
        if transitions is None:
            transitions = self.find_transitions()
            AUTOMATA.track(self, 200 + 8 * len(transitions.targets))
        else:
            self._turns = IDLE_TURNS
            if self.readings is _NO_READINGS:  # Many constraints share it, so a memo will pay.
                self.readings = {}
        self.transitions = transitions
        return transitions

    def age(self) -> bool:
        if self.transitions is not None:
            self._older, self.transitions = self.transitions, None
        elif self._turns > 0:
            self._turns -= 1
        else:
            self.clear()
        return self._older is not None

    def clear(self) -> None:
        self._older = self.transitions = None
        self.readings = _NO_READINGS

    def step(self, byte: int) -> LexerState | None:
        table, targets = self.transitions or self.expand()
        return targets[table[byte]]

    def feed(self, data: bytes) -> Reading:
        """Read `data`. Hot loops look in `readings` first."""
        reading = self._read(data)
        memo = self.readings
        # Words are too many to keep, and seldom come twice.
        if memo is not _NO_READINGS and not data[-1:].isalnum() and len(memo) < _MAX_READINGS:
            AUTOMATA.spent += 200
            memo[data] = reading
        return reading

    def _read(self, data: bytes) -> Reading:
        lexer = self
        table, targets = self.transitions or self.expand()
        ends: list[int] = []
        length = 0
        for byte in data:
            length += 1  # noqa: SIM113 - quicker than `enumerate` over so few
            target = targets[table[byte]]
            if target is not lexer:
                if target is None:
                    return None, (*ends[::-1],)
                lexer = target
                if length < len(data):
                    table, targets = lexer.transitions or lexer.expand()
            if lexer.accepting:
                ends.append(length)
        return None if lexer.has_no_transitions else lexer, (*ends[::-1],)

    def completes(self, data: bytes) -> bool:
        """Whether `data` is all the rest of a lexeme."""
        return len(data) in self.feed(data)[1] if data else self.accepting


class _Done(LexerState):
    __slots__ = ()

    def find_transitions(self) -> Transitions:
        return NO_TRANSITIONS


DONE: LexerState = _Done(accepting=True, has_no_transitions=True)

_AS_DIGITS = b"0" + b"1" * 255


def first_bytes(lexer: LexerState | bytes) -> int:
    """A bit for each byte that may come first."""
    if isinstance(lexer, bytes):
        return 1 << lexer[0]
    return int((lexer.transitions or lexer.expand()).table.translate(_AS_DIGITS)[::-1], 2)
