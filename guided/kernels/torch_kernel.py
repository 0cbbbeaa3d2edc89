"""The kernel that needs nothing built, and takes any tensor on any device."""

from __future__ import annotations

import math

import torch

from guided.kernels import cpu
from guided.kernels.arguments import Array
from guided.kernels.upload import upload


def apply(logits: torch.Tensor, bitmask: Array, rows: list[int] | None) -> None:
    """Mask `logits` in place. The arguments come from `check_arguments`."""
    # The CPU path writes behind autograd's back, so it cannot serve logits that are tracked.
    if logits.is_cpu and not logits.requires_grad:
        cpu.apply(logits, bitmask, rows)
    else:
        apply_tensor_ops(logits, bitmask, rows)


def apply_tensor_ops(logits: torch.Tensor, bitmask: Array, rows: list[int] | None) -> None:
    """The path for any device: plain tensor operations."""
    masks = upload(logits, bitmask, rows)
    if masks.rows is None:
        _mask_every_row(logits, masks.words)
    else:
        index = masks.rows.long()
        selected = logits[index]
        _mask_every_row(selected, masks.words[index] if masks.by_row else masks.words)
        logits[index] = selected


def _mask_every_row(logits: torch.Tensor, words: torch.Tensor) -> None:
    shifts = torch.arange(32, dtype=torch.int32, device=words.device)
    banned = ((words.unsqueeze(2) >> shifts) & 1).flatten(1) == 0
    # Negative padding crops, which serves logits narrower than the mask.
    banned = torch.nn.functional.pad(banned, (0, logits.shape[1] - banned.shape[1]), value=True)
    logits.masked_fill_(banned, -math.inf)
