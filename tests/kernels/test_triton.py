"""The Triton kernel: run by Triton's interpreter, and compiled for GPUs that are not here."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from gpu_cases import DTYPES, cases, check_offsets_beyond_32_bits
from guided.kernels import triton_kernel
from guided.kernels.kernel import KernelUnavailable

ELF_MACHINES = {"sm_80": 190, "sm_90": 190, "gfx942": 224}


@pytest.fixture(scope="module")
def triton():
    if importlib.util.find_spec("triton") is None:
        pytest.skip("Triton is not installed")
    return importlib.import_module("triton")


@pytest.fixture(scope="module")
def kernel(triton):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_INTERPRET", "1")
        return triton_kernel.build(torch.device("cpu"))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_the_program_equals_the_reference(kernel, dtype):
    for case in cases(dtype, 40):
        case.check(kernel)


def test_offsets_beyond_32_bits(kernel, tmp_path):
    check_offsets_beyond_32_bits(kernel, tmp_path)


@pytest.fixture(scope="module")
def compiled(triton, tmp_path_factory):
    # In a new process: the interpreter leaves Triton unable to compile.
    cache = str(tmp_path_factory.mktemp("triton"))
    run = subprocess.run(
        [sys.executable, Path(__file__).with_name("compile_triton.py"), *ELF_MACHINES],
        env={**os.environ, "TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": cache},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


@pytest.mark.toolchain
@pytest.mark.parametrize("target", ELF_MACHINES)
def test_one_binary_a_dtype_serves_every_shape(compiled, target):
    expected = {"elf_machine": ELF_MACHINES[target], "names_target": True}
    assert [{name: each[name] for name in expected} for each in compiled[target]] == [
        expected
    ] * len(DTYPES)


@pytest.mark.toolchain
@pytest.mark.parametrize("target", ELF_MACHINES)
def test_a_word_is_loaded_once_for_its_32_tokens(compiled, target):
    for variant in compiled[target]:
        assert variant["loads"] <= variant["stores"] // 32 + 1  # and the row's number


def test_cpu_tensors_need_the_interpreter(triton, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    with pytest.raises(KernelUnavailable, match="the device is cpu"):
        triton_kernel.build(torch.device("cpu"))


def test_triton_is_absent(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(KernelUnavailable, match=r"not installed.*pip install triton"):
        triton_kernel.build(torch.device("cuda"))


def test_triton_raises_on_import(tmp_path, monkeypatch):
    (tmp_path / "triton.py").write_text("raise RuntimeError('half installed')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "triton", raising=False)
    with pytest.raises(KernelUnavailable, match=r"RuntimeError: half installed.*force-reinstall"):
        triton_kernel.build(torch.device("cuda"))


@pytest.mark.parametrize(
    ("environment", "fix"),
    [({"CC": "/absent/cc"}, "unset CC"), ({"CC": "", "PATH": "/absent"}, "apt-get install gcc")],
)
def test_a_failed_first_launch_names_the_missing_tool(triton, monkeypatch, environment, fix):
    def fail(*arguments):
        raise RuntimeError("no launcher")

    monkeypatch.setattr(triton_kernel, "upload", fail)
    for name, value in {**environment, "TRITON_INTERPRET": "1"}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(KernelUnavailable, match="RuntimeError: no launcher") as raised:
        triton_kernel.build(torch.device("cpu"))
    assert raised.value.fix == fix
