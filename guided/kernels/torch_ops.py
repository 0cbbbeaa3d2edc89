"""The kernel for any torch device: plain tensor operations, with nothing to compile."""

from __future__ import annotations

import math

import numpy as np
import torch

from guided.kernels.arguments import Array


def apply(logits: torch.Tensor, bitmask: Array, rows: list[int] | None) -> None:
    """Mask `logits` in place. The arguments come from `check_arguments`."""
    if isinstance(bitmask, np.ndarray):
        bitmask = torch.from_numpy(bitmask.copy())  # torch takes no read-only or reversed array.
    words = bitmask.to(logits.device)
    if rows is None:
        _mask_every_row(logits, words)
    else:
        index = torch.tensor(rows, dtype=torch.int64, device=logits.device)
        selected = logits[index]
        _mask_every_row(selected, words[index])
        logits[index] = selected


def _mask_every_row(logits: torch.Tensor, words: torch.Tensor) -> None:
    shifts = torch.arange(32, dtype=torch.int32, device=words.device)
    banned = ((words.unsqueeze(2) >> shifts) & 1).flatten(1) == 0
    # Negative padding crops, which serves logits narrower than the mask.
    banned = torch.nn.functional.pad(banned, (0, logits.shape[1] - banned.shape[1]), value=True)
    logits.masked_fill_(banned, -math.inf)
