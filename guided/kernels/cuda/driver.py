"""The few calls of the CUDA driver API that loading and launching a kernel take."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable
from ctypes import byref, c_char_p, c_int, c_void_p

from guided.kernels.kernel import KernelUnavailable

DRIVER_FIX = "nvidia-smi  # must list the GPU; start a container with `--gpus all`"

# They get no `argtypes`, which would slow every launch. So a bare int is passed as a C int.
_CALLS = (
    "cuInit",
    "cuGetErrorName",
    "cuDeviceGet",
    "cuDeviceGetAttribute",
    "cuDevicePrimaryCtxRetain",
    "cuCtxGetCurrent",
    "cuCtxPushCurrent_v2",
    "cuCtxPopCurrent_v2",
    "cuModuleLoadData",
    "cuModuleGetFunction",
    "cuLaunchKernel",
)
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
            self._calls = {name: getattr(driver, name) for name in _CALLS}
        except (OSError, AttributeError) as error:
            reason = f"the CUDA driver does not load: {error}"
            raise KernelUnavailable(reason, DRIVER_FIX) from error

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

    def prepare(
        self,
        function: c_void_p,
        grid: tuple[int, int],
        threads: int,
        argument: bytes,
        find_stream: Callable[[int], int],
    ) -> Callable[[], None]:
        """Return what queues a function of one structure, on the stream found for this GPU."""
        shared_bytes, parameters = 0, byref(c_char_p(argument))
        shape = function, *grid, 1, threads, 1, 1, shared_bytes
        get_context, launch_kernel = self._calls["cuCtxGetCurrent"], self._calls["cuLaunchKernel"]
        index, context = self.index, self._context.value

        def launch() -> None:
            stream, current = c_void_p(find_stream(index)), c_void_p()
            get_context(byref(current))
            if current.value != context:
                self._call_in_context("cuLaunchKernel", *shape, stream, parameters, None)
            elif status := launch_kernel(*shape, stream, parameters, None):
                raise self._failure("cuLaunchKernel", status)

        return launch

    def _call_in_context(self, name: str, *arguments: object) -> None:
        # The calling thread may have another GPU current, or none, and must be left that way.
        self._call("cuCtxPushCurrent_v2", self._context)
        try:
            self._call(name, *arguments)
        finally:
            self._calls["cuCtxPopCurrent_v2"](byref(c_void_p()))

    def _call(self, name: str, *arguments: object) -> None:
        if status := self._calls[name](*arguments):
            raise self._failure(name, status)

    def _failure(self, name: str, status: int) -> KernelUnavailable:
        text = c_char_p()
        self._calls["cuGetErrorName"](status, byref(text))
        error = text.value.decode() if text.value else f"error {status}"
        return KernelUnavailable(f"the CUDA driver's {name} failed with {error}", DRIVER_FIX)
