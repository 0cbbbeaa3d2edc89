"""What the backend's work needs around it on an NVIDIA GPU."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import torch

_lock = threading.Lock()
_switches: list[bool] = []  # for each piece of work under way, the program's own setting


@contextlib.contextmanager
def working_on(device: torch.device) -> Iterator[None]:
    """Leaves no work queued, since the next call may come from a thread with another stream."""
    try:
        with without_cudnn_attention():
            yield
    finally:
        torch.cuda.current_stream(device).synchronize()


@contextlib.contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """torch prefers it on recent GPUs, but it plans each new shape, and nearly every step has one.

    The switch is the whole process's, so the last thread to leave puts it back.
    """
    cuda: Any = torch.backends.cuda
    with _lock:
        _switches.append(_switches[0] if _switches else cuda.cudnn_sdp_enabled())
        if cuda.mem_efficient_sdp_enabled():  # Otherwise the program has chosen the kernels.
            cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        with _lock:
            was_on = _switches.pop()
            if not _switches:
                cuda.enable_cudnn_sdp(was_on)
