"""Checks arguments, and sends them to their device's chain of kernels, made on first use."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from guided.errors import GuidedError
from guided.kernels import cpu
from guided.kernels.arguments import check_arguments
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


def dispatch(logits: Any, bitmask: Any, rows: Iterable[int] | None, kernel: str | None) -> None:
    choice = read_choice(kernel)
    # A subclass is not asked for its address: one that stands for a traced tensor would warn.
    plain_tensor = getattr(sys.modules.get("torch"), "Tensor", None)
    may_repeat = rows is None and type(logits) is type(bitmask) is plain_tensor
    if may_repeat:
        chain = chains.get(logits.device)
        if chain and chain.repeats and chain.repeats.launch(logits, bitmask, choice):
            return
    matrix, masks, numbers = check_arguments(logits, bitmask, rows)
    if isinstance(matrix, np.ndarray):
        if TORCH not in CHOICES[choice]:
            raise GuidedError(f"the {choice} kernel was forced, but it does not take NumPy logits")
        cpu.apply(matrix, masks, numbers)
    elif matrix.numel() and numbers != []:
        chain = chain_for(matrix.device)
        if (relaunch := chain.apply(matrix, masks, numbers, choice)) and may_repeat:
            chain.repeats.remember(logits, bitmask, choice, relaunch)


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
