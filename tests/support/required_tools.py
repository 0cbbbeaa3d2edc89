"""Skips a test whose compiler is absent."""

import pytest

from guided.kernels.probe import Toolchain, probe_toolchain


def toolchain_with(*names: str) -> Toolchain:
    """Return this machine's toolchain, in which the named tools are present."""
    toolchain = probe_toolchain()
    for name in names:
        tool = getattr(toolchain, name)
        if tool.path is None:
            pytest.skip(tool.reason)
    return toolchain
