"""The two public operations on bitmasks.

Token `t` is bit `t & 31` of word `t >> 5`, and 1 means allowed.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from guided.kernels.arguments import Array, check_integer
from guided.kernels.dispatcher import dispatch


def allocate_bitmask(rows: int, size: int) -> NDArray[np.int32]:
    """Return a bitmask for `rows` sequences over `size` tokens, with every token allowed."""
    rows = check_integer("rows", rows, minimum=0)
    size = check_integer("size", size, minimum=1)
    return np.full((rows, (size + 31) // 32), -1, dtype=np.int32)


def apply_bitmask(
    logits: Array, bitmask: Array, rows: Iterable[int] | None = None, *, kernel: str | None = None
) -> None:
    """Set the logits of banned tokens to -inf, in place, and leave the others bit for bit.

    Args:
        logits: `[tokens]` or `[rows, tokens]`, in float16, bfloat16, float32 or float64, as a
            torch tensor on any device or a NumPy array. Tokens beyond the bitmask are banned.
        bitmask: `[words]` or `[rows, words]`, in int32, as a NumPy array or a torch tensor.
        rows: The rows to mask, by default all. Row `r` of the bitmask masks row `r` of the logits.
        kernel: "cuda", "cuda-nvrtc", "cuda-toolkit", "triton" or "torch" forces that kernel.
            "auto" takes the first that works, and "gpu" does too, but never "torch". By default
            GUIDED_KERNEL decides, or else "auto".

    Raises:
        GuidedError: An argument is wrong, and nothing has been written. Or a forced kernel does
            not work, or the device itself has failed.
    """
    dispatch(logits, bitmask, rows, kernel)
