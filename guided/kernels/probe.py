"""Find the tools that kernels are built with. Nothing here builds or chooses a kernel."""

from __future__ import annotations

import ctypes
import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from guided.kernels.kernel import KernelUnavailable

_WINDOWS = sys.platform == "win32"
_NVRTC_PATTERN = "nvrtc64_*_0.dll" if _WINDOWS else "libnvrtc.so*"
_DRIVER = "nvcuda.dll" if _WINDOWS else "libcuda.so.1"
_DEFAULT_CUDA_HOME = Path("/usr/local/cuda")
_INSTALL_TOOLKIT = "conda install -c conda-forge cuda-nvcc"


@dataclass(frozen=True)
class Tool:
    """Where a program or library is, or why it is missing and the command that would fix that."""

    path: str | None
    reason: str = ""
    fix: str | None = None

    def require(self) -> str:
        """Return the path, or raise `KernelUnavailable`."""
        if self.path is None:
            raise KernelUnavailable(self.reason, self.fix)
        return self.path


@dataclass(frozen=True)
class Toolchain:
    """A tool that is found may still be broken: only using it tells."""

    nvrtc: Tool  # For ctypes, and not loaded yet. Its builtins library lies beside it.
    driver: Tool  # For ctypes.
    nvcc: Tool
    host_compiler: Tool  # For `nvcc -ccbin`.
    ninja: Tool


def probe_toolchain() -> Toolchain:
    """Look for every tool, without running any."""
    nvcc = _find_nvcc()
    return Toolchain(
        nvrtc=_find_nvrtc(nvcc),
        driver=_find_driver(),
        nvcc=nvcc,
        host_compiler=_find_host_compiler(),
        ninja=_find_ninja(),
    )


def _find_driver() -> Tool:
    try:
        ctypes.CDLL(_DRIVER)
    except OSError as error:
        fix = "install NVIDIA's driver, or start the container with `docker run --gpus all`"
        return Tool(None, f"the NVIDIA driver does not load: {error}", fix)
    return Tool(_DRIVER)


def _find_nvcc() -> Tool:
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        if home := os.environ.get(variable):
            if path := shutil.which("nvcc", path=os.path.join(home, "bin")):
                return Tool(path)
            # Quietly taking another toolkit would hide the mistake.
            return Tool(None, f"{variable} is {home}, which has no bin/nvcc", f"unset {variable}")
    if path := shutil.which("nvcc") or shutil.which("nvcc", path=_DEFAULT_CUDA_HOME / "bin"):
        return Tool(path)
    return Tool(None, "nvcc is not on PATH, and CUDA_HOME is not set", _INSTALL_TOOLKIT)


def _find_host_compiler() -> Tool:
    for variable in ("NVCC_CCBIN", "CXX"):
        if name := os.environ.get(variable):
            if path := shutil.which(name) or shutil.which("g++", path=name):
                return Tool(path)
            return Tool(None, f"{variable} is {name}, which is not a program", f"unset {variable}")
    for name in ("cl",) if _WINDOWS else ("g++", "c++", "clang++"):
        if path := shutil.which(name):
            return Tool(path)
    return Tool(None, "no C++ compiler is on PATH", "apt-get install g++")


def _find_ninja() -> Tool:
    # pip puts it beside the interpreter, which is not on PATH unless the environment is activated.
    if path := shutil.which("ninja") or shutil.which("ninja", path=sysconfig.get_path("scripts")):
        return Tool(path)
    return Tool(None, "ninja is not on PATH", "pip install ninja")


def _find_nvrtc(nvcc: Tool) -> Tool:
    found = [
        str(path)
        for folder in _library_folders(nvcc)
        for path in sorted(folder.glob(_NVRTC_PATTERN), reverse=True)
        if os.path.isfile(path)
    ]
    major = _cuda_major_of_torch()
    if not found:
        wheel = "nvidia-cuda-nvrtc-cu12" if major == "12" else "nvidia-cuda-nvrtc"
        reason = "NVRTC is in neither NVIDIA's wheels nor a CUDA toolkit"
        return Tool(None, reason, f"pip install {wheel}")
    # The driver is known to run torch's CUDA version, and may refuse code from a newer one.
    matching = [path for path in found if re.search(rf"(\.so\.|nvrtc64_){major}", path)]
    return Tool((matching or found)[0])


def _library_folders(nvcc: Tool) -> Iterator[Path]:
    """Yield the folders that may hold NVRTC, wheels first."""
    for entry in filter(os.path.isdir, sys.path):
        for pattern in ("nvidia/*/lib", "nvidia/*/bin", "nvidia/*/bin/x86_64", "torch/lib"):
            yield from sorted(Path(entry).glob(pattern), reverse=True)
    homes = [Path(sys.prefix)]  # A conda environment.
    if nvcc.path is not None:
        homes.append(Path(os.path.realpath(nvcc.path)).parent.parent)
    for home in homes:
        for pattern in ("lib64", "lib", "lib/*-linux-gnu", "targets/*/lib", "bin", "bin/x64"):
            yield from filter(os.path.isdir, sorted(home.glob(pattern)))
    search_path = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    yield from map(Path, filter(os.path.isdir, search_path))


def _cuda_major_of_torch() -> str | None:
    version = getattr(getattr(sys.modules.get("torch"), "version", None), "cuda", None)
    return version.partition(".")[0] if version else None
