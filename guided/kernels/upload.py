"""Gets a step's masks and row numbers to a device: one copy, which the host does not wait for."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch

from guided.kernels.arguments import Array


class DeviceMasks(NamedTuple):
    """What a GPU kernel reads. Its work is divided into slots, one for each row that it masks."""

    words: torch.Tensor  # int32 [masks, words]; the words of one mask are adjacent.
    rows: torch.Tensor | None  # int32 [slots], each slot's row. None: slot `s` is row `s`.
    by_row: bool  # Whether a slot's row, rather than the slot itself, says which mask it takes.

    @property
    def slots(self) -> int:
        return (self.words if self.rows is None else self.rows).shape[0]


def upload(logits: torch.Tensor, bitmask: Array, rows: list[int] | None) -> DeviceMasks:
    """Queue the copy to the device of `logits`, on its current stream.

    A bitmask in main memory has been read when this returns, so the caller may refill it at once.
    """
    needed = (logits.shape[1] + 31) // 32
    if bitmask.shape[1] > needed:
        bitmask = bitmask[:, :needed]
    if isinstance(bitmask, np.ndarray):
        return _from_host(bitmask, rows, logits.device)
    if bitmask.is_cpu:
        return _from_host(bitmask.numpy(), rows, logits.device)
    return _from_device(bitmask, rows, logits.device)


def _from_host(bitmask: Array, rows: list[int] | None, device: torch.device) -> DeviceMasks:
    if rows is None:
        staging = _allocate_staging(tuple(bitmask.shape), device)
        staging.numpy()[:] = bitmask
        return DeviceMasks(_send(staging, device), None, by_row=False)

    # The row numbers travel in front of their masks, and the other rows' masks stay behind.
    slots, width = len(rows), bitmask.shape[1]
    staging = _allocate_staging((slots + slots * width,), device)
    host = staging.numpy()
    host[:slots] = rows
    # The rows have been checked, and any mode but "raise" writes straight into `out`.
    np.take(bitmask, host[:slots], axis=0, out=host[slots:].reshape(slots, width), mode="clip")
    sent = _send(staging, device)
    return DeviceMasks(sent[slots:].view(slots, width), sent[:slots], by_row=False)


def _from_device(
    bitmask: torch.Tensor, rows: list[int] | None, device: torch.device
) -> DeviceMasks:
    words = bitmask.to(device, non_blocking=device.type == "cuda")
    if words.stride(1) != 1:
        words = words.contiguous()
    if rows is None:
        return DeviceMasks(words, None, by_row=False)
    staging = _allocate_staging((len(rows),), device)
    staging.numpy()[:] = rows
    return DeviceMasks(words, _send(staging, device), by_row=True)


def _allocate_staging(shape: tuple[int, ...], device: torch.device) -> torch.Tensor:
    # A buffer of our own could be overwritten while its copy is still queued. torch's allocator of
    # pinned memory recycles a block only after the copies from it have run.
    return torch.empty(shape, dtype=torch.int32, device="cpu", pin_memory=device.type == "cuda")


def _send(staging: torch.Tensor, device: torch.device) -> torch.Tensor:
    # Elsewhere `staging` is not pinned, and nothing promises that it outlives a queued copy.
    return staging.to(device, non_blocking=device.type == "cuda")
