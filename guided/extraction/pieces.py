"""Cuts a long text into pieces that overlap, so that no value is cut in two in all of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from guided.extraction.fields import Span

# From the best place for a cut to the worst.
_BREAKS = ("\n\n", "\n\r\n", "\n", ". ", "。", "? ", "! ", "; ", ", ", " ")
_OVERLAP = 8  # A piece shares about one in so many of its characters with the next.
_MOST_CHARACTERS_A_TOKEN = 8


def pieces_of(text: str, most_tokens: int, count: Callable[[str], int]) -> Iterator[Span]:
    """`count` gives a text's tokens."""
    start = 0
    while True:
        end = _end(text, start, most_tokens, count)
        yield Span(start, end)
        if end == len(text):
            return
        overlap = (end - start) // _OVERLAP
        start = _last_break(text, end - 2 * overlap, end - overlap)


def _end(text: str, start: int, most_tokens: int, count: Callable[[str], int]) -> int:
    size = min(len(text) - start, most_tokens * _MOST_CHARACTERS_A_TOKEN)
    while size > 1 and (tokens := count(text[start : start + size])) > most_tokens:
        size = max(int(size * 0.98 * most_tokens / tokens), 1)
    end = start + size
    return end if end == len(text) else _last_break(text, end - size // 4, end)


def _last_break(text: str, start: int, end: int) -> int:
    places = ((text.rfind(each, start, end), len(each)) for each in _BREAKS)
    return next((at + size for at, size in places if at >= 0), end)
