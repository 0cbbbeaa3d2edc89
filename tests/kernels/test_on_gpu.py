"""The CUDA and Triton kernels on real GPUs. Run them with `pytest -m gpu`."""

import importlib.util
import math

import numpy as np
import pytest
import torch

from gpu_cases import DTYPES, Case, cases
from guided.kernels import cuda, triton_kernel
from required_tools import toolchain_with

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
]

FIRST_GPU, SECOND_GPU = torch.device("cuda:0"), torch.device("cuda:1")
FIRST_TOKEN_ONLY = np.array([[1], [1]], dtype=np.int32)


@pytest.fixture(scope="module", params=["nvrtc", "toolkit", "triton"])
def build(request):
    if request.param == "triton":
        if importlib.util.find_spec("triton") is None:
            pytest.skip("Triton is not installed")
        return triton_kernel.build
    if torch.version.hip is not None:
        pytest.skip("the GPU is not NVIDIA's")
    if request.param == "nvrtc":
        return lambda device: cuda.build_with_nvrtc(device, toolchain_with("nvrtc"))
    toolchain = toolchain_with("nvcc", "host_compiler", "ninja")
    return lambda device: cuda.build_with_toolkit(device, toolchain)


@pytest.fixture(scope="module")
def kernel(build):
    return build(FIRST_GPU)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("mask_device", [None, FIRST_GPU], ids=str)
def test_the_kernel_equals_the_reference(kernel, dtype, mask_device):
    for case in cases(dtype, 200):
        case.check(kernel, FIRST_GPU, mask_device)


@pytest.mark.parametrize(("height", "tokens"), [(64, 128_256), (64, 50_257), (65_540, 3)])
def test_large_batches(kernel, height, tokens):
    Case(torch.bfloat16, height, tokens, (tokens + 31) // 32).check(kernel, FIRST_GPU)


def test_offsets_beyond_32_bits(kernel):
    memory = torch.zeros(2**31 + 2, dtype=torch.float16, device=FIRST_GPU)
    logits = memory.as_strided((3, 2), (2**30, 1))
    kernel(logits, np.array([[3], [2], [1]], dtype=np.int32), None)
    assert logits.tolist() == [[0, 0], [-math.inf, 0], [0, -math.inf]]


@pytest.mark.parametrize("rows", [None, [0, 1]])
def test_the_host_is_not_made_to_wait(kernel, rows):
    logits = torch.zeros((2, 2), device=FIRST_GPU)
    torch.cuda.set_sync_debug_mode("error")
    try:
        kernel(logits, FIRST_TOKEN_ONLY, rows)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert logits.tolist() == [[0, -math.inf]] * 2


def test_launches_keep_their_order_and_their_masks_on_a_busy_stream(kernel):
    bitmask = FIRST_TOKEN_ONLY.copy()
    with torch.cuda.stream(torch.cuda.Stream(FIRST_GPU)):
        steps = torch.zeros((8, 2, 8), device=FIRST_GPU)
        torch.cuda._sleep(200_000_000)
        steps.fill_(1)  # A launch on any other stream would run first, and be overwritten here.
        for step, logits in enumerate(steps):
            bitmask[:] = 1 << step
            kernel(logits, bitmask, None)
        allowed = (steps == 1).cpu()
    assert torch.equal(allowed, torch.eye(8, dtype=torch.bool)[:, None].repeat(1, 2, 1))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there is no second GPU")
@pytest.mark.parametrize("mask_device", [None, FIRST_GPU, SECOND_GPU], ids=str)
def test_a_gpu_that_is_not_the_current_one(build, mask_device):
    with torch.cuda.device(FIRST_GPU):
        case = Case(torch.float16, height=3, tokens=5000, words=157, rows=[0, 2])
        case.check(build(SECOND_GPU), SECOND_GPU, mask_device)
        assert torch.cuda.current_device() == 0
