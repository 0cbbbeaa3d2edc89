"""The few calls of the CUDA driver API that loading and launching a kernel take."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable
from ctypes import POINTER, byref, c_char_p, c_int, c_uint, c_void_p

from guided.kernels.kernel import KernelUnavailable

DRIVER_FIX = "nvidia-smi  # must list the GPU; start a container with `--gpus all`"

_SIGNATURES: dict[str, list[type]] = {
    "cuInit": [c_uint],
    "cuGetErrorName": [c_int, POINTER(c_char_p)],
    "cuDeviceGet": [POINTER(c_int), c_int],
    "cuDeviceGetAttribute": [POINTER(c_int), c_int, c_int],
    "cuDevicePrimaryCtxRetain": [POINTER(c_void_p), c_int],
    "cuCtxPushCurrent_v2": [c_void_p],
    "cuCtxPopCurrent_v2": [POINTER(c_void_p)],
    "cuModuleLoadData": [POINTER(c_void_p), c_char_p],
    "cuModuleGetFunction": [POINTER(c_void_p), c_void_p, c_char_p],
    # Function, grid, block, shared memory, stream, arguments, extra options.
    "cuLaunchKernel": [c_void_p, *[c_uint] * 7, c_void_p, POINTER(c_void_p), c_void_p],
}
_COMPUTE_CAPABILITY_MAJOR = 75
_COMPUTE_CAPABILITY_MINOR = 76


class Gpu:
    """One GPU, through its primary context: the one that holds torch's tensors and streams.

    The context and what is loaded into it are kept for the life of the process, since a launch may
    still be queued when this object goes.
    """

    def __init__(self, library: str, index: int) -> None:
        try:
            driver = ctypes.CDLL(library)
            self._calls = {name: getattr(driver, name) for name in _SIGNATURES}
        except (OSError, AttributeError) as error:
            reason = f"the CUDA driver does not load: {error}"
            raise KernelUnavailable(reason, DRIVER_FIX) from error
        for name, arguments in _SIGNATURES.items():
            self._calls[name].argtypes = arguments

        self.index = index
        self._device, self._context = c_int(), c_void_p()
        self._call("cuInit", 0)
        self._call("cuDeviceGet", byref(self._device), index)
        self._call("cuDevicePrimaryCtxRetain", byref(self._context), self._device)

    @property
    def architecture(self) -> str:
        """The name that the compilers know this GPU by, such as "sm_90"."""
        major, minor = c_int(), c_int()
        self._call("cuDeviceGetAttribute", byref(major), _COMPUTE_CAPABILITY_MAJOR, self._device)
        self._call("cuDeviceGetAttribute", byref(minor), _COMPUTE_CAPABILITY_MINOR, self._device)
        return f"sm_{major.value}{minor.value}"

    def load(self, image: bytes, names: Iterable[str]) -> dict[str, c_void_p]:
        """Load a cubin or PTX, and return its functions by name."""
        module, functions = c_void_p(), {name: c_void_p() for name in names}
        self._call_in_context("cuModuleLoadData", byref(module), image)
        for name, function in functions.items():
            self._call_in_context("cuModuleGetFunction", byref(function), module, name.encode())
        return functions

    def launch(
        self,
        function: c_void_p,
        grid: tuple[int, int],
        threads: int,
        argument: ctypes.Structure,
        stream: int,
    ) -> None:
        """Queue a function that takes one structure by value."""
        arguments = (c_void_p * 1)(ctypes.addressof(argument))
        self._call_in_context(
            "cuLaunchKernel", function, *grid, 1, threads, 1, 1, 0, stream, arguments, None
        )

    def _call_in_context(self, name: str, *arguments: object) -> None:
        # The calling thread may have another GPU current, or none, and must be left that way.
        self._call("cuCtxPushCurrent_v2", self._context)
        try:
            self._call(name, *arguments)
        finally:
            self._calls["cuCtxPopCurrent_v2"](byref(c_void_p()))

    def _call(self, name: str, *arguments: object) -> None:
        if status := self._calls[name](*arguments):
            text = c_char_p()
            self._calls["cuGetErrorName"](status, byref(text))
            error = text.value.decode() if text.value else f"error {status}"
            raise KernelUnavailable(f"the CUDA driver's {name} failed with {error}", DRIVER_FIX)
