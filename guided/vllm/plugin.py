"""The opt-in to the backend. It travels to vLLM's other processes as an environment variable."""

from __future__ import annotations

import os
from importlib import metadata, util

from guided.decoding.settings import PropertyOrder, read_switch
from guided.errors import GuidedError
from guided.packages import MissingPackageError
from guided.serving import settings

SWITCH = "GUIDED_VLLM"
_NAME = "guided"


def enable(
    *,
    budget: bool | None = None,
    undeclared_keys: bool | None = None,
    property_order: PropertyOrder | None = None,
) -> None:
    """Let guided serve structured outputs in every vLLM engine that is created from now on.

    Each argument that is given overrides its environment variable, such as `GUIDED_VLLM_BUDGET`.
    """
    variables = settings.as_variables(budget, undeclared_keys, property_order)
    require_vllm()
    require_registration()
    os.environ.update(variables)
    settings.read_settings()
    _install()
    os.environ[SWITCH] = "1"
    allowed = os.environ.get("VLLM_PLUGINS")
    if allowed is not None and _NAME not in allowed.split(","):
        os.environ["VLLM_PLUGINS"] = f"{allowed},{_NAME}".lstrip(",")


def register() -> None:
    """What vLLM calls as each of its processes starts."""
    if read_switch(SWITCH):
        _install()


def require_vllm() -> None:
    if util.find_spec("vllm") is None:
        raise MissingPackageError("vLLM is not installed in this environment: pip install vllm")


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
