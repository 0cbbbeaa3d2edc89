"""The CUDA kernel, compiled on first use by NVRTC or by the toolkit.

Both builders make an image of mask.cu that the driver loads as it is. Nothing is linked against
torch or Python, so there is no extension module to go missing or out of date.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from guided.kernels.cuda.driver import Gpu
from guided.kernels.cuda.nvrtc import compile_with_nvrtc
from guided.kernels.cuda.toolkit import compile_with_toolkit
from guided.kernels.kernel import Kernel, KernelUnavailable
from guided.kernels.probe import Toolchain

if TYPE_CHECKING:
    import torch

__all__ = ["build_with_nvrtc", "build_with_toolkit", "compile_with_nvrtc", "compile_with_toolkit"]


def build_with_nvrtc(device: torch.device, toolchain: Toolchain) -> Kernel:
    """Compile in memory and load on `device`, or raise `KernelUnavailable`."""
    return _build(device, toolchain, compile_with_nvrtc)


def build_with_toolkit(device: torch.device, toolchain: Toolchain) -> Kernel:
    """Compile with nvcc, or read the cache, and load on `device`; or raise `KernelUnavailable`."""
    return _build(device, toolchain, compile_with_toolkit)


def _build(
    device: torch.device, toolchain: Toolchain, compile_for: Callable[[str, Toolchain], bytes]
) -> Kernel:
    # Imported here so that the doctor can try the compilers even where torch is broken.
    import torch

    from guided.kernels.cuda.launch import CudaKernel

    if device.type != "cuda":
        raise KernelUnavailable(f"it needs an NVIDIA GPU, and the device is {device}")
    if torch.version.hip is not None:  # ROCm builds of torch call AMD's GPUs "cuda" too.
        raise KernelUnavailable("it needs an NVIDIA GPU, and this torch is built for ROCm")
    driver = toolchain.driver.require()
    gpu = Gpu(driver, torch.cuda.current_device() if device.index is None else device.index)
    return CudaKernel(gpu, compile_for(gpu.architecture, toolchain))
