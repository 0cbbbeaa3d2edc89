"""Every kernel gives the same bits as a loop over the tokens."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from guided.kernels import allocate_bitmask, apply_bitmask, torch_kernel
from guided.kernels.arguments import check_arguments

DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
AWKWARD_VALUES = [math.nan, -math.nan, math.inf, -math.inf, 0.0, -0.0, 1.5, -65504.0, 6e-8]

# Each maps a [rows, 2, 2 * width] block to [rows, width] logits that share its memory.
LAYOUTS = {
    "last position": lambda block: block[:, -1, : block.shape[2] // 2],
    "every other token": lambda block: block[:, 0, ::2],
    "contiguous": lambda block: block.view(4, block.shape[0], block.shape[2] // 2)[1],
    "transposed": lambda block: block.view(4, block.shape[2] // 2, block.shape[0])[1].T,
}


def apply_to_numpy(logits, bitmask, rows):
    apply_bitmask(logits.numpy(), bitmask, rows)


def apply_with_torch_ops(logits, bitmask, rows):
    torch_kernel.apply_tensor_ops(*check_arguments(logits, bitmask, rows))


def apply_by_loop(logits, bitmask, rows):
    for row in range(len(logits)) if rows is None else rows:
        words = bitmask[row].tolist()
        banned = [
            token
            for token in range(logits.shape[1])
            if token // 32 >= len(words) or not words[token // 32] >> token % 32 & 1
        ]
        logits[row, banned] = -math.inf


@st.composite
def bitmasks(draw, height):
    width = draw(st.integers(1, 4))
    word = st.sampled_from([0, -1, 1, -(2**31)]) | st.integers(-(2**31), 2**31 - 1)
    words = draw(st.lists(word, min_size=height * width, max_size=height * width))
    array = np.array(words, dtype=np.int32).reshape(height, width)
    reversed_view = array[::-1, ::-1]
    read_only = np.broadcast_to(array, array.shape)
    return draw(st.sampled_from([array, reversed_view, read_only, torch.from_numpy(array)]))


@pytest.mark.parametrize(
    ("kernel", "dtype"),
    [
        (kernel, dtype)
        for kernel in (apply_bitmask, apply_to_numpy, apply_with_torch_ops)
        for dtype in DTYPES
        if (kernel, dtype) != (apply_to_numpy, torch.bfloat16)
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    data=st.data(),
    height=st.integers(1, 4),
    width=st.integers(0, 140),
    layout=st.sampled_from(sorted(LAYOUTS)),
    seed=st.integers(0, 1000),
)
def test_kernel_equals_the_reference(kernel, dtype, data, height, width, layout, seed):
    bitmask = data.draw(bitmasks(height))
    rows = data.draw(st.none() | st.lists(st.integers(0, height - 1), max_size=5))
    values = np.random.default_rng(seed).choice(AWKWARD_VALUES, size=(height, 2, 2 * width))
    block = torch.tensor(values).to(dtype)
    expected = block.clone()

    kernel(LAYOUTS[layout](block), bitmask, rows)
    apply_by_loop(LAYOUTS[layout](expected), bitmask, rows)

    # The whole block, so that a write outside the logits shows too.
    integers = getattr(torch, f"int{8 * block.element_size()}")
    assert torch.equal(block.view(integers), expected.view(integers))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    share=st.sampled_from([0, 0.001, 0.5, 0.96, 0.999, 1]),
    width=st.integers(2000, 2100),
    layout=st.sampled_from(sorted(LAYOUTS)),
    negative_nans=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_every_cpu_method_equals_the_reference(dtype, share, width, layout, negative_nans, seed):
    """The density picks the method, and so does a mask that repeats and then changes by a bit."""
    random = np.random.default_rng(seed)
    allowed = np.tile(random.random(2048) < share, (8, 1))
    allowed[6, random.integers(2000)] ^= True
    bitmask = np.packbits(allowed, axis=1, bitorder="little").view("<i4")
    # Any pattern of bits, signalling NaNs included.
    noise = random.integers(256, size=(8, 2, 2 * width * dtype.itemsize), dtype=np.uint8)
    block = torch.from_numpy(noise).view(dtype)
    if not negative_nans:
        block[block.isnan() & block.signbit()] = math.inf
    expected = block.clone()

    apply_bitmask(LAYOUTS[layout](block), bitmask)
    banned = torch.from_numpy(~np.pad(allowed, ((0, 0), (0, 100)))[:, :width])
    integers = getattr(torch, f"int{8 * dtype.itemsize}")
    minus_infinity = torch.tensor(-math.inf, dtype=dtype).view(integers)
    LAYOUTS[layout](expected.view(integers)).masked_fill_(banned, minus_infinity)

    assert torch.equal(block.view(integers), expected.view(integers))


@pytest.mark.parametrize("zeros", [np.zeros, torch.zeros])
@pytest.mark.parametrize("logits_shape", [(3,), (1, 3)])
@pytest.mark.parametrize("bitmask_shape", [(1,), (1, 1)])
def test_one_row_needs_no_batch_dimension(zeros, logits_shape, bitmask_shape):
    logits = zeros(logits_shape)
    apply_bitmask(logits, np.full(bitmask_shape, 0b101, dtype=np.int32))
    assert logits.flatten().tolist() == [0, -math.inf, 0]


@pytest.mark.parametrize("rows", [[1], range(1, 2), iter([1]), np.array([1]), torch.tensor([1])])
def test_rows_may_be_any_collection_and_the_bitmask_may_have_spare_ones(rows):
    logits = torch.zeros(2, 1)
    apply_bitmask(logits, np.zeros((8, 1), dtype=np.int32), rows)
    assert logits.tolist() == [[0], [-math.inf]]


def test_gradients_do_not_flow_through_banned_tokens():
    weights = torch.ones(3, requires_grad=True)
    logits = weights * 2
    apply_bitmask(logits, np.array([0b101], dtype=np.int32))
    logits.backward(torch.ones(3))
    assert logits.tolist() == [2, -math.inf, 2]
    assert weights.grad.tolist() == [2, 0, 2]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_logits_made_in_inference_mode(dtype):
    with torch.inference_mode():
        logits = torch.zeros(2, dtype=dtype)
    apply_bitmask(logits, np.array([0b10], dtype=np.int32))
    assert logits.tolist() == [-math.inf, 0]


@pytest.mark.parametrize(("size", "words"), [(1, 1), (32, 1), (33, 2), (128_256, 4008)])
def test_a_new_bitmask_allows_every_token(size, words):
    bitmask = allocate_bitmask(2, size)
    logits = np.ones((2, size), dtype=np.float32)
    apply_bitmask(logits, bitmask)
    assert (bitmask.shape, bitmask.dtype) == ((2, words), np.int32)
    assert (logits == 1).all()
