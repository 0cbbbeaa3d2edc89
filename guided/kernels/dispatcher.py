"""Sends checked arguments to their device's chain of kernels, which is made on first use."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import numpy as np

from guided.errors import GuidedError
from guided.kernels import cpu
from guided.kernels.arguments import Array
from guided.kernels.candidates import CHOICES, TORCH, candidates_for, read_choice
from guided.kernels.chain import Chain
from guided.kernels.kernel import describe_error, patience
from guided.packages import require

if TYPE_CHECKING:
    import torch

chains: dict[torch.device, Chain] = {}

if hasattr(os, "register_at_fork"):
    # A child inherits neither a usable GPU context nor the thread that may hold a chain's lock.
    os.register_at_fork(after_in_child=chains.clear)


def dispatch(logits: Array, bitmask: Array, rows: list[int] | None, kernel: str | None) -> None:
    choice = read_choice(kernel)
    if isinstance(logits, np.ndarray):
        if TORCH not in CHOICES[choice]:
            raise GuidedError(f"the {choice} kernel was forced, but it does not take NumPy logits")
        cpu.apply(logits, bitmask, rows)
    elif logits.numel() and rows != []:
        chain_for(logits.device).apply(logits, bitmask, rows, choice)


def warm_up(device: str | torch.device | None = None, *, kernel: str | None = None) -> str:
    """Build and check a device's kernel now, so that no request has to, and return its name.

    Args:
        device: By default the current GPU, or the CPU if there is none.
        kernel: As for `apply_bitmask`.

    Raises:
        GuidedError: The device cannot be used, or the kernel was forced and does not work.
    """
    require("a kernel", "torch", "torch")
    choice = read_choice(kernel)
    return chain_for(resolve_device(device)).choose(choice)


def resolve_device(device: str | torch.device | None) -> torch.device:
    """Return the device as its tensors name it: "cuda:0" for "cuda"."""
    try:
        import torch

        if device is None:
            has_mps = torch.backends.mps.is_available()
            device = "cuda" if torch.cuda.is_available() else "mps" if has_mps else "cpu"
        return torch.empty(1, device=device).device
    except Exception as error:  # Each back end has its own way to say that it is missing.
        what = "torch" if device is None else f"the device {device!r}"
        raise GuidedError(f"cannot use {what}: {describe_error(error)}") from error


def chain_for(device: torch.device) -> Chain:
    if (chain := chains.get(device)) is None:
        # A new chain has built nothing, so it is no loss if another thread's gets in first.
        chain = chains.setdefault(device, Chain(device, candidates_for(device), patience()))
    return chain
