"""A small launch with a known answer. That a kernel imports or builds proves nothing."""

from __future__ import annotations

import math

import numpy as np
import torch

from guided.kernels.kernel import Kernel, KernelUnavailable

_SHARES = np.array([[0.5], [0.05], [0.95]])  # Of each row's tokens, those that are allowed.
_ROWS = len(_SHARES)
_WORDS = 132  # Enough for blocks inside a row, which a kernel may treat unlike those at its ends.
_VALUES = [1.5, math.nan, math.inf, -0.0, -2.0]
# (first column, width, rows): aligned and within the mask; unaligned, beyond it, and a subset.
_CASES = ((0, 4192, None), (1, 4237, [0, 2]))
_ROW_STRIDE = 4240


def check_kernel(kernel: Kernel, device: torch.device) -> None:
    """Raise unless `kernel` gives the right bits on `device`, in every dtype that it must take."""
    # A generator of its own, since the caller may have seeded the global ones.
    random = np.random.default_rng(0)
    allowed = np.zeros((_ROWS, _ROW_STRIDE), dtype=np.bool_)
    allowed[:, 32:64] = True
    values = torch.from_numpy(random.choice(_VALUES, size=allowed.shape))

    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        if not _device_has(dtype, device):
            continue
        for start, width, rows in _CASES:
            allowed[:, 64 : 32 * _WORDS] = random.random((_ROWS, 32 * _WORDS - 64)) < _SHARES
            packed = np.packbits(allowed[:, : 32 * _WORDS], axis=1, bitorder="little")
            bitmask = packed.view("<i4").astype(np.int32)
            expected = values.to(dtype)
            block = expected.to(device, copy=True)
            kernel(block[:, start : start + width], bitmask, rows)
            for row in rows or range(_ROWS):
                banned = torch.from_numpy(~allowed[row, :width])
                expected[row, start : start + width].masked_fill_(banned, -math.inf)
            if not torch.equal(block.cpu().view(torch.uint8), expected.view(torch.uint8)):
                raise KernelUnavailable(f"a checked launch gave wrong results in {dtype}")


def _device_has(dtype: torch.dtype, device: torch.device) -> bool:
    try:
        torch.empty(1, dtype=dtype, device=device)
    except TypeError:  # How MPS refuses bfloat16 on older systems.
        return False
    return True
