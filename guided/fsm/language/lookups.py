"""One thread for a choice among many words, each of which leads somewhere of its own.

An object with 1,000 optional keys would need 1,000 threads, made anew for each member. A `Lookup`
is one: it narrows the words as it reads, and turns into a plain thread once one word is left.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import cast

from guided.fsm.language.captures import Capture
from guided.fsm.language.hints import Mergeable
from guided.fsm.language.lengths import DOUBT, is_sure, length_of
from guided.fsm.language.lexer import LexerState, Reading, Transitions
from guided.fsm.language.measures import DistanceEdges, HasDistance, HasLength
from guided.fsm.language.parser import END, Edge, Edges, ParserState
from guided.fsm.language.words import NOT_UTF8, branches
from guided.util.ageing import AUTOMATA, Interned


def bits_of(numbers: Collection[int]) -> int:
    """Set byte by byte, as a sum of shifts takes quadratic time and memory."""
    if not numbers:
        return 0
    found = bytearray(max(numbers) // 8 + 1)
    for number in numbers:
        found[number // 8] |= 1 << number % 8
    return int.from_bytes(found, "little")


def numbers_in(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


_interned: Interned[tuple[int, int, int, int], Entries] = Interned()


class Dictionary:
    """Numbered words, each with its spellings. No spelling begins another."""

    def __init__(self, spellings: Mapping[int, Sequence[bytes]]) -> None:
        self.spellings = spellings
        entries = sorted([(text, number) for number, texts in spellings.items() for text in texts])
        self.texts = [text for text, _ in entries]
        self.numbers = [number for _, number in entries]
        is_common = is_sure(length_of(b"".join(self.texts)) % 1)
        self.reach = max(map(len, self.texts), default=0) if is_common else math.inf
        self._bits: dict[tuple[int, int], int] = {}
        AUTOMATA.spent += 200 * len(entries)  # the memos of its lexer states keep it alive

    @cached_property
    def digest(self) -> int:
        return hash((*self.texts, *self.numbers))

    def bits(self, start: int, stop: int) -> int:
        """A bit for each word that `texts[start:stop]` spell."""
        if stop - start == 1:
            return 1 << self.numbers[start]
        return self._bits.get((start, stop)) or AUTOMATA.store(
            self._bits, (start, stop), bits_of(self.numbers[start:stop]), 150 + len(self.texts) // 8
        )

    def offering(self, words: int) -> Entries | None:
        return self.entries(0, len(self.texts), 0, words)

    def entries(self, start: int, stop: int, depth: int, words: int) -> Entries | None:
        words &= self.bits(start, stop)
        if not words:
            return None
        key = (id(self), start, depth, words)
        return _interned.get(key) or AUTOMATA.store(
            _interned, key, Entries(self, start, stop, depth, words), 300 + len(self.texts) // 8
        )


class Entries(HasLength):
    """Those of `texts[start:stop]` that spell one of `words`, after their first `depth` bytes."""

    __slots__ = ("depth", "dictionary", "only", "start", "stop", "words")

    def __init__(self, dictionary: Dictionary, start: int, stop: int, depth: int, words: int):
        is_whole = len(dictionary.texts[start]) == depth
        super().__init__(accepting=is_whole, has_no_transitions=is_whole)
        self.dictionary = dictionary
        self.start = start
        self.stop = stop
        self.depth = depth
        self.words = words  # a bit for each
        rests = self.rests([words.bit_length() - 1]) if is_whole or words.bit_count() == 1 else []
        self.only = rests[0] if len(rests) == 1 else None

    def rests(self, numbers: Iterable[int]) -> list[tuple[bytes, int]]:
        """What is left of each spelling of some words, with the word's number."""
        depth, spellings = self.depth, self.dictionary.spellings
        read = self.dictionary.texts[self.start][:depth]
        return [
            (text[depth:], number)
            for number in numbers
            for text in spellings[number]
            if text.startswith(read)
        ]

    def after(self, data: bytes) -> Entries | None:
        texts = self.dictionary.texts
        read = texts[self.start][: self.depth] + data
        start = bisect_left(texts, read, self.start, self.stop)
        stop = bisect_left(texts, read + NOT_UTF8, start, self.stop)
        return self.dictionary.entries(start, stop, len(read), self.words) if start < stop else None

    def feed(self, data: bytes) -> Reading:
        rest = self.after(data)
        if rest is None:  # but `data` may run past the end of the text that sorts just before it
            texts, depth = self.dictionary.texts, self.depth
            read = texts[self.start][:depth] + data
            place = bisect_left(texts, read, self.start, self.stop) - 1
            is_past = place >= self.start and read.startswith(texts[place])
            if is_past and self.words >> self.dictionary.numbers[place] & 1:
                return None, (len(texts[place]) - depth,)
            return None, ()
        if rest.accepting:
            return None, (len(data),)
        return rest if rest.only is None else rest.only[0], ()

    def find_transitions(self) -> Transitions:
        table = bytearray(256)
        targets: list[LexerState | None] = [None]
        for byte, start, stop in branches(self.dictionary.texts, self.start, self.stop, self.depth):
            if target := self.dictionary.entries(start, stop, self.depth + 1, self.words):
                table[byte] = len(targets)
                targets.append(target)
        return Transitions(bytes(table), tuple(targets))

    def shortest(self) -> int:
        return min(len(rest) for rest, _ in self.rests(numbers_in(self.words)))

    def max_min_bytes(self) -> float:
        return self.dictionary.reach


class Destinations(Mergeable):
    """Where each word leads."""

    __slots__ = ()

    is_priced_in_bulk = False  # or else a budget takes an edge for each word

    def nearest(self, words: int) -> int:
        """Some of `words`, among which is one that is nearest to the end."""
        return words

    def after_word(self, number: int) -> ParserState:
        raise NotImplementedError

    def farthest(self) -> ParserState:
        """A parser state at least as far from the end as any word's. Only its distance is asked."""
        return _UNKNOWN


class _Unknown(HasDistance):
    __slots__ = ()

    def distance_edges(self) -> DistanceEdges:
        return ((DOUBT, END),)


_UNKNOWN = _Unknown()


class Lookup(Capture, Mergeable):
    """The far end of an edge whose lexer state is `entries`."""

    __slots__ = ("destinations", "entries")

    def __init__(self, entries: Entries, destinations: Destinations) -> None:
        self.entries = entries
        self.destinations = destinations

    def plain_edges(self, numbers: Iterable[int]) -> Edges:
        after_word = self.destinations.after_word
        return tuple([(rest, after_word(number)) for rest, number in self.entries.rests(numbers)])

    def read(self, data: bytes) -> ParserState:
        entries = self.entries.after(data)
        assert entries is not None
        if entries.only is None:
            return Lookup(entries, self.destinations)
        return self.destinations.after_word(entries.only[1])

    def finish(self, data: bytes) -> ParserState:
        return self.read(data)

    def special_cases(self) -> Collection[str]:
        return ()

    def default(self) -> ParserState:
        return self.destinations.farthest()

    def merge_key(self) -> Hashable:
        return self.destinations.merge_key()

    def merged(self, others: Sequence[ParserState]) -> ParserState:
        merged = self.destinations.merged([cast(Lookup, each).destinations for each in others])
        return Lookup(self.entries, cast(Destinations, merged))


def without_lookups(edges: Sequence[Edge], only_nearest: bool = False) -> Edges:
    """The same edges with one for each word, for work that has to weigh each by itself."""
    plain: list[Edge] = []
    for edge in edges:
        if isinstance(lookup := edge[1], Lookup):
            words = lookup.entries.words
            words = lookup.destinations.nearest(words) if only_nearest else words
            plain += lookup.plain_edges(numbers_in(words))
        else:
            plain.append(edge)
    return tuple(plain)
