"""The time of a call, as a multiple of that of a call on one token."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from guided.pretrained.prepacking import PrepackedLinear


def costs_of(
    model: Any, device: torch.device, autocast: torch.dtype | None
) -> Callable[[int], float]:
    """A CPU's are measured, with SmolLM2-360M on AVX-512. An accelerator's are estimates."""
    base = 1.0
    if device.type != "cpu":
        tokens_to_double = 32 if device.type == "mps" else 256
    elif isinstance(model.get_output_embeddings(), PrepackedLinear):
        tokens_to_double = 16
    elif (autocast or model.dtype).itemsize == 2:
        tokens_to_double = 30
    else:  # The step from a vector to a matrix is steep.
        base, tokens_to_double = 1.5, 13
    return lambda tokens: 1.0 if tokens <= 1 else base + (tokens - 1) / tokens_to_double
