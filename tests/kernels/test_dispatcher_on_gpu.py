"""The public calls on a real GPU. Run them with `pytest -m gpu`."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import guided
from gpu_cases import DTYPES, cases
from guided.kernels import torch_kernel

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
]

GPU = torch.device("cuda:0")


def test_the_first_kernel_in_the_chain_is_chosen():
    expected = "cuda-nvrtc" if torch.version.hip is None else "triton"
    assert guided.warm_up(kernel="auto") == expected


@settings(derandomize=True, deadline=None, max_examples=200)
@given(case=st.sampled_from(DTYPES).flatmap(cases), mask_device=st.sampled_from([None, GPU]))
def test_the_torch_kernel_equals_the_reference(case, mask_device):
    case.check(torch_kernel.apply, GPU, mask_device)


@pytest.mark.parametrize("kernel", ["auto", "torch"])
@pytest.mark.parametrize("rows", [None, [0, 1]])
def test_a_warm_call_does_not_make_the_host_wait(kernel, rows):
    guided.warm_up(GPU, kernel=kernel)
    logits = torch.zeros((2, 2), device=GPU)
    torch.cuda.set_sync_debug_mode("error")
    try:
        guided.apply_bitmask(logits, np.ones((2, 1), dtype=np.int32), rows, kernel=kernel)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert logits.tolist() == [[0, -math.inf]] * 2
