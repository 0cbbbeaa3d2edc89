"""What the dispatcher asks of a kernel, how one says that it cannot be had, and its time limit."""

from __future__ import annotations

import contextlib
import math
import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from guided.errors import GuidedError
from guided.kernels.arguments import Array

if TYPE_CHECKING:
    import torch

DEFAULT_TIME_LIMIT = 60.0
_FULL = re.compile("out.of.memory", re.IGNORECASE)

# Makes a launch again, on whatever the same memory now holds, and on the current stream.
Relaunch = Callable[[], None]


class Kernel(Protocol):
    """Sets banned logits to -inf in place, on the current stream. Threads share one."""

    def __call__(
        self, logits: torch.Tensor, bitmask: Array, rows: list[int] | None
    ) -> Relaunch | None:
        """Mask `logits`. The arguments have been checked.

        Args:
            logits: `[rows, tokens]` in float16, bfloat16 or float32, on the device that the kernel
                was built for. It is not empty, has memory of its own, and autograd does not track
                it. `stride(1)` is 1 (or there is one token); the row stride and the alignment may
                be anything. Tokens beyond the bitmask are banned, and bits beyond the logits are
                ignored.
            bitmask: `[rows, words]` in int32, with at least one word: a NumPy array, or a tensor
                on any device. It may be read-only, may have any strides, and the caller may
                overwrite it as soon as the call returns.
            rows: Distinct row numbers in ascending order, at least one, each within both arrays.
                None means every row, and then both arrays have the same number of rows.

        Returns:
            A quick way to repeat the launch, if there is one.
        """


class KernelUnavailable(GuidedError):
    """A kernel, or a tool that it needs, does not work here."""

    def __init__(self, reason: str, fix: str | None = None) -> None:
        super().__init__(reason, fix)
        self.reason = reason
        self.fix = fix  # The command that would fix it, where there is one.

    def __str__(self) -> str:
        return self.reason if self.fix is None else f"{self.reason} (fix: {self.fix})"


def describe_error(error: BaseException) -> str:
    """Put another library's error on one line of bounded length."""
    text = " ".join(str(error).split())[:400]
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether the device or the host was full, which says nothing against a kernel."""
    import torch

    while error is not None:
        # torch has a class for its own allocator alone. The driver's and Triton's are plain errors.
        if isinstance(error, MemoryError | torch.cuda.OutOfMemoryError) or _FULL.search(str(error)):
            return True
        error = error.__cause__
    return False


def read_time_limit() -> float:
    """Return GUIDED_BUILD_TIMEOUT in seconds, or raise `KernelUnavailable` if it is no number."""
    text = os.environ.get("GUIDED_BUILD_TIMEOUT")
    if not text:
        return DEFAULT_TIME_LIMIT
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise KernelUnavailable(
        f"GUIDED_BUILD_TIMEOUT must be a positive number of seconds, not {text!r}",
        "unset GUIDED_BUILD_TIMEOUT",
    )


def patience() -> float:
    """Return how long to wait for a build: a little longer, so that its own limit comes first."""
    try:
        return read_time_limit() + 15
    except KernelUnavailable:  # The builders that read it will say so.
        return DEFAULT_TIME_LIMIT + 15
