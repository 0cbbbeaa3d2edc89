"""Finds the texts that start with a prefix: of "name" and "id", "na" leaves "me"."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable

# Up to this many are quicker to go through than to sort.
_FEW_TEXTS = 32
# Each text is kept once for each of its prefixes that many others share, up to this length.
_MAX_KEPT_PREFIX = 16


class Texts:
    """Texts that are searched again and again."""

    __slots__ = ("_many", "_sorted", "_texts")

    def __init__(self, texts: list[str]) -> None:
        self._texts = texts
        self._sorted: list[str] | None = None
        self._many: dict[str, frozenset[str]] = {}

    def after(self, prefix: str) -> Collection[str]:
        """As `rests_after`. The result must not be changed."""
        texts = self._texts
        if len(texts) <= _FEW_TEXTS:
            return rests_after(prefix, texts) if prefix else texts
        if (many := self._many.get(prefix)) is not None:
            return many
        texts = self._sorted = self._sorted or sorted(texts)
        start = bisect_left(texts, prefix)
        stop = bisect_right(texts, prefix, start, key=lambda text: text[: len(prefix)])
        rests = rests_after(prefix, texts[start:stop])
        if len(rests) <= _FEW_TEXTS or len(prefix) > _MAX_KEPT_PREFIX:
            return rests
        # As a set, which a search for some texts need not go through.
        return self._many.setdefault(prefix, frozenset(rests))


def rests_after(prefix: str, texts: Iterable[str]) -> list[str]:
    """What is left of each text that starts with `prefix`."""
    return [text[len(prefix) :] for text in texts if text.startswith(prefix)]
