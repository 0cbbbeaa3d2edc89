"""Grammars as both syntaxes describe them: named rules, each an expression over terminals."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from guided import limits
from guided.constraint import Constraint
from guided.errors import ConstraintError
from guided.regex.terms import UNBOUNDED, Term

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


# A terminal is a closed term, which may match the empty text, or another constraint.
Expression: TypeAlias = Term | Constraint | Reference | Concatenation | Alternation | Repetition


class Rule(NamedTuple):
    body: Expression
    location: Location


class Rules(NamedTuple):
    start: str
    by_name: dict[str, Rule]
