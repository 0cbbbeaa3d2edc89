"""Keeps track of the tokens in a backend's sequences, so that a prefix is computed once."""

from __future__ import annotations

from collections.abc import Callable

from guided.decoding.backend import Backend

DEFAULT_CACHE_TOKENS = 16_384
MOST_KEPT = 12
# To compute fewer tokens again costs less than to wait for them, or to keep a copy.
WORTH_SHARING = 16


def common_length(one: list[int], other: list[int], most: int) -> int:
    """By halving, since Python compares slices far faster than it loops."""
    low, high = 0, min(len(one), len(other), most)
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return low


class Prefixes:
    """A sequence is free, in use, or kept for later.

    Those kept have at most `most_tokens`, besides any that a job under way still needs.
    """

    def __init__(self, backend: Backend, most_tokens: int) -> None:
        self.held: dict[int, list[int]] = {}
        self.most_tokens = most_tokens
        self._backend = backend
        # The least recently used first, each with whether it is needed.
        self._kept: dict[int, Callable[[], bool]] = {}

    @property
    def room(self) -> int:
        """For how many more sequences in use."""
        return self._backend.max_sequences - len(self.held) + len(self._kept)

    def matches(self, tokens: list[int], most: int) -> dict[int, int]:
        """How many of the first `most` tokens each sequence has."""
        return {each: common_length(held, tokens, most) for each, held in self.held.items()}

    def open(self, matches: dict[int, int]) -> int:
        """A sequence that begins with the longest of the matches that could be shared."""
        sources = [each for each, length in matches.items() if length]
        sources.sort(key=lambda each: (-matches[each], len(self.held[each])))
        if len(self.held) == self._backend.max_sequences:
            if [*self._kept] == sources[:1]:  # There is no other to share it with.
                self.cut(sources[0], matches[sources[0]])
                return self._kept.popitem()[0]
            self.drop(next(each for each in self._spare() if each not in sources[:1]))
            sources = [each for each in sources if each in self.held]
        sequence = self._new()
        for source in sources:
            if self._share(source, sequence, matches[source]):
                if source in self._kept:
                    self._kept[source] = self._kept.pop(source)
                break
        return sequence

    def cut(self, sequence: int, length: int) -> None:
        del self.held[sequence][self._backend.truncate(sequence, length) :]

    def keep(self, sequence: int, length: int, is_needed: Callable[[], bool] | None = None) -> None:
        """Its task is done, and a later one may begin with up to `length` of its tokens."""
        if len(held := self.held[sequence]) > length:
            self.cut(sequence, length)
        for twin in [each for each in self._kept if self.held[each] == held]:
            is_needed = is_needed or self._kept[twin]
            self.drop(twin)
        self._kept[sequence] = is_needed or (lambda: False)

    def keep_copy(self, source: int, is_needed: Callable[[], bool] | None = None) -> None:
        """For a backend that can share a sequence only whole, as with a recurrent state."""
        if len(self.held) < self._backend.max_sequences:
            sequence = self._new()
            self.keep(sequence, self._share(source, sequence, len(self.held[source])), is_needed)

    def trim(self) -> None:
        """Bring what is kept within its bounds."""
        count, room = 0, self.most_tokens
        for sequence in [each for each, is_needed in self._kept.items() if not is_needed()][::-1]:
            if not count and len(self.held[sequence]) > room:  # The start of a prompt recurs most.
                self.cut(sequence, room)
            if count < MOST_KEPT and 0 < len(self.held[sequence]) <= room:
                count, room = count + 1, room - len(self.held[sequence])
            else:
                self.drop(sequence)

    def evict(self) -> bool:
        """Free one of the kept sequences. False if there is none."""
        if spare := self._spare():
            self.drop(spare[0])
        return bool(spare)

    def drop(self, sequence: int) -> None:
        self.cut(sequence, 0)
        self._kept.pop(sequence, None)
        del self.held[sequence]

    def _spare(self) -> list[int]:
        """Those kept, in the order in which they are given up."""
        return sorted(self._kept, key=lambda each: self._kept[each]())

    def _new(self) -> int:
        sequence = next(n for n in range(len(self.held) + 1) if n not in self.held)
        self.held[sequence] = []
        return sequence

    def _share(self, source: int, target: int, length: int) -> int:
        try:
            length = self._backend.share(source, target, length)
        except MemoryError:  # A backend may share by copying.
            length = self._backend.truncate(target, 0)
        self.held[target] = self.held[source][:length]
        return length
