"""Tries every kernel, through the same chain that requests use."""

from __future__ import annotations

import dataclasses
import functools
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any, NoReturn

from guided.doctor.findings import Finding
from guided.doctor.supervisor import stop_group
from guided.errors import GuidedError
from guided.kernels import cuda, dispatcher
from guided.kernels.candidates import (
    AUTO,
    CHOICES,
    NVRTC,
    TOOLKIT,
    TRITON,
    Candidate,
    candidates_for,
    read_choice,
)
from guided.kernels.chain import Chain
from guided.kernels.kernel import KernelUnavailable, describe_error, patience, read_time_limit
from guided.kernels.probe import probe_toolchain

_CAPABILITY = 80
_ARCHITECTURE = f"sm_{_CAPABILITY}"


class KernelTrials:
    """Checks kernels in the order of the chain, so the first that may be chosen is."""

    def __init__(self, device: str | None) -> None:
        self._device = device
        self.chosen: str | None = None

    @functools.cached_property
    def chain(self) -> Chain:
        device = dispatcher.resolve_device(self._device)
        candidates = [_rehearsed(each) for each in candidates_for(device)]
        chain = dispatcher.chains[device] = Chain(device, candidates, patience())
        return chain

    def check(self, name: str) -> Finding:
        if sys.modules.get("torch") is None:
            if name in (NVRTC, TOOLKIT):
                _mention_build(name)
            raise KernelUnavailable("it needs torch, which does not import")
        outcome = self.chain.load(name)
        if isinstance(outcome, KernelUnavailable):
            raise outcome
        detail = f"passed a checked launch on {self.chain.device}"
        if self.chosen is None and self._may_be_chosen(name):
            self.chosen = name
            return Finding("chosen", detail)
        return Finding("works", detail)

    def _may_be_chosen(self, name: str) -> bool:
        try:
            choice = read_choice(None)
        except GuidedError:  # Reported among the settings.
            return False
        if choice == AUTO:
            return self.chain.candidates[name].suits_device
        return name in CHOICES[choice]


def _rehearsed(candidate: Candidate) -> Candidate:
    interpreted = candidate.name == TRITON and os.environ.get("TRITON_INTERPRET") == "1"
    if candidate.suits_device or interpreted:
        return candidate
    return dataclasses.replace(candidate, build=functools.partial(_rehearse, candidate.name))


def _mention_build(name: str) -> None:
    try:
        _rehearse(name)
    except KernelUnavailable as error:
        reason = f"it needs torch, which does not import; apart from that, {error.reason}"
        raise KernelUnavailable(reason, error.fix) from None


def _rehearse(name: str) -> NoReturn:
    """Compile a kernel, and raise with what went wrong, or else that it lacks only a GPU.

    An image is often built on one machine and run on another, and "no GPU" alone would hide a
    broken toolchain until then.
    """
    if name in (NVRTC, TOOLKIT):
        compile_for = cuda.compile_with_nvrtc if name == NVRTC else cuda.compile_with_toolkit
        compile_for(_ARCHITECTURE, probe_toolchain())
        needs = "an NVIDIA GPU"
    else:
        _rehearse_triton()
        needs = "an NVIDIA or AMD GPU"
    raise KernelUnavailable(f"it compiles for {_ARCHITECTURE}, but needs {needs} to run")


def _rehearse_triton() -> None:
    from guided.kernels.triton_kernel import define_program

    program, block = define_program()
    _compile_c()
    try:
        _compile_ahead_of_time(program, block)
    except Exception as error:
        reason = f"Triton fails to compile: {describe_error(error)}"
        if isinstance(error, OSError):
            raise KernelUnavailable(reason, "export TRITON_CACHE_DIR=<a writable folder>") from None
        raise KernelUnavailable(reason, "pip install --force-reinstall triton") from None


def _compile_ahead_of_time(program: Any, block: int) -> None:
    import triton
    from triton.backends.compiler import GPUTarget

    pointers = dict(zip(program.arg_names, ("*fp32", "*i32", "*i32"), strict=False))
    signature = dict.fromkeys(program.arg_names, "i32") | pointers | {"block": "constexpr"}
    source = triton.compiler.ASTSource(program, signature, {"block": block})
    triton.compile(source, target=GPUTarget("cuda", _CAPABILITY, 32))


def _compile_c() -> None:
    """Do what Triton does at its first launch: compile C against Python's headers."""
    chosen = os.environ.get("CC")
    compiler = shutil.which(chosen) if chosen else shutil.which("gcc") or shutil.which("clang")
    fix = "unset CC" if chosen else "apt-get install gcc"
    if compiler is None:
        missing = f"CC is {chosen}, which is not a program" if chosen else "none is on PATH"
        raise KernelUnavailable(f"Triton needs a C compiler, and {missing}", fix)
    headers = sysconfig.get_path("include")
    if not os.path.exists(os.path.join(headers, "Python.h")):
        raise KernelUnavailable(f"Triton needs {headers}/Python.h", "apt-get install python3-dev")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "launcher.c").write_text("#include <Python.h>\n")
        command = [os.path.abspath(compiler), f"-I{headers}", "-shared", "-fPIC", "launcher.c"]
        if failure := _run(command, Path(folder)):
            raise KernelUnavailable(f"Triton needs a C compiler, and {compiler} {failure}", fix)


def _run(command: list[str], folder: Path) -> str | None:
    """Return how the command failed, if it did."""
    seconds = read_time_limit()
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(
            command, cwd=folder, stdout=log, stderr=log, start_new_session=True
        )
    try:
        status = process.wait(seconds)
    except subprocess.TimeoutExpired:
        stop_group(process)
        return f"timed out after {seconds:g} s"
    output = " ".join((folder / "log").read_text(errors="replace").split())[:400]
    return f"failed with status {status}: {output}" if status else None
