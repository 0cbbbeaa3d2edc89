"""Picks the device and the dtype for a model."""

from __future__ import annotations

from typing import Any

import torch

from guided.errors import GuidedError, brief, first_line

_DTYPES = ("float32", "bfloat16", "float16")


def find_device(name: Any) -> Any:
    """Give the named torch device, once it is seen to work. With no name, a GPU if there is one."""
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "cpu"
        if name == "cpu" and torch.accelerator.is_available():
            name = torch.accelerator.current_accelerator()
    elif name == "gpu":  # as the other engines call it
        name = torch.accelerator.current_accelerator(check_available=True) or "cuda"
    try:
        torch.zeros(1, device=name).item()
    except Exception as error:  # Each back end has its own way to say that it is missing.
        raise GuidedError(f"cannot use the device {name!r}: {first_line(error)}") from error
    return torch.device(name)


def find_dtype(given: object) -> Any:
    """From a torch dtype or its name. None leaves it to `pick_dtype`."""
    if given is None:
        return None
    if (name := str(given).removeprefix("torch.")) not in _DTYPES:
        raise GuidedError(f"dtype must be one of {', '.join(_DTYPES)}, not {brief(given)}")
    return getattr(torch, name)


def pick_dtype(stored: Any, device: Any) -> Any:
    """For a checkpoint whose config names the dtype `stored`, or none."""
    if device.type == "cpu":
        is_short = stored in (torch.bfloat16, torch.float16)
        return torch.bfloat16 if is_short and has_bfloat16(device) else torch.float32
    if stored == torch.bfloat16 and not has_bfloat16(device):
        return torch.float16
    return stored or "auto"


def has_bfloat16(device: Any) -> bool:
    """In hardware. Emulated, it is several times slower than float32."""
    if device.type == "cpu":
        # Older releases of torch cannot say.
        features: Any = getattr(torch.cpu, "get_capabilities", dict)()
        has_it = any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
        return has_it and torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
    if device.type == "cuda":
        with torch.cuda.device(device):
            return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type != "mps" or bool(torch.backends.mps.is_macos_or_newer(14, 0))
