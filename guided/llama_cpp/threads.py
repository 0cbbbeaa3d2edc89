"""How many threads llama.cpp should have. They wait by spinning, so one too many costs dearly."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
from pathlib import Path


def default_threads(system: Path = Path("/sys")) -> int:
    """The physical cores that this process may use."""
    limits = [_physical_cores(system)]
    with contextlib.suppress(OSError, ValueError):  # A container's quota, which may be "max"
        quota, period = map(int, (system / "fs/cgroup/cpu.max").read_text().split())
        limits.append(quota // period)
    with contextlib.suppress(KeyError, ValueError):
        limits.append(int(os.environ["OMP_NUM_THREADS"]))
    return max(min(limits), 1)


def _physical_cores(system: Path) -> int:
    with contextlib.suppress(OSError, ValueError, subprocess.CalledProcessError):
        if sys.platform == "linux":
            cpus = (system / f"devices/system/cpu/cpu{n}" for n in os.sched_getaffinity(0))
            return len({(cpu / "topology/thread_siblings_list").read_text() for cpu in cpus})
        if sys.platform == "darwin":  # without the slow cores, for which the others would wait
            return int(subprocess.check_output(["sysctl", "-in", "hw.perflevel0.physicalcpu"]))
    return (os.cpu_count() or 1) // 2
