"""A follower takes each new piece of a text, and gives what is certain of the result so far.

It reads a piece once, and never changes a result that it gave. Results may share finished parts.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from functools import wraps
from typing import Any, TypeAlias, TypeVar

Owner = TypeVar("Owner")
Follower: TypeAlias = Callable[[str], Any]
Following: TypeAlias = Generator[Any, str, None]


def follower(method: Callable[[Owner], Following]) -> Callable[[Owner], Follower]:
    """For a generator that begins with no text, yields each result, and is sent the next piece."""

    @wraps(method)
    def start(owner: Owner) -> Follower:
        steps = method(owner)
        next(steps)
        return steps.send

    return start


def mapped(inner: Follower, convert: Callable[[Any], Any]) -> Follower:
    """It converts a result only if that is a new one."""
    given = converted = object()

    def add(piece: str) -> Any:
        nonlocal given, converted
        if (result := inner(piece)) is not given:
            given, converted = result, convert(result)
        return converted

    return add
