"""Compiles the C++ programs in kernels/native, which run the CUDA source on the CPU."""

import re
import subprocess
from pathlib import Path

import pytest

from guided.kernels import cuda
from required_tools import toolchain_with

SOURCES = Path(__file__).parents[1] / "kernels" / "native"


def compile_for_host(name: str, product: Path, *options: str) -> Path:
    compiler = toolchain_with("host_compiler").host_compiler.path
    # The kernel views a row as chunks, as CUDA code does with its vector types.
    common = ["-std=c++17", "-O1", "-fno-strict-aliasing", "-I", Path(cuda.__file__).parent]
    command = [compiler, *common, *options, SOURCES / name, "-o", product]
    run = subprocess.run(command, capture_output=True, text=True, timeout=120)
    if re.search(r"cannot find .*(asan|ubsan)|asan_interface\.h.*(No such|not found)", run.stderr):
        pytest.skip(f"{compiler} has no sanitizers")
    assert run.returncode == 0, run.stderr
    return product
