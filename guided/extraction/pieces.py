"""Cuts a long text into pieces that overlap, so that no value is cut in two in all of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from guided.extraction.fields import Span
from guided.extraction.places import Place

# From the best place for a cut to the worst.
_BREAKS = ("\n\n", "\n\r\n", "\n", ". ", "。", "? ", "! ", "; ", ", ", " ")
_OVERLAP = 8  # A piece shares about one in so many of its characters with the next.
_MOST_CHARACTERS_A_TOKEN = 8
_FOR_A_LIST = 400


def default_size(place: Place, context: int | None) -> int | None:
    """In tokens. A small model misses most of a list in a longer piece, and reads it no faster."""
    places = [place, *place.members]
    has_list = any("array" in each.kinds and not each.is_inferred for each in places)
    has_prose = any("string" in each.kinds and each.is_inferred for each in places)
    sizes = [_FOR_A_LIST] * (has_list and not has_prose) + ([context // 4] if context else [])
    return min(sizes, default=None)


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
