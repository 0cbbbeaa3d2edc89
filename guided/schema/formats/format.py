"""What is known of one value of the `format` keyword."""

from __future__ import annotations

from typing import NamedTuple

from guided.regex.lowering import pattern_term
from guided.regex.terms import UNBOUNDED, Term


class Format(NamedTuple):
    """Two bounds on the valid strings, which are one object where the format is exact."""

    term: Term  # its strings of at most `most` characters are all valid
    upper: Term  # holds every valid string
    loss: str | None  # which valid strings `term` lacks
    most: int = UNBOUNDED


def exact(pattern: str) -> Format:
    term = pattern_term(pattern)
    return Format(term, term, None)


def narrowed(pattern: str, upper: str, loss: str, most: int = UNBOUNDED) -> Format:
    return Format(pattern_term(pattern), pattern_term(upper), loss, most)
