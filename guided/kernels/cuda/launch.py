"""Turns tensors into a launch of mask.cu: its entry point, its grid and its argument."""

from __future__ import annotations

import struct
from typing import NamedTuple

import torch

from guided.kernels.arguments import Array
from guided.kernels.cuda.driver import Gpu
from guided.kernels.kernel import Relaunch
from guided.kernels.upload import DeviceMasks, upload

ENTRY_POINTS = {
    torch.float16: "mask_float16",
    torch.bfloat16: "mask_bfloat16",
    torch.float32: "mask_float32",
}
THREADS_PER_BLOCK = 128
CHUNKS_PER_THREAD = 2
_CHUNK_BYTES = 16
_MAX_GRID_HEIGHT = 65_535

# `Job` in mask.cu, which explains the fields.
_JOB = struct.Struct("3P5q")


class Job(NamedTuple):
    logits: int
    words: int
    rows: int
    slots: int
    tokens: int
    row_stride: int
    mask_words: int
    mask_stride: int

    def __bytes__(self) -> bytes:
        return _JOB.pack(*self)


def plan_launch(logits: torch.Tensor, masks: DeviceMasks) -> tuple[str, tuple[int, int], Job]:
    """Return the entry point, a grid with one line of blocks for each slot, and the argument."""
    tokens, (slots, words) = logits.shape[1], masks.words.shape
    job = Job(
        logits=logits.data_ptr(),
        words=masks.words.data_ptr(),
        rows=0 if masks.rows is None else masks.rows.data_ptr(),
        slots=slots,
        tokens=tokens,
        row_stride=logits.stride(0),
        mask_words=words,
        mask_stride=masks.words.stride(0),
    )
    chunk = _CHUNK_BYTES // logits.element_size()
    # A row that starts between two chunk boundaries is shifted by up to `chunk - 1` tokens.
    blocks = -(-(tokens + chunk - 1) // (chunk * CHUNKS_PER_THREAD * THREADS_PER_BLOCK))
    return ENTRY_POINTS[logits.dtype], (blocks, min(slots, _MAX_GRID_HEIGHT)), job


class CudaKernel:
    """mask.cu, loaded on one GPU. It launches on torch's current stream for that GPU."""

    def __init__(self, gpu: Gpu, image: bytes) -> None:
        self._gpu = gpu
        self._functions = gpu.load(image, ENTRY_POINTS.values())

    def __call__(
        self, logits: torch.Tensor, bitmask: Array, rows: list[int] | None
    ) -> Relaunch | None:
        # `masks` may be freed or refilled while the launch is queued, but only in stream order.
        masks = upload(logits, bitmask, rows)
        entry_point, grid, job = plan_launch(logits, masks)
        function = self._functions[entry_point]
        # As Triton finds it. `torch.cuda.current_stream` takes half as long as a launch.
        find_stream = torch._C._cuda_getCurrentRawStream
        launch = self._gpu.prepare(function, grid, THREADS_PER_BLOCK, bytes(job), find_stream)
        launch()
        return launch if masks.words is bitmask else None
