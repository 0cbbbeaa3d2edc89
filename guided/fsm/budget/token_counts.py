"""Counts the fewest tokens that spell a long text, from all its offsets at once."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from string import punctuation
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from guided.fsm.language.listings import Listing, Owed
from guided.fsm.language.spans import Bytes, Document
from guided.fsm.scan.spans import Descent
from guided.fsm.scan.trie import ROOT, Indices, Trie, spread

UNSPELT = 1 << 30  # the count of a text that no tokens spell
IS_MARK = np.isin(np.arange(256), list(f" {punctuation}".encode()))
# A piece of a document with no space or punctuation is cut after about this many bytes.
_MAX_PIECE = 24
# The same for a value of a list, once it is longer than this.
_MAX_WHOLE = 64
_PIECE = re.compile(rb" {0,32}[^ ]{1,48}[\x80-\xbf]*| {1,32}")
_WEIGHTS = np.cumprod(np.full(64, 1_000_003, np.int64))
# Stretches are counted by themselves while the longest times their sum is no more than this.
_MAX_OWN_WORK = 1_000_000

# What has been counted in a listing or a document is kept for as long as that lives.
_counted: WeakKeyDictionary[Listing | Document, dict[Hashable, Any]] = WeakKeyDictionary()


class _Tokens:
    """All the tokens within some pieces of a text. `starts` has each offset of those pieces."""

    def __init__(self, trie: Trie, data: Bytes, starts: Indices, stops: Indices) -> None:
        readers, descent = np.arange(len(starts)), Descent(trie, np.array([ROOT]), len(starts))
        left, labels = stops - starts, data.take(starts)
        self._count = len(starts)
        self._firsts = np.flatnonzero(np.diff(stops, prepend=-1))
        sources, targets, lasts = [readers[:0]], [readers[:0]], [readers[:0]]
        is_open, depth = np.ones(len(starts), np.bool_), 0
        while len(readers):
            readers = readers.take(descent.step(labels[depth:].take(readers, mode="clip"), is_open))
            depth += 1
            is_open = left.take(readers) > depth
            is_token = np.zeros(descent.count, np.bool_)
            is_token[descent.tokens()[1]] = True
            ends_token = is_token.take(descent.texts)
            lasts.append(readers.compress(ends_token & ~is_open))
            sources.append(readers.compress(ends_token & is_open))
            targets.append(sources[-1] + depth)
            if depth >= len(labels):
                break
        self._sources, self._targets = np.concatenate(sources), np.concatenate(targets)
        self._lasts = np.concatenate(lasts)

    def to_stops(self) -> Indices:
        """For each start, the fewest tokens up to the end of its piece."""
        return self._search(self._lasts, 1, self._targets, self._sources)

    def from_firsts(self) -> Indices:
        """For each start, the fewest tokens from the beginning of its piece."""
        return self._search(self._firsts, 0, self._sources, self._targets)

    def _search(self, reached: Indices, count: int, near: Indices, far: Indices) -> Indices:
        """Breadth first, over the tokens between `near` and `far`."""
        counts = np.full(self._count, UNSPELT)
        while len(reached):
            counts[reached] = count
            (unknown,) = (counts.take(far) == UNSPELT).nonzero()
            near, far = near.take(unknown), far.take(unknown)
            reached = far.compress(counts.take(near) == count)
            count += 1
        return counts


class Words(NamedTuple):
    """The words of a listing, end to end.

    A word's *tail* is its closing quote, with any mark before it. That is counted with what
    follows the word, as `.",` is one token.
    """

    data: Bytes
    starts: Indices
    stops: Indices
    counts: Indices  # for each offset, the fewest tokens up to its word's tail
    tails: list[bytes]  # the first is the quote alone
    tail_numbers: Indices  # for each word


def _counts_to_ends(trie: Trie, texts: Sequence[bytes]) -> Indices:
    """For each offset of the texts, laid end to end. A long one is counted word by word."""
    numbers: dict[bytes, int] = {}
    pieces: list[int] = []
    sizes = []
    for text in texts:
        own = _PIECE.findall(text) if len(text) > _MAX_WHOLE else [text]
        pieces += [numbers.setdefault(piece, len(numbers)) for piece in own]
        sizes.append(len(own))
    data, starts, stops = _end_to_end(list(numbers))
    to_stops = _Tokens(trie, data, np.arange(len(data)), stops.repeat(stops - starts)).to_stops()
    starts, stops = starts.take(pieces), stops.take(pieces)
    so_far = to_stops.take(starts).cumsum()
    later = so_far.take(np.cumsum(sizes) - 1).repeat(sizes) - so_far
    counts: Indices = to_stops.take(spread(starts, stops)) + later.repeat(stops - starts)
    return counts


def _end_to_end(texts: Sequence[bytes]) -> tuple[Bytes, Indices, Indices]:
    lengths = np.fromiter(map(len, texts), np.intp, len(texts))
    stops = lengths.cumsum()
    return np.frombuffer(b"".join(texts), np.uint8), stops - lengths, stops


def words_of(trie: Trie, listing: Listing) -> Words:
    memo = _counted.setdefault(listing, {})
    words: Words | None = memo.get(trie)
    if words is None:
        texts, quote, tails = listing.texts, listing.quote, {listing.quote: 0}
        own = [text[-2:] if quote and IS_MARK[text[-2]] and text[2:] else quote for text in texts]
        numbers = np.array([tails.setdefault(tail, len(tails)) for tail in own], np.intp)
        heads = list(map(bytes.removesuffix, texts, own))
        data, starts, stops = _end_to_end(texts)
        counts = np.zeros(len(data), np.intp)
        counts[spread(starts, starts + np.fromiter(map(len, heads), np.intp))] = _counts_to_ends(
            trie, heads
        )
        words = memo[trie] = Words(data, starts, stops, counts, list(tails), numbers)
    return words


def item_text(owed: Owed, number: int) -> bytes:
    """One value of a run. It is cut where tokens seldom span: in `"a","b"`, before each letter."""
    text, quote = owed.listing.texts[number], owed.listing.quote
    return text[len(quote) :] + owed.separator + quote if quote else owed.separator + text


def item_counts(trie: Trie, owed: Owed) -> Indices:
    """The tokens of `item_text`, for each word."""
    listing, key = owed.listing, (owed.separator, trie)
    memo = _counted.setdefault(listing, {})
    counts: Indices | None = memo.get(key)
    if counts is None:
        items = [item_text(owed, number) for number in range(len(listing.texts))]
        counts = memo[key] = _counts_to_ends(trie, items).take(_end_to_end(items)[1])
    return counts


class _DocumentCounts:
    """Tokens that are sure to do for any stretch of a document, which is counted word by word."""

    def __init__(self, trie: Trie, document: Document) -> None:
        data = document.array
        offsets = np.arange(len(data))
        is_letter = (data >= 0x80) | ((data | 0x20) - ord("a") < 26) | (data - ord("0") < 10)
        is_cut = np.concatenate(([True], is_letter[:-1] & ~is_letter[1:]))
        starts_character = data >> 6 != 2
        is_far = starts_character & (_since(is_cut) >= _MAX_PIECE)
        (far,) = is_far.nonzero()
        is_cut[far[np.diff(far // _MAX_PIECE, prepend=-1) > 0]] = True
        (cuts,) = is_cut.nonzero()
        self._pieces: Indices = is_cut.cumsum() - 1
        stops = np.append(cuts[1:], len(data))
        # Most words recur, and only one of each is counted.
        twins = _twins(data, cuts, self._pieces)
        (counted,) = (twins == offsets).nonzero()
        tokens = _Tokens(trie, data, counted, stops.take(self._pieces.take(counted)))
        self._twins: Indices = ((twins == offsets).cumsum() - 1).take(twins)
        self._to_cut, self._from_cut = tokens.to_stops(), tokens.from_firsts()
        self._before: Indices = np.append(0, self._to_cut.take(self._twins.take(cuts)).cumsum())

    def between(self, starts: Indices, stops: Indices) -> Indices:
        """A stretch within one word takes a token for each byte."""
        first, last = self._pieces.take(starts), self._pieces.take(stops)
        counts = self._before.take(last) - self._before.take(first + 1)
        counts += self._to_cut.take(self._twins.take(starts))
        counts += self._from_cut.take(self._twins.take(stops))
        return np.where(first < last, counts, stops - starts)


def _twins(data: Bytes, starts: Indices, pieces: Indices) -> Indices:
    """For each offset, the same one in a piece with the same bytes, which stands for all such."""
    offsets, lengths = np.arange(len(data)), np.diff(starts, append=len(data))
    within = offsets - starts.take(pieces)
    hashes = np.add.reduceat(_WEIGHTS.take(within, mode="wrap") * data, starts) << 8 | lengths
    distinct, numbers = np.unique(hashes, return_inverse=True)
    chosen = np.zeros(len(distinct), np.intp)
    chosen[numbers] = starts
    twins = chosen.take(numbers).take(pieces) + within
    is_alike = np.logical_and.reduceat(data.take(twins) == data, starts)
    return np.where(is_alike.take(pieces), twins, offsets)


def _since(flags: NDArray[np.bool_]) -> Indices:
    """For each offset, how far back the last flag is."""
    offsets = np.arange(len(flags))
    distances: Indices = offsets - np.maximum.accumulate(offsets * flags)
    return distances


def can_count(trie: Trie, document: Document) -> bool:
    """Whether each byte of the document is a token, as `count_between` needs."""
    nodes = [trie.find(bytes([byte])) for byte in document.used_bytes]
    return all(node >= 0 and trie.token[node] >= 0 for node in nodes)


def count_between(trie: Trie, document: Document, starts: Indices, stops: Indices) -> Indices:
    """Tokens that will do for each stretch. They are the fewest, unless there is much to count."""
    lengths = stops - starts
    if lengths.sum() * lengths.max(initial=0) <= _MAX_OWN_WORK:
        ends, counts = lengths.cumsum(), np.zeros(len(lengths), np.intp)
        data = document.array.take(spread(starts, stops))
        fewest = _Tokens(trie, data, np.arange(len(data)), ends.repeat(lengths)).to_stops()
        counts[lengths > 0] = fewest.take((ends - lengths)[lengths > 0])
        return counts
    memo = _counted.setdefault(document, {})
    whole: _DocumentCounts = memo.get(trie) or memo.setdefault(
        trie, _DocumentCounts(trie, document)
    )
    return whole.between(starts, stops)
