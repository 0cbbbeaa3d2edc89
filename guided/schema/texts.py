"""Finds the texts that start with a prefix."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable

# Up to this many are quicker to go through than to sort.
_FEW_TEXTS = 32


class Texts:
    """Texts that are searched again and again."""

    __slots__ = ("_sorted", "_texts")

    def __init__(self, texts: list[str]) -> None:
        self._texts = texts
        self._sorted: list[str] | None = None

    def after(self, prefix: str) -> list[str]:
        """As `rests_after`. The list must not be changed."""
        texts = self._texts
        if not prefix:
            return texts
        if len(texts) > _FEW_TEXTS:
            texts = self._sorted = self._sorted or sorted(texts)
            start = bisect_left(texts, prefix)
            stop = bisect_right(texts, prefix, start, key=lambda text: text[: len(prefix)])
            texts = texts[start:stop]
        return rests_after(prefix, texts)


def rests_after(prefix: str, texts: Iterable[str]) -> list[str]:
    """What is left of each text that starts with `prefix`."""
    return [text[len(prefix) :] for text in texts if text.startswith(prefix)]
