"""The kernels in order of preference, and how each is built. Loads none until it is asked for."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from guided.errors import GuidedError
from guided.kernels.kernel import Kernel, KernelUnavailable
from guided.kernels.probe import Toolchain, probe_toolchain

if TYPE_CHECKING:
    import torch

AUTO = "auto"
NVRTC, TOOLKIT, TRITON, TORCH = "cuda-nvrtc", "cuda-toolkit", "triton", "torch"

# What each name that a user may give stands for.
CHOICES = {
    AUTO: (NVRTC, TOOLKIT, TRITON, TORCH),
    "cuda": (NVRTC, TOOLKIT),
    "gpu": (NVRTC, TOOLKIT, TRITON),
    NVRTC: (NVRTC,),
    TOOLKIT: (TOOLKIT,),
    TRITON: (TRITON,),
    TORCH: (TORCH,),
}


@dataclass(frozen=True)
class Candidate:
    name: str
    build: Callable[[], Kernel]
    # False where the device rules the kernel out, so that only forcing it is worth a try.
    suits_device: bool = True


def read_choice(argument: str | None) -> str:
    """Return the key of `CHOICES` that the argument, or else GUIDED_KERNEL, asks for."""
    if argument is None:
        source, choice = "GUIDED_KERNEL", os.environ.get("GUIDED_KERNEL") or AUTO
    else:
        source, choice = "kernel", argument
    if not isinstance(choice, str) or choice not in CHOICES:
        raise GuidedError(f"{source} must be one of {', '.join(CHOICES)}, not {choice!r}")
    return choice


def candidates_for(device: torch.device) -> list[Candidate]:
    import torch

    is_gpu = device.type == "cuda"  # ROCm builds of torch call their GPUs this too.
    is_nvidia = is_gpu and torch.version.hip is None

    def build_cuda(builder: str) -> Kernel:
        if not is_nvidia:
            raise KernelUnavailable(f"{device} is not an NVIDIA GPU")
        from guided.kernels import cuda

        build = cuda.build_with_nvrtc if builder == NVRTC else cuda.build_with_toolkit
        return build(device, _toolchain())

    def build_triton() -> Kernel:
        from guided.kernels import triton_kernel

        return triton_kernel.build(device)

    return [
        Candidate(NVRTC, functools.partial(build_cuda, NVRTC), is_nvidia),
        Candidate(TOOLKIT, functools.partial(build_cuda, TOOLKIT), is_nvidia),
        Candidate(TRITON, build_triton, is_gpu),
        Candidate(TORCH, _build_torch),
    ]


def _build_torch() -> Kernel:
    from guided.kernels import torch_kernel

    return torch_kernel.apply


@functools.cache
def _toolchain() -> Toolchain:
    return probe_toolchain()
