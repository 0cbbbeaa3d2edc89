"""One value of an extraction."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from guided.errors import brief


class Span(NamedTuple):
    """The characters `text[start:end]`."""

    start: int
    end: int


@dataclass(frozen=True, repr=False)
class Field:
    """One value, as JSON data: a date is a string."""

    value: Any
    confidence: float | None  # None if a server gave no logprobs
    span: Span | None
    was_forced: bool
    others: tuple[Field, ...] = ()  # what other pieces of a long text gave for the same key

    def __repr__(self) -> str:
        span = self.span and tuple(self.span)
        figure = None if self.confidence is None else f"{self.confidence:.2f}"
        parts = [f"value={short(self.value, 80)}", f"confidence={figure}", f"{span=}"]
        if self.was_forced:
            parts.append("was_forced=True")
        if self.others:
            parts.append(f"others={brief([other.value for other in self.others])}")
        return f"Field({', '.join(parts)})"

    def without_confidence(self) -> Field:
        others = tuple(each.without_confidence() for each in self.others)
        return replace(self, confidence=None, others=others)


def short(value: object, most: int) -> str:
    whole = brief(value) if isinstance(value, int) else repr(value)
    return whole if len(whole) <= most else f"{whole[: most - 13]}...{whole[-10:]}"
