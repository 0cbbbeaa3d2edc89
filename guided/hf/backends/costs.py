"""The time of a call, as a multiple of that of a call on one token."""

from __future__ import annotations

import torch


def cost_of(tokens: int, device: torch.device, dtype: torch.dtype) -> float:
    if tokens <= 1:
        return 1.0
    if device.type == "cpu":
        # In 32 bits, the step from a vector to a matrix is steep.
        return 1.5 + tokens / 13 if dtype.itemsize > 2 else 1 + tokens / 26
    return 1 + tokens / (32 if device.type == "mps" else 256)
