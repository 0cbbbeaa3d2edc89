"""What a process can measure of itself: its peak memory, and the least that a step could cost."""

from __future__ import annotations

import resource
import statistics
import sys
from pathlib import Path
from time import perf_counter_ns

import numpy as np
import numpy.typing as npt

_COPIES = 2000


def peak_bytes() -> int:
    """The most memory that has been resident so far."""
    if sys.platform == "linux":  # where `ru_maxrss` starts at the parent's figure
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def time_copy(bitmask: npt.NDArray[np.int32]) -> int:
    """The median time to copy ready-made bytes into `bitmask`, by the clock that times a fill."""
    target, source = bitmask.data.cast("B"), b"\x01" * bitmask.nbytes
    times = []
    for _ in range(_COPIES):
        started = perf_counter_ns()
        target[:] = source
        times.append(perf_counter_ns() - started)
    return statistics.median_low(times)
