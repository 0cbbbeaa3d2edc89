"""A lexer state for a finite set of texts, however large."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator

from guided.fsm.language.lengths import is_sure, length_of
from guided.fsm.language.lexer import LexerState, Reading, Transitions
from guided.fsm.language.measures import HasLength
from guided.util.ageing import AUTOMATA, Interned

# Up to this many texts are cheaper as literals, whose scans every constraint shares.
_MAX_LITERALS = 16


class Words(HasLength):
    """The texts `words[start:stop]`, after the `depth` bytes that they have in common.

    The sorted list serves as the trie, so building one costs no more than a sort.
    """

    __slots__ = ("depth", "start", "stop", "words")

    def __init__(self, words: list[bytes], start: int, stop: int, depth: int) -> None:
        accepting = len(words[start]) == depth
        super().__init__(accepting, has_no_transitions=accepting and stop - start == 1)
        self.words = words
        self.start = start
        self.stop = stop
        self.depth = depth

    @classmethod
    def of(cls, texts: Iterable[bytes]) -> Words:
        words = sorted(set(texts))
        return cls(words, 0, len(words), 0)

    def find_transitions(self) -> Transitions:
        table = bytearray(256)
        targets: list[LexerState | None] = [None]
        for byte, start, stop in branches(self.words, self.start, self.stop, self.depth):
            table[byte] = len(targets)
            targets.append(self._narrowed(start, stop, self.depth + 1))
        return Transitions(bytes(table), tuple(targets))

    def feed(self, data: bytes) -> Reading:
        ends: tuple[int, ...] = ()
        words, start = self.words, self.start
        text = words[start][: self.depth] + data
        for length in range(self.depth + 1, len(text) + 1):
            prefix = text[:length]
            start = bisect_left(words, prefix, start, self.stop)
            if start == self.stop or not words[start].startswith(prefix):
                return None, ends
            if len(words[start]) == length:
                ends = (length - self.depth, *ends)
        stop = bisect_left(words, text + NOT_UTF8, start, self.stop)
        if stop - start == 1:
            return words[start][len(text) :] or None, ends
        return self._narrowed(start, stop, len(text)), ends

    def shortest(self) -> int:
        return min(map(len, self.words[self.start : self.stop])) - self.depth

    def max_min_bytes(self) -> float:
        words = self.words[self.start : self.stop]
        return max(map(len, words)) if is_sure(length_of(b"".join(words)) % 1) else math.inf

    def _narrowed(self, start: int, stop: int, depth: int) -> Words:
        key = (id(self.words), start, depth)
        return _interned.get(key) or AUTOMATA.store(
            _interned, key, Words(self.words, start, stop, depth), 250
        )


_interned: Interned[tuple[int, int, int], Words] = Interned()

NOT_UTF8 = b"\xff"  # sorts after every byte of a word


def branches(
    words: list[bytes], start: int, stop: int, depth: int
) -> Iterator[tuple[int, int, int]]:
    """Each next byte of `words[start:stop]` at `depth`, with the words that have it."""
    if len(words[start]) == depth:
        start += 1
    while start < stop:
        word = words[start]
        following = bisect_left(words, word[: depth + 1] + NOT_UTF8, start + 1, stop)
        yield word[depth], start, following
        start = following


def word_lexers(texts: Iterable[bytes]) -> tuple[LexerState | bytes, ...]:
    """Lexer states that between them match just the non-empty `texts`, which are UTF-8."""
    words = set(texts) - {b""}
    return tuple(sorted(words)) if len(words) <= _MAX_LITERALS else (Words.of(words),)
