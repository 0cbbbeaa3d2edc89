"""Lists the values that a unique item may have, where they are few or were given as a list."""

from __future__ import annotations

from collections.abc import Iterable
from weakref import WeakKeyDictionary

from guided.fsm.language.lengths import is_sure, length_of
from guided.fsm.language.listings import SHORT_LISTING, Listing
from guided.regex.finite import count_matches, list_matches
from guided.regex.quotations import Quotes, quotes_of
from guided.schema.algebra.constants import spellings
from guided.schema.algebra.ir import Constants, Scalar, Shape, Strings

# Fewer strings than this are listed, so that they can run out exactly.
FEW_STRINGS = 256

# How many were asked for, and those that were found.
_shortest: WeakKeyDictionary[Quotes, tuple[int, Listing]] = WeakKeyDictionary()


def listing_of(shape: Shape, seen_count: int) -> Listing | None:
    """All the values of `shape`, unless they far outnumber those seen."""
    if isinstance(shape, Constants):
        shape.listing = shape.listing or _listing(shape.values, is_grouped=True)
        listing: Listing = shape.listing
        return listing
    if not isinstance(shape, Strings):
        return None
    limit = FEW_STRINGS + seen_count
    if (quotes := quotes_of(shape.term, shape.least, shape.most)) is not None:
        listing = shortest_quotes(quotes, limit)
        return listing if len(listing.numbers) < limit else None
    values = list_matches(shape.as_term(), limit)
    return None if values is None else _listing(values, is_grouped=True)


def count_strings(shape: Strings, limit: int) -> int:
    """How many there are, up to `limit`."""
    if (quotes := quotes_of(shape.term, shape.least, shape.most)) is None:
        return count_matches(shape.as_term(), limit)
    return min(len(shortest_quotes(quotes, limit).numbers), limit)


def shortest_quotes(quotes: Quotes, count: int) -> Listing:
    """At least that many, or all."""
    known = _shortest.get(quotes)
    if known is None or count > known[0] == len(known[1].numbers):
        count = 2 * max(count, FEW_STRINGS)  # so that few steps have to list them again
        values = quotes.shortest(count)
        if is_few := len(values) < FEW_STRINGS:  # as any other short list of strings
            values.sort(key=lambda value: (len(value), value))
        known = _shortest[quotes] = count, _listing(values, is_grouped=is_few)
    return known[1]


def _listing(values: Iterable[Scalar], is_grouped: bool) -> Listing:
    words = [(text, value) for value in values for text in spellings(value)]
    is_common = is_sure(length_of(b"".join([text for text, _ in words])) % 1)
    measure = len if is_common else length_of
    words.sort(key=lambda word: measure(word[0]))
    if is_grouped and len(words) > SHORT_LISTING:
        # Of words that are as short, those that begin alike stand together.
        heads: dict[bytes, int] = {}
        words.sort(
            key=lambda word: (measure(word[0]), heads.setdefault(_head(word[0]), len(heads)))
        )
    return Listing(words, b'"' if all(isinstance(value, str) for _, value in words) else b"")


def _head(text: bytes) -> bytes:
    return text[:2] if len(text) > 2 else b""
