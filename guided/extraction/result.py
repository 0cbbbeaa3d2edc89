"""What `extract` gives."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

Value = TypeVar("Value")


class Span(NamedTuple):
    """The characters `text[start:end]`."""

    start: int
    end: int


@dataclass(frozen=True)
class Field:
    """One value, as JSON data: a date is a string."""

    value: Any
    confidence: float
    span: Span | None
    was_forced: bool
    others: tuple[Field, ...] = ()  # what other pieces of a long text gave for the same key


@dataclass(frozen=True)
class Extraction(Generic[Value]):
    """`fields` and `dropped` are by JSON pointer."""

    value: Value
    fields: dict[str, Field]
    dropped: dict[str, Field]
    text: str = field(repr=False)
