"""Tensors that have no memory of their own, which a raw launch would take for a null pointer."""

import math
import os

import numpy as np
import pytest
import torch
import torch.distributed
import torch.multiprocessing
from torch._subclasses import FakeTensorMode
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor

import guided
from guided.kernels.arguments import has_own_memory

BITMASK = np.array([[0b101, 1 << 4], [-1, 0], [0, 3]], dtype=np.int32)


def mask_on_one_rank(rank, store):
    torch.distributed.init_process_group("gloo", f"file://{store}", world_size=2, rank=rank)
    mesh = init_device_mesh("cpu", (2,))
    for placement in (Replicate(), Shard(0), Shard(1)):
        for rows in (None, [0, 2]):
            expected = torch.arange(3 * 41.0).view(3, 41)
            logits = distribute_tensor(expected.clone(), mesh, [placement])
            guided.apply_bitmask(expected, BITMASK, rows)
            guided.apply_bitmask(logits, BITMASK, rows)
            assert torch.equal(logits.full_tensor(), expected)
    assert not has_own_memory(logits[1:])
    with pytest.raises(guided.GuidedError, match=r"forced, but .* DTensor that has no memory"):
        guided.apply_bitmask(logits, BITMASK, kernel="triton")
    with pytest.raises(guided.GuidedError, match="bitmask is a DTensor with no memory"):
        guided.apply_bitmask(expected, distribute_tensor(torch.from_numpy(BITMASK), mesh))
    torch.distributed.barrier()
    os._exit(0)  # Now and then, gloo's threads abort an interpreter that is shutting down.


@pytest.mark.toolchain
def test_a_dtensor_is_masked_shard_by_shard(tmp_path):
    torch.multiprocessing.spawn(mask_on_one_rank, (tmp_path / "store",), nprocs=2)


def test_other_tensors_without_memory_are_told_from_those_with():
    with FakeTensorMode():
        fake = torch.zeros(3)
    assert not any(map(has_own_memory, (fake, torch.zeros(3, device="meta")[1:])))
    assert all(map(has_own_memory, (torch.zeros(3)[1:], torch.nn.Parameter(torch.zeros(3)))))


def test_a_tensor_under_vmap_is_masked():
    def mask(logits):
        assert not has_own_memory(logits)
        guided.apply_bitmask(logits, BITMASK[0])
        return logits

    assert torch.vmap(mask)(torch.zeros(2, 3)).tolist() == [[0, -math.inf, 0]] * 2
