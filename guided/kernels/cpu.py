"""The kernel for logits in main memory: NumPy arithmetic on their bit patterns.

Selecting (`masked_fill_`, `np.where`) branches on every token and is several times slower, and
adding a bias would let a banned NaN through.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from guided.kernels.arguments import Array, dtype_name

_MINUS_INFINITY: dict[str, np.unsignedinteger[Any]] = {
    "float16": np.uint16(0xFC00),
    "bfloat16": np.uint16(0xFF80),
    "float32": np.uint32(0xFF80_0000),
    "float64": np.uint64(0xFFF0_0000_0000_0000),
}


def apply(logits: Array, bitmask: Array, rows: list[int] | None) -> None:
    """Mask `logits` in place. The arguments come from `check_arguments`."""
    minus_infinity = _MINUS_INFINITY[dtype_name(logits)]
    patterns = _as_numpy(logits).view(minus_infinity.dtype)
    words = np.asarray(bitmask if isinstance(bitmask, np.ndarray) else bitmask.cpu().numpy())
    # One row at a time, so that all three passes find it in the processor's cache.
    for row in range(len(patterns)) if rows is None else rows:
        values = patterns[row]
        allowed = _unpack(words[row], len(values))
        values ^= minus_infinity
        values *= allowed
        values ^= minus_infinity


def _as_numpy(logits: Array) -> NDArray[Any]:
    if isinstance(logits, np.ndarray):
        return np.asarray(logits)

    import torch

    # NumPy has no bfloat16, but any type of the same width carries its bits.
    return (logits.view(torch.int16) if logits.dtype == torch.bfloat16 else logits).numpy()


def _unpack(words: NDArray[np.int32], size: int) -> NDArray[np.uint8]:
    """Return 1 for each allowed token among the first `size`, and 0 for the others."""
    packed = np.ascontiguousarray(words, dtype="<i4").view(np.uint8)
    return np.unpackbits(packed, count=size, bitorder="little")  # Pads with zeros.
