"""The kernels that are compared, each of which must first give the right answer."""

from __future__ import annotations

import functools
import importlib
import math
import time
from collections.abc import Callable
from importlib import util

import torch

import guided
from guided.kernels.candidates import AUTO, CHOICES
from guided.kernels.kernel import describe_error

Apply = Callable[[torch.Tensor, torch.Tensor], object]

GUIDED = "guided"


def find_kernels(device: torch.device, compiled: bool) -> dict[str, Apply]:
    kernels: dict[str, Apply] = {}
    if device.type == "cuda":  # First, so that each one's first call is the one that builds it.
        for name in CHOICES[AUTO]:
            kernels[f"guided {name}"] = functools.partial(guided.apply_bitmask, kernel=name)
    kernels[GUIDED] = guided.apply_bitmask
    if apply := _load_peer("xgrammar"):
        if device.type == "cpu":
            kernels["xgrammar"] = functools.partial(apply, backend="cpu")
        else:
            for name in ("cuda", "triton"):
                kernels[f"xgrammar {name}"] = functools.partial(apply, backend=name)
    if compiled and (apply := _load_peer("llguidance.torch")):
        kernels["llguidance"] = apply
    return kernels


def _load_peer(module: str) -> Callable[..., object] | None:
    package = module.partition(".")[0]
    if util.find_spec(package) is None:
        print(f"{package}: not measured, since it is not installed")
        return None
    apply: Callable[..., object] = importlib.import_module(module).apply_token_bitmask_inplace
    return apply


def pack(allowed: torch.Tensor) -> torch.Tensor:
    bits = allowed.view(len(allowed), -1, 32).int()
    return (bits << torch.arange(32, device=bits.device).int()).sum(dim=2, dtype=torch.int32)


def drop_broken(
    kernels: dict[str, Apply], logits: torch.Tensor, allowed: torch.Tensor
) -> dict[str, float]:
    """Leave out the kernels that fail from here on, and return the seconds that the others took."""
    expected, mask, seconds = logits.masked_fill(~allowed, -math.inf), pack(allowed), {}
    for name, apply in list(kernels.items()):
        masked, start = logits.clone(), time.perf_counter()
        try:
            apply(masked, mask)
            elapsed = time.perf_counter() - start
            problem = None if torch.equal(masked, expected) else "it gives wrong results"
        except Exception as error:
            problem = f"it raises {describe_error(error)}"
        if problem:
            print(f"{name}: not measured, since {problem}")
            del kernels[name]
        else:
            seconds[name] = elapsed
    return seconds
