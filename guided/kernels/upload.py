"""Gets a step's masks to a device: only those that changed, in a copy that is not waited for."""

from __future__ import annotations

import threading
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from guided.kernels.arguments import Array

# For each thread. A draft model and its target may differ in width, and so need one each.
_MAX_MIRRORS = 4


class DeviceMasks(NamedTuple):
    """What a GPU kernel reads. Its work is divided into slots, one for each row that it masks."""

    words: torch.Tensor  # int32 [rows, words]; the words of one mask are adjacent.
    rows: torch.Tensor | None  # int32 [slots], each slot's row. None: slot `s` is row `s`.

    @property
    def slots(self) -> int:
        return (self.words if self.rows is None else self.rows).shape[0]


def upload(logits: torch.Tensor, bitmask: Array, rows: list[int] | None) -> DeviceMasks:
    """Queue the copy to the device of `logits`, on its current stream.

    A bitmask in main memory has been read when this returns, so the caller may refill it at once.
    The result holds until this thread's next call for that stream.
    """
    needed = (logits.shape[1] + 31) // 32
    if bitmask.shape[1] > needed:
        bitmask = bitmask[:, :needed]
    if isinstance(bitmask, np.ndarray):
        return _from_host(bitmask, rows, logits.device)
    if bitmask.is_cpu:
        return _from_host(bitmask.numpy(), rows, logits.device)
    return _from_device(bitmask, rows, logits.device)


def _from_host(bitmask: NDArray[Any], rows: list[int] | None, device: torch.device) -> DeviceMasks:
    if rows is not None:
        bitmask = bitmask[: rows[-1] + 1]
    mirror = _mirror_for(device, *bitmask.shape)
    mirror.update(bitmask, rows)
    if rows is None:
        return DeviceMasks(mirror.words[: len(bitmask)], None)
    return DeviceMasks(mirror.words, mirror.numbers(rows))


def _from_device(
    bitmask: torch.Tensor, rows: list[int] | None, device: torch.device
) -> DeviceMasks:
    words = bitmask.to(device, non_blocking=device.type == "cuda")
    if words.stride(1) != 1:
        words = words.contiguous()
    return DeviceMasks(
        words, None if rows is None else _mirror_for(device, len(rows), 0).numbers(rows)
    )


class _Staging:
    """Pinned memory, which a copy may read long after it was queued."""

    def __init__(self, size: int, device: torch.device) -> None:
        self._size, self._device = size, device
        self._pinned = self._allocate()
        self._copied: Any = torch.cuda.Event() if device.type == "cuda" else None  # type: ignore[no-untyped-call]

    @torch.inference_mode(False)
    def _allocate(self) -> torch.Tensor:
        is_gpu = self._device.type == "cuda"
        return torch.empty(self._size, dtype=torch.int32, device="cpu", pin_memory=is_gpu)

    def send(self, target: torch.Tensor, *parts: Any) -> None:
        """Copy the arrays, one after another, into the flat `target`."""
        copied = self._copied
        if copied is not None and not copied.query():
            # Rather than wait. torch keeps the old block until the copies from it have run.
            self._pinned = self._allocate()
        source = self._pinned[: len(target)]
        host, start = source.numpy(), 0
        for part in parts:
            host[start : start + part.size].reshape(part.shape)[:] = part
            start += part.size
        # Without pinned memory, nothing promises that the source outlives a queued copy.
        target.copy_(source, non_blocking=copied is not None)
        if copied is not None:
            copied.record(torch.cuda.current_stream(self._device))


class _Mirror:
    """A bitmask on a device, and a record in main memory of what it holds.

    Inside a string, a row keeps its mask from step to step, so most rows need no copy.
    """

    @torch.inference_mode(False)  # or they could not be written outside it
    def __init__(self, device: torch.device, height: int, width: int) -> None:
        self.height = height
        self.words = torch.empty((height, width), dtype=torch.int32, device=device)
        self._held = np.empty((height, width), dtype=np.int32)
        self._is_held = np.zeros(height, dtype=np.bool_)
        self._scattered = torch.empty(height * (width + 1), dtype=torch.int32, device=device)
        self._staging = _Staging(height * (width + 1), device)
        self._numbers = torch.empty(height, dtype=torch.int32, device=device)
        self._numbers_held: list[int] = []
        self._number_staging = _Staging(height, device)

    def update(self, bitmask: NDArray[Any], rows: list[int] | None) -> None:
        height = len(bitmask)
        is_stale = (self._held[:height] != bitmask).any(axis=1) | ~self._is_held[:height]
        stale = is_stale.nonzero()[0] if rows is None else np.array(rows)[is_stale[rows]]
        if not len(stale):
            return
        self._is_held[stale] = False  # in case the copy fails half-way
        count, span = len(stale), slice(stale[0], stale[-1] + 1)
        if span.stop - span.start == count:
            self._staging.send(self.words[span].view(-1), bitmask[span])
            self._held[span] = bitmask[span]
        else:  # The row numbers travel in front of their masks.
            changed = bitmask[stale]
            sent = self._scattered[: count + changed.size]
            self._staging.send(sent, stale, changed)
            self.words[sent[:count]] = sent[count:].view(changed.shape)
            self._held[stale] = changed
        self._is_held[stale] = True

    def numbers(self, rows: list[int]) -> torch.Tensor:
        numbers = self._numbers[: len(rows)]
        if rows != self._numbers_held:
            self._numbers_held = []
            self._number_staging.send(numbers, np.array(rows))
            self._numbers_held = list(rows)
        return numbers


class _Mirrors(threading.local):
    def __init__(self) -> None:
        self.by_use: dict[object, _Mirror] = {}


_MIRRORS = _Mirrors()


def _mirror_for(device: torch.device, height: int, width: int) -> _Mirror:
    """One for each stream, whose order is what keeps a copy from overtaking a launch."""
    key = device, width, torch.cuda.current_stream(device) if device.type == "cuda" else None
    mirrors = _MIRRORS.by_use
    mirror = mirrors.pop(key, None)
    if mirror is None or mirror.height < height:
        mirror = _Mirror(device, 1 << (height - 1).bit_length(), width)
    mirrors[key] = mirror
    if len(mirrors) > _MAX_MIRRORS:
        del mirrors[next(iter(mirrors))]
    return mirror
