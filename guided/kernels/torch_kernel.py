"""The kernel that needs nothing built, and takes any tensor on any device."""

from __future__ import annotations

import torch

from guided.kernels import cpu, torch_ops
from guided.kernels.arguments import Array


def apply(logits: torch.Tensor, bitmask: Array, rows: list[int] | None) -> None:
    """Mask `logits` in place. The arguments come from `check_arguments`."""
    # The CPU path writes behind autograd's back, so it cannot serve logits that are tracked.
    if logits.is_cpu and not logits.requires_grad:
        cpu.apply(logits, bitmask, rows)
    else:
        torch_ops.apply(logits, bitmask, rows)
