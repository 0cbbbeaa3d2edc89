"""Compiles mask.cu in memory with NVRTC, which needs no toolkit, host compiler or disk."""

from __future__ import annotations

import contextlib
import ctypes
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path

from guided.kernels.cuda import elf
from guided.kernels.cuda.source import SOURCE_NAME, compute_capability, read_source
from guided.kernels.kernel import KernelUnavailable
from guided.kernels.probe import Toolchain


def compile_with_nvrtc(architecture: str, toolchain: Toolchain) -> bytes:
    """Return an image for a GPU such as "sm_80", or raise `KernelUnavailable`.

    It is a cubin, unless the GPU is newer than NVRTC: then it is PTX, which the driver finishes.
    """
    capability = compute_capability(architecture)
    nvrtc = _Nvrtc(toolchain.nvrtc.require())
    known = nvrtc.capabilities()
    if capability in known:
        return nvrtc.compile(architecture, "CUBIN")
    if capability < min(known):
        raise KernelUnavailable(
            f"{architecture} is too old for this NVRTC, which starts at sm_{min(known)}",
            "pip install nvidia-cuda-nvrtc-cu12",
        )
    nearest = max(other for other in known if other < capability)
    return nvrtc.compile(f"compute_{nearest}", "PTX")


class _Nvrtc:
    def __init__(self, path: str) -> None:
        self._path = path
        wheel = "nvidia-cuda-nvrtc-cu12" if ".so.12" in path else "nvidia-cuda-nvrtc"
        self._fix = f"pip install --force-reinstall {wheel}"
        try:
            _check_whole(Path(path))
            _load_builtins(Path(path))
            self._library = ctypes.CDLL(path)
        except OSError as error:
            raise KernelUnavailable(f"NVRTC does not load: {error}", self._fix) from error

    def capabilities(self) -> list[int]:
        count = c_int()
        self._call("nvrtcGetNumSupportedArchs", byref(count))
        capabilities = (c_int * count.value)()
        self._call("nvrtcGetSupportedArchs", capabilities)
        return list(capabilities)

    def compile(self, target: str, product: str) -> bytes:
        program = c_void_p()
        source, name = read_source(), SOURCE_NAME.encode()
        self._call("nvrtcCreateProgram", byref(program), source, name, 0, None, None)
        try:
            options = (c_char_p * 2)(f"--gpu-architecture={target}".encode(), b"--std=c++14")
            if status := self._library.nvrtcCompileProgram(program, len(options), options):
                log = self._read(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
                reason = f"NVRTC failed with {self._describe(status)}: {log.strip()}"
                raise KernelUnavailable(reason, self._fix)
            return self._read(program, product)
        finally:
            self._library.nvrtcDestroyProgram(byref(program))

    def _read(self, program: c_void_p, product: str) -> bytes:
        size = c_size_t()
        self._call(f"nvrtcGet{product}Size", program, byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        self._call(f"nvrtcGet{product}", program, buffer)
        return buffer.raw

    def _call(self, name: str, *arguments: object) -> None:
        if not hasattr(self._library, name):
            reason = f"{self._path} has no {name}: NVRTC 11.2 or newer is needed"
            raise KernelUnavailable(reason, self._fix)
        if status := getattr(self._library, name)(*arguments):
            raise KernelUnavailable(f"{name} failed with {self._describe(status)}", self._fix)

    def _describe(self, status: int) -> str:
        self._library.nvrtcGetErrorString.restype = c_char_p
        return str(self._library.nvrtcGetErrorString(status).decode())


def _load_builtins(nvrtc: Path) -> None:
    # NVRTC opens its builtins by bare name, and a wheel's folder is not on the loader's path.
    for path in nvrtc.parent.glob("*nvrtc-builtins*"):
        if ".alt." not in path.name and path.suffix != ".a" and path.is_file():
            _check_whole(path)
            # If they are needed and do not load, the compiler's log will say so.
            with contextlib.suppress(OSError):
                ctypes.CDLL(str(path))


def _check_whole(library: Path) -> None:
    # Loading what an interrupted install left behind would end the process with SIGBUS.
    with library.open("rb") as file:
        size = elf.promised_size(file.read(elf.HEADER_BYTES))
    if size is not None and library.stat().st_size < size:
        raise OSError(f"{library} is truncated")
