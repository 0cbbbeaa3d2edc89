"""Both builders, with NVIDIA's real compilers."""

import dataclasses
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from guided.errors import GuidedError
from guided.kernels.cuda import compile_with_nvrtc, compile_with_toolkit, nvrtc
from guided.kernels.cuda.launch import ENTRY_POINTS
from guided.kernels.kernel import KernelUnavailable
from guided.kernels.probe import Tool
from required_tools import toolchain_with

pytestmark = pytest.mark.toolchain

TOOLS = {compile_with_nvrtc: ["nvrtc"], compile_with_toolkit: ["nvcc", "host_compiler", "ninja"]}
ELF_MACHINE_CUDA = 190


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GUIDED_CACHE_DIR", str(tmp_path / "cache"))


def architecture_of(cubin):
    (machine,) = struct.unpack_from("<H", cubin, 0x12)
    (flags,) = struct.unpack_from("<I", cubin, 0x30)
    assert (cubin[:4], machine) == (b"\x7fELF", ELF_MACHINE_CUDA)
    # Version 8 of the format moved the architecture to the second byte of the flags.
    return f"sm_{(flags >> 8 if cubin[8] >= 8 else flags) & 0xFF}"


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("builder", TOOLS)
def test_a_builder_compiles_every_entry_point(builder, architecture):
    cubin = builder(architecture, toolchain_with(*TOOLS[builder]))
    assert architecture_of(cubin) == architecture
    for name in ENTRY_POINTS.values():
        assert f".text.{name}\0".encode() in cubin


def test_the_toolkit_takes_paths_with_spaces(tmp_path, monkeypatch):
    toolchain = toolchain_with(*TOOLS[compile_with_toolkit])
    folder = tmp_path / ".pyenv" / "my tools"
    folder.mkdir(parents=True)
    compiler = folder / Path(toolchain.host_compiler.path).name
    compiler.write_text('#!/bin/sh\nexec "$REAL_COMPILER" "$@"\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("REAL_COMPILER", toolchain.host_compiler.path)
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    toolchain = dataclasses.replace(toolchain, host_compiler=Tool(str(compiler)))
    assert architecture_of(compile_with_toolkit("sm_80", toolchain)) == "sm_80"


def test_a_gpu_newer_than_nvrtc_gets_ptx_with_vector_loads_and_stores():
    ptx = compile_with_nvrtc("sm_990", toolchain_with("nvrtc"))
    assert ptx.endswith(b"\0")  # The driver reads it as a C string.
    entry_points = ptx.decode().split(".entry ")[1:]
    assert len(entry_points) == len(ENTRY_POINTS)
    for code in entry_points:
        for operation in ("ld", "st"):
            assert re.search(rf"{operation}\.global\.(v4\.[bu]32|v2\.[bu]64)", code)


@pytest.mark.parametrize("builder", TOOLS)
def test_a_gpu_older_than_the_compiler(builder):
    with pytest.raises(KernelUnavailable, match="sm_20"):
        builder("sm_20", toolchain_with(*TOOLS[builder]))


@pytest.mark.parametrize("builder", TOOLS)
@pytest.mark.parametrize("architecture", ["", "80", "gfx942", "sm_80 -G", "../sm_80", "sm_80\n"])
def test_a_malformed_architecture(builder, architecture):
    with pytest.raises(GuidedError, match="must look like"):
        builder(architecture, toolchain_with())


@pytest.mark.parametrize(
    ("builder", "tool"), [(builder, tool) for builder, tools in TOOLS.items() for tool in tools]
)
def test_a_missing_tool_gives_its_reason_and_fix(builder, tool):
    tools = dict.fromkeys(TOOLS[builder], Tool("unused")) | {tool: Tool(None, "gone", "get it")}
    with pytest.raises(KernelUnavailable) as raised:
        builder("sm_80", dataclasses.replace(toolchain_with(), **tools))
    assert (raised.value.reason, raised.value.fix) == ("gone", "get it")


def test_nvrtc_reports_its_log(monkeypatch):
    monkeypatch.setattr(nvrtc, "read_source", lambda: b"#error out of order")
    with pytest.raises(KernelUnavailable, match=r"NVRTC_ERROR_COMPILATION.*out of order"):
        compile_with_nvrtc("sm_80", toolchain_with("nvrtc"))


@pytest.mark.parametrize("kept_bytes", [0, 100, 1_000_000])
def test_a_truncated_nvrtc_is_reported_and_does_not_crash(tmp_path, kept_bytes):
    library = tmp_path / "libnvrtc.so.13"
    with open(toolchain_with("nvrtc").nvrtc.path, "rb") as whole:
        library.write_bytes(whole.read(kept_bytes))
    assert "pip install --force-reinstall" in compile_in_new_process(library)


def test_truncated_builtins_are_reported_and_do_not_crash(tmp_path):
    original = Path(toolchain_with("nvrtc").nvrtc.path)
    for builtins in original.parent.glob("libnvrtc-builtins.so*"):
        (tmp_path / builtins.name).write_bytes(builtins.read_bytes()[:20_000])
    shutil.copy(original, tmp_path)
    output = compile_in_new_process(tmp_path / original.name)
    (tmp_path / original.name).unlink()  # It is large, and pytest keeps its folders.
    assert "libnvrtc-builtins" in output


def compile_in_new_process(library):
    program = """
import dataclasses, sys
from guided.kernels.cuda import compile_with_nvrtc
from guided.kernels.kernel import KernelUnavailable
from guided.kernels.probe import Tool, probe_toolchain
try:
    compile_with_nvrtc("sm_80", dataclasses.replace(probe_toolchain(), nvrtc=Tool(sys.argv[1])))
except KernelUnavailable as error:
    print(error)
assert "torch" not in sys.modules  # The doctor tries the compilers even where torch is broken.
"""
    command = [sys.executable, "-c", program, library]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout
