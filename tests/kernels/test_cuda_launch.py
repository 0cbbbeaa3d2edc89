"""Loading and launching, against native/stub_driver.cpp. The images are the builders' real ones."""

import ctypes
import dataclasses
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch

from gpu_cases import DTYPES, Case, cases, check_offsets_beyond_32_bits
from guided.kernels.checked_launch import check_kernel
from guided.kernels.cuda import build_with_nvrtc, build_with_toolkit
from guided.kernels.kernel import KernelUnavailable
from guided.kernels.probe import Tool
from host_builds import compile_for_host
from required_tools import toolchain_with

FIRST_GPU, SECOND_GPU = torch.device("cuda:0"), torch.device("cuda:1")
SMALL = Case(torch.float32, height=2, tokens=50, words=2)


class StubDriver:
    def __init__(self, path):
        self.path = str(path)
        library = ctypes.CDLL(self.path)
        self.failing_call = (ctypes.c_char * 64).in_dll(library, "stub_failing_call")
        self.last_stream = ctypes.c_void_p.in_dll(library, "stub_last_stream")
        self.last_device = ctypes.c_int.in_dll(library, "stub_last_device")
        self.context_depth = library.stub_context_depth

    def beside(self, *tools):
        return dataclasses.replace(toolchain_with(*tools), driver=Tool(self.path))


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    product = tmp_path_factory.mktemp("driver") / "libcuda.so.1"
    return StubDriver(compile_for_host("stub_driver.cpp", product, "-shared", "-fPIC"))


@pytest.fixture(scope="module")
def kernel(driver):
    return build_with_nvrtc(FIRST_GPU, driver.beside("nvrtc"))


@pytest.fixture(autouse=True)
def streams(monkeypatch, driver):
    """The current stream of each GPU. The second is too wide for an int, as real ones are."""
    handles = [0, 0x7F00_1234_5678]
    monkeypatch.setattr(
        torch.cuda, "current_stream", lambda index: SimpleNamespace(cuda_stream=handles[index])
    )
    yield handles
    driver.failing_call.value = b""
    assert driver.context_depth() == 0


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_launch_equals_the_reference(kernel, dtype):
    for case in cases(dtype, 50):
        case.check(kernel)


def test_the_dispatchers_check_accepts_the_kernel(driver, kernel):
    driver.last_device.value = -1
    check_kernel(kernel, torch.device("cpu"))  # Raises on a wrong bit.
    assert driver.last_device.value == 0


def test_a_real_vocabulary(kernel):
    Case(torch.bfloat16, height=3, tokens=128_256, words=4008).check(kernel)


def test_a_batch_higher_than_a_grid(kernel):
    Case(torch.float16, height=65_540, tokens=3, words=1).check(kernel)


def test_offsets_beyond_32_bits(kernel, tmp_path):
    check_offsets_beyond_32_bits(kernel, tmp_path)


def test_the_toolkits_image_loads_and_launches(driver, tmp_path, monkeypatch):
    monkeypatch.setenv("GUIDED_CACHE_DIR", str(tmp_path))
    toolchain = driver.beside("nvcc", "host_compiler", "ninja")
    for _ in ("built", "read from the cache"):
        SMALL.check(build_with_toolkit(SECOND_GPU, toolchain))


def test_each_gpu_gets_its_own_image_context_and_current_stream(driver, kernel, streams):
    second = build_with_nvrtc(SECOND_GPU, driver.beside("nvrtc"))
    SMALL.check(second)
    assert (driver.last_device.value, driver.last_stream.value) == (1, streams[1])
    SMALL.check(kernel)
    assert (driver.last_device.value, driver.last_stream.value) == (0, None)
    streams[0] = 0x7F00_0000_0042
    SMALL.check(kernel)
    assert driver.last_stream.value == streams[0]


def test_a_device_without_an_index_is_the_current_one(driver, monkeypatch):
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 1)
    SMALL.check(build_with_nvrtc(torch.device("cuda"), driver.beside("nvrtc")))
    assert driver.last_device.value == 1


def test_threads_share_a_kernel(kernel):
    work = [Case(torch.float32, 2, 3000 + seed, 94, rows=[1], seed=seed) for seed in range(32)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda case: case.check(kernel), work))


@pytest.mark.parametrize(
    "call", ["cuInit", "cuDevicePrimaryCtxRetain", "cuModuleLoadData", "cuModuleGetFunction"]
)
def test_a_failure_to_load_names_the_call_and_the_error(driver, call):
    driver.failing_call.value = call.encode()
    with pytest.raises(KernelUnavailable, match=f"{call} failed with CUDA_ERROR_OUT_OF_MEMORY"):
        build_with_nvrtc(FIRST_GPU, driver.beside("nvrtc"))


@pytest.mark.parametrize("call", ["cuCtxPushCurrent_v2", "cuLaunchKernel"])
def test_a_failure_to_launch_is_raised(driver, kernel, call):
    driver.failing_call.value = call.encode()
    with pytest.raises(KernelUnavailable, match=call):
        SMALL.check(kernel)


@pytest.mark.parametrize(("device", "reason"), [("cuda:2", "INVALID_DEVICE"), ("cpu", "is cpu")])
def test_a_device_that_the_driver_lacks(driver, device, reason):
    with pytest.raises(KernelUnavailable, match=reason):
        build_with_nvrtc(torch.device(device), driver.beside())


def test_rocm_is_not_taken_for_cuda(driver, monkeypatch):
    monkeypatch.setattr(torch.version, "hip", "6.2")
    with pytest.raises(KernelUnavailable, match="ROCm"):
        build_with_nvrtc(FIRST_GPU, driver.beside())


def test_an_empty_driver_library(tmp_path):
    (tmp_path / "libcuda.so.1").touch()
    toolchain = dataclasses.replace(toolchain_with(), driver=Tool(str(tmp_path / "libcuda.so.1")))
    with pytest.raises(KernelUnavailable, match="driver does not load"):
        build_with_nvrtc(FIRST_GPU, toolchain)
