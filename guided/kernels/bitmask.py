"""The two public operations on bitmasks.

Token `t` is bit `t & 31` of word `t >> 5`, and 1 means allowed.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from guided.kernels import cpu
from guided.kernels.arguments import Array, check_arguments, check_integer


def allocate_bitmask(rows: int, size: int) -> NDArray[np.int32]:
    """Return a bitmask for `rows` sequences over `size` tokens, with every token allowed."""
    rows = check_integer("rows", rows, minimum=0)
    size = check_integer("size", size, minimum=1)
    return np.full((rows, (size + 31) // 32), -1, dtype=np.int32)


def apply_bitmask(logits: Array, bitmask: Array, rows: Iterable[int] | None = None) -> None:
    """Set the logits of banned tokens to -inf, in place, and leave the others bit for bit.

    Args:
        logits: `[tokens]` or `[rows, tokens]`, in float16, bfloat16, float32 or float64, as a
            torch tensor on any device or a NumPy array. Tokens beyond the bitmask are banned.
        bitmask: `[words]` or `[rows, words]`, in int32, as a NumPy array or a torch tensor.
        rows: The rows to mask, by default all. Row `r` of the bitmask masks row `r` of the logits.

    Raises:
        GuidedError: An argument is wrong. Nothing has been written.
    """
    logits, bitmask, rows = check_arguments(logits, bitmask, rows)
    # The CPU kernel writes behind autograd's back, so it cannot serve logits that are tracked.
    if isinstance(logits, np.ndarray) or (logits.is_cpu and not logits.requires_grad):
        cpu.apply(logits, bitmask, rows)
    else:
        from guided.kernels import torch_ops  # Imports torch.

        torch_ops.apply(logits, bitmask, rows)
