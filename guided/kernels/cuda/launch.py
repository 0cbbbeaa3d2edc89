"""Turns tensors into a launch of mask.cu: its entry point, its grid and its argument."""

from __future__ import annotations

import ctypes
from typing import NamedTuple

import torch

from guided.kernels.arguments import Array
from guided.kernels.cuda.driver import Gpu
from guided.kernels.upload import DeviceMasks, upload

ENTRY_POINTS = {
    torch.float16: "mask_float16",
    torch.bfloat16: "mask_bfloat16",
    torch.float32: "mask_float32",
}
THREADS_PER_BLOCK = 256
_CHUNK_BYTES = 16
_MAX_GRID_HEIGHT = 65_535


class Job(ctypes.Structure):
    """The kernel's one argument. mask.cu explains the fields."""

    _fields_ = (
        ("logits", ctypes.c_void_p),
        ("words", ctypes.c_void_p),
        ("rows", ctypes.c_void_p),
        ("slots", ctypes.c_int64),
        ("tokens", ctypes.c_int64),
        ("row_stride", ctypes.c_int64),
        ("mask_words", ctypes.c_int64),
        ("mask_stride", ctypes.c_int64),
    )


class Launch(NamedTuple):
    entry_point: str
    grid: tuple[int, int]
    job: Job


def plan_launch(logits: torch.Tensor, masks: DeviceMasks) -> Launch:
    """Return a launch with one thread for each chunk of each slot."""
    tokens, slots = logits.shape[1], masks.slots
    job = Job(
        logits=logits.data_ptr(),
        words=masks.words.data_ptr(),
        rows=None if masks.rows is None else masks.rows.data_ptr(),
        slots=slots,
        tokens=tokens,
        row_stride=logits.stride(0),
        mask_words=masks.words.shape[1],
        mask_stride=masks.words.stride(0),
    )
    chunk = _CHUNK_BYTES // logits.element_size()
    # A row that starts between two chunk boundaries is shifted by up to `chunk - 1` tokens.
    blocks = -(-(tokens + chunk - 1) // (chunk * THREADS_PER_BLOCK))
    return Launch(ENTRY_POINTS[logits.dtype], (blocks, min(slots, _MAX_GRID_HEIGHT)), job)


class CudaKernel:
    """mask.cu, loaded on one GPU. It launches on torch's current stream for that GPU."""

    def __init__(self, gpu: Gpu, image: bytes) -> None:
        self._gpu = gpu
        self._functions = gpu.load(image, ENTRY_POINTS.values())

    def __call__(self, logits: torch.Tensor, bitmask: Array, rows: list[int] | None) -> None:
        # `masks` may be freed or refilled while the launch is queued, but only in stream order.
        masks = upload(logits, bitmask, rows)
        entry_point, grid, job = plan_launch(logits, masks)
        stream = torch.cuda.current_stream(self._gpu.index).cuda_stream
        self._gpu.launch(self._functions[entry_point], grid, THREADS_PER_BLOCK, job, stream)
