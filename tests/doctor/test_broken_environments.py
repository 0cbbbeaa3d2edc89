"""Broken toolchains, staged for real: requests are still served, and the doctor names the cause."""

import json
import math
import os
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import guided
from required_tools import toolchain_with

pytestmark = [
    pytest.mark.toolchain,
    pytest.mark.skipif(sys.platform != "linux", reason="stages a Linux toolchain"),
]

COMPILES = "it compiles for sm_80"
UTILITIES = ("sh", "as", "ld", "sleep", "uname", "file", "dirname", "readlink")


class Stage:
    """A machine whose PATH is one folder, which starts with every tool in it."""

    def __init__(self, server, folder, triton_cache):
        self._server = server
        self.folder = folder
        self.bin = folder / "bin"
        self.cache = folder / "cache"
        self.packages = folder / "packages"
        self.bin.mkdir(parents=True)
        self.packages.mkdir()
        self.environment = {
            "PATH": str(self.bin),
            "HOME": str(folder),
            "GUIDED_CACHE_DIR": str(self.cache),
            "TRITON_CACHE_DIR": str(triton_cache),
        }
        toolchain = toolchain_with("nvrtc", "nvcc", "host_compiler", "ninja")
        for name in UTILITIES:
            if path := shutil.which(name):
                (self.bin / name).symlink_to(path)
        tools = {
            "nvcc": os.path.realpath(toolchain.nvcc.path),
            "g++": toolchain.host_compiler.path,
            "gcc": shutil.which("gcc") or pytest.skip("gcc is not on PATH"),
            "ninja": toolchain.ninja.path,
        }
        for name, path in tools.items():
            self.write_program(name, f'exec {shlex.quote(path)} "$@"')

    def write_program(self, name, script):
        (self.bin / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.bin / name).chmod(0o755)

    def remove(self, *names):
        for name in names:
            (self.bin / name).unlink()

    def break_triton(self):
        (self.packages / "triton.py").write_text("raise OSError('libtriton.so: invalid ELF')")

    def run(self, action):
        request = {"action": action, "environment": self.environment, "path": [str(self.packages)]}
        print(json.dumps(request), file=self._server.stdin, flush=True)
        answer = json.loads(self._server.stdout.readline())
        assert "crash" not in answer, answer["crash"]
        return answer["result"]

    def serve(self):
        """Check two requests, and return what the first logged about each failed kernel."""
        first, second = self.run("requests")
        assert first["logits"] == [1, -math.inf, 3, -math.inf]
        assert second["logits"] == [-math.inf, 2, -math.inf, 4]
        assert second["logged"] == []
        logged = {message.split()[1]: message for message in first["logged"]}
        assert list(logged) == ["cuda-nvrtc", "cuda-toolkit", "triton"]
        assert len(first["logged"]) == 3
        assert COMPILES in logged["cuda-nvrtc"]  # None of these faults touches NVRTC.
        return logged

    def diagnose(self):
        findings = self.run("doctor")
        assert findings["kernels/torch"]["state"] == "chosen"
        assert findings["self_test/whole_path"]["state"] == "ok"
        return findings

    def check(self, causes):
        """`causes` gives each kernel's expected reason and fix, in the log and from the doctor."""
        logged, findings = self.serve(), self.diagnose()
        for kernel, (reason, fix) in causes.items():
            finding = findings[f"kernels/{kernel}"]
            assert reason in logged[kernel]
            assert reason in finding["detail"]
            assert fix in (finding["fix"] or "")
        return findings


@pytest.fixture(scope="module")
def server():
    root = str(Path(guided.__file__).parents[1])
    with subprocess.Popen(
        [sys.executable, Path(__file__).with_name("staging_server.py")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env={**os.environ, "PYTHONPATH": root, "CUDA_VISIBLE_DEVICES": ""},
    ) as process:
        yield process


@pytest.fixture(scope="module")
def new_stage(server, tmp_path_factory):
    triton_cache = tmp_path_factory.mktemp("triton")
    return lambda folder: Stage(server, folder, triton_cache)


@pytest.fixture
def stage_with_triton(new_stage, tmp_path):
    if find_spec("triton") is None:
        pytest.skip("Triton is not installed")
    return new_stage(tmp_path)


@pytest.fixture
def stage(new_stage, tmp_path):
    """Triton takes a second to rehearse, so it is broken wherever it is not the subject."""
    stage = new_stage(tmp_path)
    stage.break_triton()
    return stage


def test_no_ninja(stage):
    stage.remove("ninja")
    stage.check({"cuda-toolkit": ("ninja is not on PATH", "pip install ninja")})


def test_no_nvcc(stage):
    stage.remove("nvcc")
    stage.check({"cuda-toolkit": ("nvcc is not on PATH", "cuda-nvcc")})


def test_a_bad_cuda_home(stage):
    stage.environment["CUDA_HOME"] = str(stage.packages)
    stage.check({"cuda-toolkit": ("which has no bin/nvcc", "unset CUDA_HOME")})


def test_a_triton_that_raises_on_import(stage):
    stage.remove("ninja")
    findings = stage.check({"triton": ("libtriton.so: invalid ELF", "--force-reinstall triton")})
    assert "invalid ELF" in findings["found/triton"]["detail"]


def test_no_c_compiler(stage_with_triton):
    stage_with_triton.remove("gcc", "g++")
    stage_with_triton.check(
        {
            "cuda-toolkit": ("no C++ compiler", "apt-get install g++"),
            "triton": ("needs a C compiler, and none is on PATH", "apt-get install gcc"),
        }
    )


def test_a_compiler_that_fails(stage_with_triton):
    for name in ("gcc", "g++"):
        stage_with_triton.write_program(name, "echo internal compiler error >&2; exit 4")
    cause = "internal compiler error"
    stage_with_triton.check({"cuda-toolkit": (cause, "CXX="), "triton": (cause, "gcc")})


def test_a_compiler_that_hangs(stage_with_triton):
    for name in ("gcc", "g++"):
        stage_with_triton.write_program(name, "sleep 600")
    stage_with_triton.environment["GUIDED_BUILD_TIMEOUT"] = "0.2"
    cause = "timed out after 0.2 s"
    stage_with_triton.check(
        {"cuda-toolkit": (cause, "GUIDED_BUILD_TIMEOUT"), "triton": (cause, "gcc")}
    )


def test_an_unwritable_cache(stage_with_triton):
    stage = stage_with_triton
    stage.cache.write_text("A file in the way stops even root, which permissions do not.")
    stage.environment["GUIDED_CACHE_DIR"] = str(stage.cache / "guided")
    stage.environment["TRITON_CACHE_DIR"] = str(stage.cache / "triton")
    findings = stage.check(
        {"cuda-toolkit": (COMPILES, ""), "triton": ("Not a directory", "TRITON_CACHE_DIR")}
    )
    assert "is not writable" in findings["found/cache"]["detail"]
    assert "GUIDED_CACHE_DIR" in findings["found/cache"]["fix"]


def test_a_leftover_lock(stage):
    stage.cache.mkdir()
    for name in ("lock", "mask-sm_80.kernel.0.part"):
        (stage.cache / name).touch()
    detail = stage.check({"cuda-toolkit": (COMPILES, "")})["found/cache"]["detail"]
    assert "lock is left over" in detail
    assert ".part is left over" in detail


def test_a_truncated_library(stage):
    stage.serve()
    [entry] = stage.cache.glob("*.kernel")
    truncated = entry.read_bytes()[:1000]
    entry.write_bytes(truncated)
    assert COMPILES in stage.serve()["cuda-toolkit"]
    assert len(entry.read_bytes()) > len(truncated)

    entry.write_bytes(truncated)
    stage.remove("ninja")  # So that looking does not repair it.
    assert f"{entry.name} is damaged" in stage.diagnose()["found/cache"]["detail"]


def test_a_path_with_pyenv_and_a_space(stage_with_triton, new_stage):
    stage = new_stage(stage_with_triton.folder / ".pyenv" / "my versions")
    stage.environment["TMPDIR"] = str(stage.folder)
    stage.environment["TRITON_CACHE_DIR"] = str(stage.folder / "triton")
    findings = stage.check({"cuda-toolkit": (COMPILES, ""), "triton": (COMPILES, "")})
    assert findings["found/nvcc"]["detail"] == str(stage.bin / "nvcc")
    assert findings["found/cache"]["state"] == "ok"
