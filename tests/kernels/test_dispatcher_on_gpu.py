"""The public calls on a real GPU. Run them with `pytest -m gpu`."""

import functools
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

import guided
from gpu_cases import DTYPES, cases

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
]

GPU = torch.device("cuda:0")


def test_the_first_kernel_in_the_chain_is_chosen():
    expected = "cuda-nvrtc" if torch.version.hip is None else "triton"
    assert guided.warm_up(kernel="auto") == expected


@pytest.mark.parametrize("kernel", ["gpu", "torch"])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("mask_device", [None, GPU], ids=str)
def test_a_call_equals_the_reference(kernel, dtype, mask_device):
    apply = functools.partial(guided.apply_bitmask, kernel=kernel)
    for case in cases(dtype, 60):
        case.check(apply, GPU, mask_device)
        # Other values, which torch will put in the memory that it has just been given back.
        replace(case, seed=case.seed + 1).check(apply, GPU, mask_device)


@pytest.mark.parametrize("mask_device", [None, GPU], ids=str)
def test_threads_call_at_once_on_streams_of_their_own(mask_device):
    def check(dtype):
        with torch.cuda.stream(torch.cuda.Stream(GPU)):
            for case in cases(dtype, 50):
                case.check(functools.partial(guided.apply_bitmask, kernel="gpu"), GPU, mask_device)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(check, DTYPES * 2))


def test_a_new_thread_whose_first_use_of_the_gpu_is_the_call():
    logits, bitmask = torch.zeros((1, 2), device=GPU), torch.tensor([[1]], device=GPU).int()
    guided.warm_up(GPU, kernel="gpu")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(guided.apply_bitmask, logits, bitmask).result()
    assert logits.tolist() == [[0, -math.inf]]
    test_the_first_kernel_in_the_chain_is_chosen()


@pytest.mark.parametrize("kernel", ["gpu", "torch"])
def test_a_replayed_graph_reads_the_bitmask_afresh(kernel):
    guided.warm_up(GPU, kernel=kernel)
    logits, bitmask = torch.zeros((1, 3), device=GPU), torch.tensor([[0]], device=GPU).int()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        logits.zero_()
        guided.apply_bitmask(logits, bitmask, kernel=kernel)
        with pytest.raises(guided.GuidedError, match="keep the bitmask on the GPU"):
            guided.apply_bitmask(logits, np.ones((1, 1), dtype=np.int32), kernel=kernel)
    for word, expected in (0b101, [0, -math.inf, 0]), (0b010, [-math.inf, 0, -math.inf]):
        bitmask.fill_(word)
        graph.replay()
        assert logits.tolist() == [expected]


@pytest.mark.parametrize("rows", [None, range(6)])
def test_each_steps_masks_arrive_while_the_gpu_is_behind(rows):
    random, bitmask, sent = np.random.default_rng(0), guided.allocate_bitmask(6, 8), []
    guided.warm_up(GPU)
    steps = torch.zeros((50, 6, 8), device=GPU)
    torch.cuda._sleep(200_000_000)
    for logits in steps:
        bitmask[random.random(6) < 0.4] = random.integers(256)
        guided.apply_bitmask(logits, bitmask, rows)
        sent.append(bitmask >> np.arange(8) & 1)
    assert (steps == 0).int().tolist() == np.array(sent).tolist()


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
