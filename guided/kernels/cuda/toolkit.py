"""Compiles mask.cu with the CUDA toolkit and ninja, in a private folder and within a time limit."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from guided.kernels.cuda import cache, elf
from guided.kernels.cuda.source import SOURCE_NAME, compute_capability, read_source
from guided.kernels.kernel import DEFAULT_TIME_LIMIT, KernelUnavailable, read_time_limit
from guided.kernels.probe import Toolchain

_LOG_CHARACTERS = 600
_PRODUCT = "mask.cubin"

# ninja gives its commands to a shell, so whatever varies arrives in environment variables. Only
# the console pool keeps a command in ninja's process group, where the time limit can reach it.
_BUILD_FILE = f"""\
rule nvcc
  command = "$$GUIDED_NVCC" -ccbin "$$GUIDED_CXX" -arch "$$GUIDED_ARCH" -cubin $in -o $out
  description = nvcc
  pool = console
build {_PRODUCT}: nvcc {SOURCE_NAME}
"""


def compile_with_toolkit(architecture: str, toolchain: Toolchain) -> bytes:
    """Return a cubin for a GPU such as "sm_80", or raise `KernelUnavailable`."""
    compute_capability(architecture)
    if sys.platform == "win32":
        raise KernelUnavailable("the toolkit builder does not run on Windows, where NVRTC does")
    tools = (toolchain.nvcc, toolchain.host_compiler, toolchain.ninja)
    nvcc, compiler, ninja = (os.path.abspath(tool.require()) for tool in tools)
    try:
        name = _cache_name(architecture, nvcc, compiler)
        image = cache.load(name)
        if image is None:
            image = _build(architecture, nvcc, compiler, ninja)
            cache.store(name, image)
    except OSError as error:
        raise KernelUnavailable(f"the build could not run: {error}") from error
    return image


def _cache_name(architecture: str, *compilers: str) -> str:
    """Return a name that changes with the source, the options and either compiler."""
    digest = hashlib.sha256(read_source() + _BUILD_FILE.encode())
    for path in compilers:
        status = os.stat(path)
        digest.update(ascii((os.path.realpath(path), status.st_size, status.st_mtime_ns)).encode())
    return f"mask-{architecture}-{digest.hexdigest()[:16]}.kernel"


def _build(architecture: str, nvcc: str, compiler: str, ninja: str) -> bytes:
    # Every build starts from nothing, so an earlier one that failed or was killed cannot matter.
    with _private_folder() as name:
        folder = Path(name).resolve()
        _check_paths(nvcc, compiler, str(folder))
        (folder / SOURCE_NAME).write_bytes(read_source())
        (folder / "build.ninja").write_text(_BUILD_FILE)
        variables = {"GUIDED_NVCC": nvcc, "GUIDED_CXX": compiler, "GUIDED_ARCH": architecture}
        # With TMPDIR there, the scratch files of a killed nvcc go when the folder does.
        status, log = _run(ninja, folder, {**os.environ, **variables, "TMPDIR": "."})
        if status != 0:
            raise KernelUnavailable(
                f"the build with {nvcc} and {compiler} failed (ninja's status {status}): {log}",
                "export CUDA_HOME=<a toolkit that knows this GPU> CXX=<a compiler it supports>",
            )
        product = folder / _PRODUCT
        image = product.read_bytes() if product.exists() else b""
    size = elf.promised_size(image)
    if size is None or len(image) < size:
        raise KernelUnavailable(f"{nvcc} reported success, but did not write a whole cubin")
    return image


def _private_folder() -> tempfile.TemporaryDirectory[str]:
    try:
        return tempfile.TemporaryDirectory(prefix="guided-build-", ignore_cleanup_errors=True)
    except OSError as error:
        # A container with a read-only root may have nothing to write to but its cache volume.
        if (folder := cache.cache_folder()) is not None:
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                return tempfile.TemporaryDirectory(
                    prefix="guided-build-", dir=folder, ignore_cleanup_errors=True
                )
        reason = f"there is no writable folder to build in: {error}"
        raise KernelUnavailable(reason, "export TMPDIR=<a writable folder>") from error


def _check_paths(nvcc: str, compiler: str, folder: str) -> None:
    # nvcc pastes these into shell commands of its own: in double quotes, but for the compiler's
    # file name, which it leaves bare.
    unsafe = [path for path in (nvcc, compiler, folder) if re.search(r'["$`\\\n]', path)]
    if not re.fullmatch(r"[\w.+-]+", os.path.basename(compiler)):
        unsafe.append(compiler)
    if unsafe:
        raise KernelUnavailable(f"nvcc would let a shell interpret the path {unsafe[0]!r}")


def _run(ninja: str, folder: Path, environment: dict[str, str]) -> tuple[int, str]:
    """Run ninja, and return its exit status and the gist of its output."""
    seconds = read_time_limit()
    log = folder / "log"
    # A file, because reading a pipe would wait for any stray process that still held it open.
    with log.open("wb") as output:
        process = subprocess.Popen(
            [ninja],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        status = process.wait(seconds)
    except subprocess.TimeoutExpired:
        raise KernelUnavailable(
            f"the build with nvcc timed out after {seconds:g} s, and was stopped",
            f"export GUIDED_BUILD_TIMEOUT={max(5 * seconds, DEFAULT_TIME_LIMIT):g}",
        ) from None
    finally:
        if process.returncode is None:  # Out of time, or interrupted.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    return status, _summarise(log.read_text(errors="replace"))


def _summarise(log: str) -> str:
    """Return the start of what the compilers said, without ninja's account of the command."""
    noise = ("[0/1]", "[1/1]", "FAILED:", '"$GUIDED_NVCC"', "ninja: build stopped")
    lines = [line.strip() for line in log.splitlines() if not line.startswith(noise)]
    return " ".join(filter(None, lines))[:_LOG_CHARACTERS] or "no output"
