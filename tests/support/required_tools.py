"""Skips a test whose tool is absent, or fails it where every tool is meant to be installed."""

import os

import pytest

from guided.kernels.probe import Toolchain, probe_toolchain


def tool_is_missing(reason: str) -> None:
    if os.environ.get("GUIDED_REQUIRE_TOOLS") == "1":
        pytest.fail(f"GUIDED_REQUIRE_TOOLS=1, but {reason}")
    pytest.skip(reason)


def toolchain_with(*names: str) -> Toolchain:
    """Return this machine's toolchain, in which the named tools are present."""
    toolchain = probe_toolchain()
    for name in names:
        tool = getattr(toolchain, name)
        if tool.path is None:
            tool_is_missing(tool.reason)
    return toolchain
