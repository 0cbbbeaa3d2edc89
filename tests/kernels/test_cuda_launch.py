"""Loading and launching, against native/stub_driver.cpp. The images are the builders' real ones."""

import contextlib
import ctypes
import dataclasses
import math
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import guided
from gpu_cases import DTYPES, Case, cases, check_offsets_beyond_32_bits
from guided.kernels import dispatcher
from guided.kernels.candidates import CHOICES, Candidate, candidates_for
from guided.kernels.chain import Chain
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
        self.failure = ctypes.c_int.in_dll(library, "stub_failure")
        self.last_stream = ctypes.c_void_p.in_dll(library, "stub_last_stream")
        self.last_device = ctypes.c_int.in_dll(library, "stub_last_device")
        self.context_depth = library.stub_context_depth
        self._library = library

    @contextlib.contextmanager
    def current(self, index):
        """As torch leaves a thread that has used that GPU."""
        context = ctypes.c_void_p()
        self._library.cuDevicePrimaryCtxRetain(ctypes.byref(context), index)
        self._library.cuCtxPushCurrent_v2(context)
        try:
            yield
        finally:
            self._library.cuCtxPopCurrent_v2(ctypes.byref(context))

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
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", handles.__getitem__, raising=False)
    failure = driver.failure.value
    yield handles
    driver.failing_call.value, driver.failure.value = b"", failure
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


@pytest.mark.parametrize("index", [0, 1])
def test_whichever_gpu_is_current_stays_so(driver, kernel, index):
    with driver.current(index):
        SMALL.check(kernel)
        assert (driver.last_device.value, driver.context_depth()) == (0, 1)
        driver.failing_call.value = b"cuLaunchKernel"
        with pytest.raises(KernelUnavailable, match="cuLaunchKernel"):
            SMALL.check(kernel)


@pytest.fixture
def checks(kernel, monkeypatch):
    """Makes the kernel the CPU's first, and lists the calls whose arguments were checked."""
    cpu, calls, check = torch.device("cpu"), [], dispatcher.check_arguments
    _, *others = candidates_for(cpu)
    chain = Chain(cpu, [Candidate(CHOICES["auto"][0], lambda: kernel), *others], patience=60)
    monkeypatch.setattr(dispatcher, "chains", {cpu: chain})
    monkeypatch.setattr(dispatcher, "check_arguments", lambda *all: calls.append(1) or check(*all))
    return calls


WORDS = torch.tensor([[-2], [-2]], dtype=torch.int32)
MASKED = [[-math.inf, 0]] * 2


def mask_zeros(logits, bitmask=WORDS, **options):
    logits.detach().zero_()
    guided.apply_bitmask(logits, bitmask, **options)
    return logits.tolist()


def test_a_repeated_call_is_not_checked_again_and_reads_its_mask_and_stream_afresh(
    checks, driver, streams
):
    logits, bitmask = torch.empty(2, 2), WORDS.clone()
    assert mask_zeros(logits, bitmask) == MASKED
    bitmask[1], streams[0] = 1, 0x7F00_0000_0042
    assert mask_zeros(logits.view(2, 2), bitmask) == [[-math.inf, 0], [0, -math.inf]]
    assert (len(checks), driver.last_stream.value) == (1, streams[0])


def test_a_mask_that_had_to_be_copied_is_copied_again(checks):
    logits, bitmask = torch.empty(2, 33), torch.zeros((2, 2), dtype=torch.int32).T
    mask_zeros(logits, bitmask)
    assert mask_zeros(logits, bitmask.fill_(-1)) == [[0] * 33] * 2


def test_a_call_that_only_looks_like_an_earlier_one_gets_its_own_treatment(checks):
    memory = torch.empty(2, 4)
    logits = memory[:, :2]
    assert mask_zeros(logits) == MASKED
    assert mask_zeros(logits, rows=[1]) == [[0, 0], [-math.inf, 0]]
    assert mask_zeros(logits, ~WORDS) == [[0, -math.inf]] * 2
    assert mask_zeros(logits, WORDS[:1].expand(2, 1)) == MASKED
    assert mask_zeros(memory) == [[-math.inf, 0, 0, 0]] * 2
    halves = memory.view(torch.float16).as_strided((2, 2), (4, 1))
    for other in memory[:, 2:], memory.view(4, 2)[:2], memory[:, ::2], halves:
        assert mask_zeros(other) == MASKED
    for wrong, bitmask, message in [
        (logits.detach().requires_grad_(), WORDS, "requires grad"),
        (logits.to_sparse(), WORDS, "dense"),
        (logits.view(torch.int32), WORDS, "dtype"),
        (logits, WORDS.view(torch.float32), "dtype"),
        (logits, WORDS[:1], "has 1"),
        (logits, WORDS.to("meta"), "no memory"),
    ]:
        with pytest.raises(guided.GuidedError, match=message):
            mask_zeros(wrong, bitmask)
    with pytest.raises(guided.GuidedError, match="forced"):
        mask_zeros(logits, kernel="cuda-toolkit")
    traced = torch.func.functionalize(lambda logits: guided.apply_bitmask(logits, WORDS) or logits)
    assert traced(logits.zero_()).tolist() == MASKED


def test_a_repeat_that_fails_retires_its_kernel(checks, driver):
    logits = torch.empty(2, 2)
    mask_zeros(logits)
    driver.failing_call.value = b"cuLaunchKernel"
    driver.failure.value = 1  # Running out of memory would retire nothing.
    assert mask_zeros(logits) == MASKED
    driver.failing_call.value, driver.last_device.value = b"", -1
    assert mask_zeros(logits) == MASKED
    assert (guided.warm_up("cpu"), driver.last_device.value) == ("torch", -1)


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
