"""Keeps track of the tokens in a backend's sequences, so that a prefix is computed once."""

from __future__ import annotations

from bisect import bisect_left

from guided.decoding.backend import Backend

DEFAULT_CACHE_TOKENS = 16_384
MOST_KEPT = 12
# To compute fewer tokens again costs less than to wait for them, or to keep a copy.
WORTH_SHARING = 16


def common_length(one: list[int], other: list[int], most: int) -> int:
    """By halving, since Python compares slices far faster than it loops."""
    lengths = range(1, min(len(one), len(other), most) + 1)
    return bisect_left(lengths, True, key=lambda length: one[:length] != other[:length])


class Prefixes:
    """A sequence is free, in use, or kept for later. Those kept have at most `most_tokens`."""

    def __init__(self, backend: Backend, most_tokens: int) -> None:
        self.held: dict[int, list[int]] = {}
        self.most_tokens = most_tokens
        self._backend = backend
        self._kept: list[int] = []  # the least recently used first

    @property
    def has_room(self) -> bool:
        return len(self.held) - len(self._kept) < self._backend.max_sequences

    def longest(self, tokens: list[int], most: int) -> int:
        """How many of the first tokens some sequence has."""
        return max((common_length(each, tokens, most) for each in self.held.values()), default=0)

    def open(self, tokens: list[int], most: int) -> int:
        """A sequence that has as many of the first `most` tokens as could be shared."""
        lengths = {each: common_length(held, tokens, most) for each, held in self.held.items()}
        sources = sorted(
            filter(lengths.get, lengths), key=lambda n: (-lengths[n], len(self.held[n]))
        )
        if len(self.held) == self._backend.max_sequences:
            if self._kept == sources[:1]:  # There is no other to share it with.
                self.cut(sources[0], lengths[sources[0]])
                return self._kept.pop()
            self._drop(next(each for each in self._kept if each not in sources[:1]))
            sources = [each for each in sources if each in self.held]
        sequence = self._new()
        for source in sources:
            if self._share(source, sequence, lengths[source]):
                self._touch(source)
                break
        return sequence

    def cut(self, sequence: int, length: int) -> None:
        del self.held[sequence][self._backend.truncate(sequence, length) :]

    def keep(self, sequence: int, length: int) -> None:
        """Its task is done, and a later one may begin with up to `length` of its tokens."""
        held = self.held[sequence]
        if len(held) > (length := min(length, self.most_tokens)):
            self.cut(sequence, length)
        if twin := [each for each in self._kept if self.held[each] == held]:
            self._drop(twin[0])
        self._kept.append(sequence)
        if not held:
            self._drop(sequence)
        while len(self._kept) > MOST_KEPT or self._kept_tokens > self.most_tokens:
            self.evict()

    def keep_copy(self, source: int) -> None:
        """For a backend that can share a sequence only whole, as with a recurrent state."""
        if len(self.held) < self._backend.max_sequences:
            sequence = self._new()
            self.keep(sequence, self._share(source, sequence, len(self.held[source])))

    def evict(self) -> bool:
        """Free the least recently used of the kept sequences. False if there is none."""
        if has_any := bool(self._kept):
            self._drop(self._kept[0])
        return has_any

    @property
    def _kept_tokens(self) -> int:
        return sum(len(self.held[each]) for each in self._kept)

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

    def _touch(self, sequence: int) -> None:
        self._kept.sort(key=lambda each: each == sequence)

    def _drop(self, sequence: int) -> None:
        self.cut(sequence, 0)
        self._kept.remove(sequence)
        del self.held[sequence]
