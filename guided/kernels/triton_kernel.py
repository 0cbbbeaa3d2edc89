"""The Triton kernel, for NVIDIA's and AMD's GPUs, and for CPU tensors under its interpreter."""

from __future__ import annotations

import contextlib
import os
import shutil
import sysconfig
from typing import Any

import torch

from guided.kernels.arguments import Array
from guided.kernels.kernel import Kernel, KernelUnavailable
from guided.kernels.upload import upload

_DTYPES = (torch.float16, torch.bfloat16, torch.float32)
# With more threads than words, Triton would load a word again for each of its tokens.
_WARPS = 2


def build(device: torch.device) -> Kernel:
    """Compile every variant for `device`, or raise `KernelUnavailable`."""
    program, block = define_program()
    interpreted = type(program).__name__ == "InterpretedFunction"
    if device.type != "cuda" and not (interpreted and device.type == "cpu"):
        raise KernelUnavailable(f"it needs an NVIDIA or AMD GPU, and the device is {device}")
    kernel = _TritonKernel(program, block)
    try:
        # Triton compiles at the first launch, and that is where a broken installation shows.
        bitmask = torch.zeros((1, 1), dtype=torch.int32, device=device)
        for dtype in _DTYPES:
            kernel(torch.zeros((1, 1), dtype=dtype, device=device), bitmask, None)
    except Exception as error:  # What it raises depends on what is missing.
        reason = f"Triton's first launch failed with {type(error).__name__}: {error}"
        raise KernelUnavailable(reason, _launch_fix(error)) from error
    return kernel


def define_program() -> tuple[Any, int]:
    """Return the program as Triton wraps it, and the number of tokens that one instance masks."""
    try:
        import triton

        from guided.kernels.triton_kernel_source import TOKENS_PER_PROGRAM, mask_tokens

        # By default Triton compiles anew, in the middle of a request, whenever a size or an address
        # stops being a multiple of 16. Stores that are masked token by token gain nothing from it.
        varying = [name for name in mask_tokens.__annotations__ if name not in ("block", "return")]
        return triton.jit(mask_tokens, do_not_specialize=varying), TOKENS_PER_PROGRAM
    except Exception as error:  # A broken installation may raise anything.
        if isinstance(error, ModuleNotFoundError) and error.name == "triton":
            raise KernelUnavailable("Triton is not installed", "pip install triton") from error
        reason = f"Triton fails to import with {type(error).__name__}: {error}"
        raise KernelUnavailable(reason, "pip install --force-reinstall triton") from error


class _TritonKernel:
    def __init__(self, program: Any, block: int) -> None:
        self._program = program
        self._block = block

    def __call__(self, logits: torch.Tensor, bitmask: Array, rows: list[int] | None) -> None:
        masks = upload(logits, bitmask, rows)
        tokens = logits.shape[1]
        # The batch goes along the first axis, the only one that may be longer than 65,535.
        grid = (masks.words.shape[0], -(-tokens // self._block))
        # Triton launches on the current GPU, whichever one holds the tensors.
        with torch.cuda.device(logits.device) if logits.is_cuda else contextlib.nullcontext():
            self._program[grid](
                logits,
                masks.words,
                masks.words if masks.rows is None else masks.rows,  # Not read unless `has_rows`.
                tokens,
                logits.stride(0),
                masks.words.shape[1],
                masks.words.stride(0),
                int(masks.rows is not None),
                block=self._block,
                num_warps=_WARPS,
            )


def _launch_fix(error: Exception) -> str | None:
    """Name what is missing among the things that Triton needs to build its launcher."""
    if compiler := os.environ.get("CC"):
        if shutil.which(compiler) is None:
            return "unset CC"
    elif not (shutil.which("gcc") or shutil.which("clang")):
        return "apt-get install gcc"
    if not os.path.exists(os.path.join(sysconfig.get_path("include"), "Python.h")):
        return "apt-get install python3-dev"
    return "export TRITON_CACHE_DIR=<a writable folder>" if isinstance(error, OSError) else None
