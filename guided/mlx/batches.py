"""A model's caches for some sequences that run together, with a row for each."""

from __future__ import annotations

import copy
from typing import Any, NamedTuple

from mlx_lm.models import cache as caches

from guided.mlx.keys import Keys, Layout, with_row


class Guess(NamedTuple):
    """At the next token of some rows."""

    rows: list[int]
    tokens: Any
    logits: Any  # after those tokens, if that pass has been started
    streak: int  # of right guesses before it


class Batch:
    """A row that no sequence has is of length 0, and computes padding."""

    def __init__(self, empty: list[Any], rows: int, longest: int, room: int, adopts: bool) -> None:
        """It has space for rows of up to `longest` tokens, and then for `room` more.

        If it `adopts` them, the attention caches among mlx-lm's `empty` ones become `Keys`.
        """
        self.lengths = [0] * rows
        self.guess: Guess | None = None  # Any change to the rows ends it.
        self._size, self._adopts = (rows, longest, room), adopts
        self._layouts: dict[int | None, Layout] = {}
        self._attention: list[Keys] = []
        self._others: list[Any] = []  # mlx-lm's own, such as recurrent states
        self.caches = [self._adopt(each) for each in empty]

    def _adopt(self, cache: Any) -> Any:
        kind = type(cache)
        if kind is caches.CacheList:
            return caches.CacheList(*map(self._adopt, cache.caches))
        is_plain = kind is caches.KVCache or (kind is caches.RotatingKVCache and not cache.keep)
        if is_plain and self._adopts:
            window = getattr(cache, "max_size", None)
            if window not in self._layouts:
                self._layouts[window] = Layout(window, *self._size)
            self._attention.append(cache := Keys(self._layouts[window]))
        elif cache is not None:
            self._others.append(cache)
        return cache

    @property
    def state(self) -> list[Any]:
        return [each.state for each in (*self._attention, *self._others)]

    @property
    def shapes(self) -> tuple[object, ...]:
        """Of a row's recurrent states, some of which grow over the first tokens."""
        states = (state for each in self._others for state in each.cache)
        return tuple(None if state is None else state.shape[1:] for state in states)

    @property
    def can_have_rows(self) -> bool:
        return all(type(each) is caches.ArraysCache for each in self._others)

    @property
    def can_go_back(self) -> bool:
        return all(type(each) in (caches.KVCache, caches.ChunkedKVCache) for each in self._others)

    def reaches(self, row: int, length: int) -> bool:
        """Whether the row could go on from its first `length` tokens."""
        chunked = (each for each in self._others if type(each) is caches.ChunkedKVCache)
        return length == self.lengths[row] or (
            self.can_go_back
            and all(each.reaches(row, length) for each in self._layouts.values())
            and all(each.start_position <= length - length % each.chunk_size for each in chunked)
        )

    def cut(self, row: int, length: int) -> None:
        """To a length that it reaches."""
        if dropped := self.lengths[row] - length:
            self.lengths[row], self.guess = length, None
            for each in self._others:
                each.trim(dropped)

    def free(self, row: int) -> None:
        self.lengths[row], self.guess = 0, None
        for layout in self._layouts.values():
            layout.starts[row] = 0

    def suits(self, longest: int, room: int) -> bool:
        """Whether it has the space for such rows, and not far more."""
        for window, layout in self._layouts.items():
            needed = max(*layout.ends(self.lengths), longest - layout.start_for(longest)) + room
            if not needed < layout.capacity <= 2 * Layout(window, 1, longest, room).capacity:
                return False
        return True

    def put(self, row: int, source: Batch, source_row: int, length: int) -> None:
        """Copy the first tokens of another batch's row, up to a length that it reaches."""
        self.lengths[row], self.guess = source.lengths[source_row], None
        for window, layout in self._layouts.items():
            before = source._layouts[window].starts[source_row]
            layout.starts[row] = max(before, layout.start_for(length))
        for own, other in zip(self._attention, source._attention, strict=True):
            own.put(row, other, source_row, length)
        for own, other in zip(self._others, source._others, strict=True):
            if type(own) is not caches.ArraysCache:
                vars(own).update(copy.deepcopy(vars(other)))
                continue
            for number, state in enumerate(other.cache):
                if state is not None:
                    content = state[source_row : source_row + 1]
                    own[number] = with_row(own[number], len(self.lengths), row, content)
        self.cut(row, length)

    def plan(self, width: int) -> None:
        """Prepare the caches for a pass of the model."""
        self.guess = None
        for layout in self._layouts.values():
            layout.plan(self.lengths, width)
        for each in self._attention:
            each.offset = each.layout.offset
