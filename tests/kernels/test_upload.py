"""What is sent to a GPU, seen by standing in for the two torch calls that need one."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from gpu_cases import BITMASK_FORMS
from guided.kernels.upload import _from_device, upload

GPU = torch.device("cuda:1")
WORDS = np.arange(12, dtype=np.int32).reshape(4, 3)


def logits_on_gpu(tokens=96):
    return SimpleNamespace(shape=(4, tokens), device=GPU)


@pytest.fixture
def copies(monkeypatch):
    """Records each copy. Its result shares memory with its source, as if it had not run yet."""
    record, pinned = [], set()
    empty = torch.empty

    def allocate(*shape, pin_memory, **options):
        tensor = empty(*shape, **options)
        if pin_memory:
            pinned.add(tensor.data_ptr())
        return tensor

    def copy(tensor, device, non_blocking=False):
        # Only a copy from pinned memory is sure to leave the host free.
        record.append((tensor.numel(), device, non_blocking and tensor.data_ptr() in pinned))
        return tensor

    monkeypatch.setattr(torch, "empty", allocate)
    monkeypatch.setattr(torch.Tensor, "to", copy)
    return record


@pytest.mark.parametrize("form", BITMASK_FORMS.values(), ids=BITMASK_FORMS)
def test_all_rows_take_one_copy_that_is_not_waited_for(copies, form):
    masks = upload(logits_on_gpu(), form(WORDS), None)
    assert copies == [(12, GPU, True)]
    assert (masks.words.tolist(), masks.rows, masks.slots) == (WORDS.tolist(), None, 4)


@pytest.mark.parametrize("form", BITMASK_FORMS.values(), ids=BITMASK_FORMS)
def test_chosen_rows_travel_with_their_masks_alone(copies, form):
    masks = upload(logits_on_gpu(), form(WORDS), [1, 3])
    assert copies == [(2 + 6, GPU, True)]
    assert (masks.words.tolist(), masks.rows.tolist()) == (WORDS[[1, 3]].tolist(), [1, 3])
    assert (masks.slots, masks.by_row) == (2, False)


def test_words_beyond_the_logits_stay_behind(copies):
    assert upload(logits_on_gpu(tokens=33), WORDS, None).words.tolist() == WORDS[:, :2].tolist()
    assert copies == [(8, GPU, True)]


@pytest.mark.parametrize("rows", [None, [0, 1, 2, 3]])
def test_refilling_the_bitmask_does_not_change_a_queued_copy(copies, rows):
    bitmask = WORDS.copy()
    first = upload(logits_on_gpu(), bitmask, rows)
    bitmask[:] = -1
    upload(logits_on_gpu(), bitmask, rows)
    assert first.words.tolist() == WORDS.tolist()


def test_a_bitmask_already_on_the_device_is_used_where_it_is():
    bitmask = torch.from_numpy(WORDS)[:, :2]
    masks = _from_device(bitmask, [1, 3], bitmask.device)
    assert masks.words.data_ptr() == bitmask.data_ptr()
    assert (masks.rows.tolist(), masks.by_row) == ([1, 3], True)
