"""An attention layer's cache, in which each row has its own length.

mlx-lm's batches align their rows at the end, so one row cannot go back without a copy of all, and
its rotating cache cannot go back once it is full. Here a row begins at column 0, in order, and a
mask hides what lies past its end. So to drop a wrong draft is only to lower a length.
"""

from __future__ import annotations

from typing import Any

import mlx.core as mx

# Buffers grow by this many columns, and keep this many from before a sliding window.
STEP = 256


class Layout:
    """Where the tokens lie, for all the layers of a batch that have the same window."""

    def __init__(self, window: int | None, rows: int, longest: int, room: int) -> None:
        """It has space for rows of up to `longest` tokens, and then for `room` more."""
        self.window = window
        self.starts = [0] * rows  # the position of each row's column 0
        self.capacity = ((longest - self.start_for(longest) + room) // STEP + 1) * STEP

    def start_for(self, length: int) -> int:
        return 0 if self.window is None else max(0, length - self.window - STEP)

    def reaches(self, row: int, length: int) -> bool:
        """Whether it still has all that the token after the first `length` attends to."""
        return self.window is None or self.starts[row] <= max(0, length - self.window + 1)

    def ends(self, lengths: list[int]) -> list[int]:
        return [length - start for length, start in zip(lengths, self.starts, strict=True)]

    def plan(self, lengths: list[int], width: int) -> None:
        """Prepare to add `width` tokens to each row."""
        ends = self.ends(lengths)
        first = 0 if self.window is None else max(0, min(ends) - self.window + 1)
        self.seen = slice(first, max(ends) + width)
        self.written = slice(ends[0], ends[0] + width)
        self.columns = mx.array(ends).reshape(-1, 1, 1, 1) + mx.arange(width)[:, None]
        # Some models take only a number, and so run one row at a time.
        self.offset = lengths[0] if len(lengths) == 1 else mx.array(lengths)
        self.next_offset = self.offset + width

    def mask(self, width: int, return_array: bool, window: int | None) -> Any:
        window = min(filter(None, (window, self.window)), default=None)
        if len(self.starts) == 1 and (window is None or self.seen.stop - self.seen.start <= window):
            if width == 1:
                return None
            if not return_array:
                return "causal"
        distance = self.columns - mx.arange(self.seen.start, self.seen.stop)
        mask = distance >= 0 if window is None else (distance >= 0) & (distance < window)
        return mask[0, 0] if len(self.starts) == 1 else mask


class Keys:
    """To a model, it is a `KVCache`, or with a window a `RotatingKVCache`."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.keys: Any = None
        self.values: Any = None
        self.offset: Any = 0

    @property
    def state(self) -> tuple[Any, Any]:
        return self.keys, self.values

    def make_mask(
        self, width: int, return_array: bool = False, window_size: int | None = None
    ) -> Any:
        return self.layout.mask(width, return_array, window_size)

    def update_and_fetch(self, keys: Any, values: Any) -> tuple[Any, Any]:
        self.keys, self.values = self._write(self.keys, keys), self._write(self.values, values)
        self.offset = self.layout.next_offset
        return self.keys_and_values()

    def keys_and_values(self) -> tuple[Any, Any]:
        seen = self.layout.seen
        return self.keys[:, :, seen], self.values[:, :, seen]

    def _write(self, buffer: Any, new: Any) -> Any:
        layout, (rows, heads, _, size) = self.layout, new.shape
        if buffer is None:
            buffer = mx.zeros((rows, heads, layout.capacity, size), new.dtype)
        if rows > 1:
            return mx.put_along_axis(buffer, layout.columns, new, axis=2)
        buffer[:, :, layout.written] = new
        return buffer

    def put(self, row: int, source: Keys, source_row: int, length: int) -> None:
        """Copy a row's first tokens. The rest is cleared, since no mask hides a NaN."""
        if source.keys is None:
            return
        start, before = self.layout.starts[row], source.layout.starts[source_row]
        padding = [(0, 0), (0, 0), (0, self.layout.capacity - (length - start)), (0, 0)]
        keys, values = (
            mx.pad(each[source_row : source_row + 1, :, start - before : length - before], padding)
            for each in source.state
        )
        rows = len(self.layout.starts)
        self.keys = with_row(self.keys, rows, row, keys)
        self.values = with_row(self.values, rows, row, values)


def with_row(buffer: Any, rows: int, row: int, content: Any) -> Any:
    if rows == 1:
        return mx.contiguous(content)  # A slice would keep the whole of its source alive.
    if buffer is None:
        buffer = mx.zeros((rows, *content.shape[1:]), content.dtype)
    buffer[row : row + 1] = content
    return buffer
