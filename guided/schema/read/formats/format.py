"""What is known of one value of the `format` keyword."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from guided.fsm.language import UNBOUNDED
from guided.regex.kinds import ANY_TEXT, Term
from guided.regex.lowering import pattern_term


class Format(NamedTuple):
    """Two bounds on the valid strings, which are one object where the format is exact."""

    term: Term  # its strings of at most `most` characters are all valid
    upper: Term  # holds every string that some validator takes
    loss: str | None  # which valid strings `term` lacks
    most: int = UNBOUNDED


class CustomFormat:
    """The value of `format` for a Python type whose constraints no keyword can express.

    It holds a function and plain arguments rather than terms, so that the schema still pickles.
    """

    def __init__(self, name: str, build: Callable[..., Format], *arguments: object) -> None:
        self.name = name
        self.build = build
        self.arguments = arguments

    def _key(self) -> tuple[object, ...]:
        # 12:00+02:00 equals 10:00Z, and yet they are different bounds on a naive time.
        return self.name, self.build, repr(self.arguments)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CustomFormat) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        return repr(self.name)


def exact(pattern: str) -> Format:
    term = pattern_term(pattern)
    return Format(term, term, None)


def narrowed(pattern: str, upper: str, loss: str, most: int = UNBOUNDED) -> Format:
    return Format(pattern_term(pattern), pattern_term(upper), loss, most)


def extension(term: Term, loss: str | None = None, most: int = UNBOUNDED) -> Format:
    """A format outside the specification. Most validators ignore it, so no string fails it."""
    return Format(term, ANY_TEXT, loss, most)
