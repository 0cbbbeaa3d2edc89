"""Lexer states: the states of automata over bytes, built as they are visited."""

from __future__ import annotations

from typing import NamedTuple

from guided.util.ageing import AUTOMATA, IDLE_TURNS

UNBOUNDED = 1 << 62


class Transitions(NamedTuple):
    """Where each byte leads: `targets[table[byte]]`. Target 0 is None, for a byte not allowed."""

    table: bytes
    targets: tuple[LexerState | None, ...]


NO_TRANSITIONS = Transitions(bytes(256), (None,))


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
        "transitions",
    )

    def __init__(
        self, accepting: bool, has_no_transitions: bool = False, ends_character: bool = False
    ) -> None:
        self.accepting = accepting
        self.has_no_transitions = has_no_transitions  # a hint: False is always safe
        self.ends_character = ends_character  # arriving here completes a character
        self.transitions: Transitions | None = None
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
        self.transitions = transitions
        return transitions

    def age(self) -> bool:
        if self.transitions is not None:
            self._older, self.transitions = self.transitions, None
        elif self._turns > 0:
            self._turns -= 1
        else:
            self._older = None
        return self._older is not None

    def clear(self) -> None:
        self._older = self.transitions = None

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
