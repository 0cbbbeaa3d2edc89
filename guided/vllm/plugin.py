"""The opt-in to the backend. It travels to vLLM's other processes as an environment variable."""

from __future__ import annotations

import os
from importlib import metadata, util

from guided.errors import GuidedError

SWITCH = "GUIDED_VLLM"
_NAME = "guided"


def enable() -> None:
    """Let guided serve structured outputs in every vLLM engine that is created from now on."""
    require_vllm()
    require_registration()
    _install()
    os.environ[SWITCH] = "1"
    allowed = os.environ.get("VLLM_PLUGINS")
    if allowed is not None and _NAME not in allowed.split(","):
        os.environ["VLLM_PLUGINS"] = f"{allowed},{_NAME}".lstrip(",")


def register() -> None:
    """What vLLM calls as each of its processes starts."""
    value = os.environ.get(SWITCH, "")
    if value == "1":
        _install()
    elif value not in ("", "0"):
        raise GuidedError(f"{SWITCH} must be 1 or 0, not {value!r}")


def require_vllm() -> None:
    if util.find_spec("vllm") is None:
        raise GuidedError("vLLM is not installed in this environment: pip install vllm")


def require_registration() -> None:
    """Without the entry point, the engine's process would quietly keep vLLM's own backend."""
    if not metadata.entry_points(group="vllm.general_plugins", name=_NAME):
        raise GuidedError(
            "vLLM cannot find guided's plugin: install guided into this environment with pip, "
            "rather than only putting it on the path"
        )


def _install() -> None:
    from guided.vllm import patch

    patch.install()
