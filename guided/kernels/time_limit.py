"""How long one kernel may take to build."""

from __future__ import annotations

import contextlib
import math
import os

from guided.kernels.kernel import KernelUnavailable

DEFAULT_TIME_LIMIT = 60.0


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
