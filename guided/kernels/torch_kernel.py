"""The kernel that needs nothing built, and takes any tensor on any device."""

from __future__ import annotations

import math
from typing import Any, cast

import torch

from guided.kernels import cpu
from guided.kernels.arguments import Array, has_own_memory
from guided.kernels.upload import upload


def apply(logits: torch.Tensor, bitmask: Array, rows: list[int] | None) -> None:
    """Mask `logits` in place. The arguments come from `check_arguments`."""
    # The CPU path writes behind autograd's back, so it cannot serve logits that are tracked.
    if logits.is_cpu and not logits.requires_grad and has_own_memory(logits):
        cpu.apply(logits, bitmask, rows)
    else:
        apply_tensor_ops(logits, bitmask, rows)


def apply_tensor_ops(logits: torch.Tensor, bitmask: Array, rows: list[int] | None) -> None:
    """The path for any device: plain tensor operations."""
    height, width = logits.shape
    if rows == [] or not logits.numel():
        return
    words, numbers = upload(logits, bitmask, rows)
    if numbers is None:
        banned = _unpack(words, width)
    else:
        banned = torch.zeros((height, width), dtype=torch.bool, device=words.device)
        banned[numbers] = _unpack(words, width)
    if (mesh := getattr(logits, "device_mesh", None)) is not None:
        # A `DTensor`. Every rank has the whole mask, and takes from it the part for its shard.
        banned = cast(Any, type(logits)).from_local(banned, mesh, run_check=False)
    logits.masked_fill_(banned, -math.inf)


def _unpack(words: torch.Tensor, width: int) -> torch.Tensor:
    shifts = torch.arange(32, dtype=torch.int32, device=words.device)
    banned = ((words.unsqueeze(2) >> shifts) & 1).flatten(1) == 0
    # Negative padding crops, which serves logits narrower than the mask.
    return torch.nn.functional.pad(banned, (0, width - banned.shape[1]), value=True)
