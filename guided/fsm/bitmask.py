"""Checks a caller's bitmask once, so that each fill is a copy and a few bit sets."""

from __future__ import annotations

from typing import Any

import numpy as np

from guided.errors import GuidedError


class BitmaskView:
    """The memory of an int32 `[rows, words]` NumPy array or CPU tensor."""

    __slots__ = ("address", "array", "data", "rows", "source", "stride", "surplus", "words")

    def __init__(self, source: Any, size: int) -> None:
        self.source = source
        self.array = array = _as_array(source)
        # A tensor's memory can move, for one when it is shared between processes.
        self.address = None if array is source else source.data_ptr()
        needed = (size + 31) // 32
        if array.dtype != np.int32 or array.ndim != 2 or array.shape[1] < needed:
            raise GuidedError(
                f"bitmask must be int32 with shape [rows, {needed}] for {size:,} tokens, not "
                f"{array.dtype} with shape {list(array.shape)}; guided.allocate_bitmask makes one"
            )
        if not array.flags.writeable:
            raise GuidedError("bitmask is read-only")
        self.rows, self.stride = array.shape
        self.surplus = self.stride > needed
        # Flat views take a copy and a bit set several times sooner than NumPy indexing does.
        flat = array.flags.c_contiguous and array.size > 0
        self.data = array.data.cast("B") if flat else None
        self.words = self.data.cast("I") if self.data is not None else None

    def fill(self, row: int, shared: bytes, extras: tuple[int, ...]) -> None:
        data, words = self.data, self.words
        if data is None or words is None or self.surplus:
            target = self.array[row].view(np.uint32)
            target[: len(shared) // 4] = np.frombuffer(shared, dtype=np.uint32)
            target[len(shared) // 4 :] = 0
            for token in extras:
                target[token >> 5] |= 1 << (token & 31)
            return
        start = row * self.stride
        data[4 * start : 4 * start + len(shared)] = shared
        for token in extras:
            words[start + (token >> 5)] |= 1 << (token & 31)


def _as_array(source: Any) -> np.ndarray[Any, Any]:
    if isinstance(source, np.ndarray):
        return source
    if not hasattr(source, "data_ptr"):
        kind = type(source).__name__
        raise GuidedError(f"bitmask must be a NumPy array or a torch tensor, not {kind}")
    if source.device.type != "cpu" or str(source.dtype) != "torch.int32":
        raise GuidedError(
            f"bitmask must be int32 and on the CPU, not {source.dtype} on {source.device}"
        )
    array: np.ndarray[Any, Any] = source.numpy()
    return array
