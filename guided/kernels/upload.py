"""Gets a step's masks to a device, in one copy that is not waited for."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from guided.kernels.arguments import Array


class DeviceMasks(NamedTuple):
    """What a GPU kernel reads. Its work is divided into slots, one for each row that it masks."""

    words: torch.Tensor  # int32 [slots, words]; the words of one mask are adjacent.
    rows: torch.Tensor | None  # int32 [slots], each slot's row. None: slot `s` is row `s`.


def upload(logits: torch.Tensor, bitmask: Array, rows: list[int] | None) -> DeviceMasks:
    """Queue the copy to the device of `logits`, on its current stream.

    A bitmask in main memory has been read when this returns, so the caller may refill it at once.
    Every mask is sent: finding those that changed takes as long as sending them all.
    """
    device = logits.device
    if isinstance(bitmask, np.ndarray):
        return _from_host(bitmask, rows, device)
    if bitmask.is_cpu and not logits.is_cpu:
        return _from_host(bitmask.numpy(), rows, device)
    words = bitmask.to(device, non_blocking=logits.is_cuda)
    if rows is not None:
        numbers = _send(np.array(rows), device)
        return DeviceMasks(words.index_select(0, numbers), numbers)
    return DeviceMasks(words if words.stride(1) == 1 else words.contiguous(), None)


def _from_host(bitmask: NDArray[Any], rows: list[int] | None, device: torch.device) -> DeviceMasks:
    if rows is None:
        return DeviceMasks(_send(bitmask, device), None)
    # The row numbers travel in front of their masks.
    slots, width = len(rows), bitmask.shape[1]
    staged = _allocate((slots + slots * width,), device)
    host = staged.numpy()
    host[:slots] = rows
    # The rows have been checked, and with the default mode NumPy would copy them twice.
    bitmask.take(host[:slots], axis=0, out=host[slots:].reshape(slots, width), mode="clip")
    sent = _queue(staged, device)
    return DeviceMasks(sent[slots:].view(slots, width), sent[:slots])


def _send(array: NDArray[Any], device: torch.device) -> torch.Tensor:
    staged = _allocate(array.shape, device)
    staged.numpy()[...] = array
    return _queue(staged, device)


def _allocate(shape: tuple[int, ...], device: torch.device) -> torch.Tensor:
    # torch pools pinned memory, and hands a block out again only once the copies from it have run.
    return torch.empty(shape, dtype=torch.int32, device="cpu", pin_memory=device.type == "cuda")


def _queue(staged: torch.Tensor, device: torch.device) -> torch.Tensor:
    # Without pinned memory, nothing promises that the source outlives a queued copy.
    return staged.to(device, non_blocking=device.type == "cuda")
