"""Grammars as all syntaxes describe them: named rules, each an expression over terminals."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from guided import limits
from guided.constraint import Constraint, Note
from guided.errors import ConstraintError, LimitError
from guided.fsm.language import UNBOUNDED
from guided.regex.charset import ALL_CHARS, CharSet
from guided.regex.kinds import EMPTY, Term

SHORT_COUNTS = {"*": (0, UNBOUNDED), "+": (1, UNBOUNDED), "?": (0, 1)}


class Location(NamedTuple):
    line: int
    column: int

    def __str__(self) -> str:
        return f"grammar, line {self.line}, column {self.column}"

    def error(self, problem: str) -> ConstraintError:
        return ConstraintError(f"{self}: {problem}").at(line=self.line, column=self.column)

    def check_count(self, count: int) -> None:
        limits.check_count(count, str(self), self.line, self.column)

    def note(self, subject: str, message: str, is_ignored: bool = False) -> Note:
        return Note(f"line {self.line}, column {self.column}", subject, message, is_ignored)

    @contextmanager
    def blamed(self, subject: str = "") -> Iterator[None]:
        """Put this place on the errors of patterns and schemas, which know nothing of it."""
        try:
            yield
        except (ConstraintError, LimitError) as error:
            located = self.error(f"{subject}: {error}" if subject else str(error))
            kind = LimitError if isinstance(error, LimitError) else ConstraintError
            raise kind(str(located)).wrapping(located).wrapping(error) from None


def checked_counts(low: str, high: str, location: Location) -> tuple[int, int]:
    """The bounds of a repeat, from their digits. Either may be left empty."""
    for digits in filter(None, (low, high)):
        if not digits.isdigit() or len(digits) > 20 or int(digits) >= UNBOUNDED:
            raise location.error(f"a count must be below {UNBOUNDED:,}, whole, and not negative")
    least, most = int(low or 0), int(high) if high else UNBOUNDED
    if most < least:
        raise location.error(f"the count {{{low},{high}}} runs backwards")
    location.check_count(most if high else least)
    return least, most


@dataclass(frozen=True, slots=True)
class Reference:
    name: str
    location: Location


@dataclass(frozen=True, slots=True)
class Concatenation:
    parts: tuple[Expression, ...]


@dataclass(frozen=True, slots=True)
class Alternation:
    options: tuple[Expression, ...]


@dataclass(frozen=True, slots=True)
class Repetition:
    body: Expression
    least: int
    most: int  # or UNBOUNDED


@dataclass(frozen=True, slots=True)
class Limited:
    """The body of a rule that has attributes. `laziness.py` says what it is to win."""

    body: Expression
    location: Location
    is_lazy: bool = False
    wins: bool = False
    max_tokens: int | None = None
    max_chars: int | None = None

    @property
    def is_plain(self) -> bool:
        return not self.is_lazy and self.max_tokens is None and self.max_chars is None


class Next(NamedTuple):
    """What may come after a terminal."""

    chars: CharSet = ALL_CHARS
    may_end: bool = True


@dataclass(frozen=True, slots=True, eq=False)
class Looking:
    """A terminal of Lark's that looks beyond itself, until `lark/neighbours.py` replaces it."""

    # Its texts after a character, or None at the start, by what each asks of the next.
    variants: Callable[[int | None], Mapping[Next, Term]]
    tells_apart: frozenset[CharSet]  # among the characters before it


# A terminal is a closed term, which may match the empty text, or another constraint.
Expression: TypeAlias = (
    Term | Constraint | Reference | Concatenation | Alternation | Repetition | Limited | Looking
)


def any_of(options: Sequence[Expression]) -> Expression:
    return options[0] if len(options) == 1 else Alternation(tuple(options))


def all_of(parts: Sequence[Expression]) -> Expression:
    return Concatenation(tuple(parts)) if len(parts) > 1 else parts[0] if parts else EMPTY


class Rule(NamedTuple):
    body: Expression
    location: Location


class Rules(NamedTuple):
    start: str
    by_name: dict[str, Rule]
