"""Checks a caller's bitmask once, so that each fill is a copy and a few bit sets."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from guided.errors import GuidedError
from guided.fsm.scan.token_sets import Mask, Patch


class BitmaskView:
    """One row at a time of an int32 `[rows, words]` NumPy array or CPU tensor."""

    __slots__ = (
        "_array",
        "_is_flat",
        "_needed",
        "_surplus",
        "address",
        "data",
        "row",
        "source",
        "words",
    )

    row: int | None
    words: np.ndarray[Any, Any]
    data: memoryview | None  # the row's bytes, if they lie as those of a mask do

    def __init__(self, source: Any, size: int) -> None:
        self.source = source
        array = _as_array(source)
        # A tensor's memory can move, for one when it is shared between processes.
        self.address = None if array is source else source.data_ptr()
        self._needed = needed = (size + 31) // 32
        if array.dtype != np.int32 or array.ndim != 2 or array.shape[1] < needed:
            raise GuidedError(
                f"bitmask must be int32 with shape [rows, {needed}] for {size:,} tokens, not "
                f"{array.dtype} with shape {list(array.shape)}; guided.allocate_bitmask makes one"
            )
        if not array.flags.writeable:
            raise GuidedError("bitmask is read-only")
        self._array = array.view(np.uint32)
        self._surplus = array.shape[1] > needed
        self._is_flat = array.strides[1] == array.itemsize and sys.byteorder == "little"
        self.row = None

    def move_to(self, row: int) -> None:
        if not 0 <= row < len(self._array):
            raise GuidedError(f"row {row} is outside a bitmask of {len(self._array)} rows")
        self.row = None
        words = self._array[row, : self._needed] if self._surplus else self._array[row]
        # Bytes take a copy and a bit set several times sooner than NumPy indexing does.
        self.words, self.data = words, words.data.cast("B") if self._is_flat else None
        self.row = row

    def fill(self, mask: Mask, patch: Patch | None = None) -> None:
        shared, extras = mask
        data = self.data
        if self._surplus:
            self._array[self.row, self._needed :] = 0
        if data is None:
            words = self.words
            words[:] = np.frombuffer(shared, dtype=np.uint32)
            for token in extras:
                words[token >> 5] |= 1 << (token & 31)
            return
        if patch is not None:
            data[:], places, changed, extras = patch
            self.words[places] = changed
        else:
            data[:] = shared
        for token in extras:
            data[token >> 3] |= 1 << (token & 7)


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
