"""Whether the installed vLLM has a device to serve on."""

from __future__ import annotations

import subprocess
import sys
from importlib import util

_DETECT = """
import sys
sys.path[:] = sys.argv[1:]
from vllm.platforms import current_platform
sys.exit(current_platform.is_unspecified())
"""
_MAX_SECONDS = 300  # A driver can hang.


def has_device() -> bool:
    """What vLLM's own detection says. It is False if vLLM is missing or cannot be imported.

    Another process asks, since importing vLLM logs, sets environment variables and patches torch.
    """
    try:
        if util.find_spec("vllm") is None:
            return False
        command = [sys.executable, "-c", _DETECT, *sys.path]
        detection = subprocess.run(command, input=b"", capture_output=True, timeout=_MAX_SECONDS)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return False
    return detection.returncode == 0
