"""What both builders compile, and for which GPUs."""

from __future__ import annotations

import re
from importlib import resources

from guided.errors import GuidedError

SOURCE_NAME = "mask.cu"


def read_source() -> bytes:
    return resources.files("guided.kernels.cuda").joinpath(SOURCE_NAME).read_bytes()


def compute_capability(architecture: str) -> int:
    """Return 80 for "sm_80". Nothing that fails this check may reach a compiler's options."""
    match = re.fullmatch(r"sm_([1-9][0-9]{1,2})", architecture)
    if match is None:
        raise GuidedError(f'architecture must look like "sm_80", not {architecture!r}')
    return int(match[1])
