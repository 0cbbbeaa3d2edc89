"""What is sent to a device. Main memory, or torch's device without values, stands in for it."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from gpu_cases import BITMASK_FORMS
from guided.kernels.upload import upload

WORDS = np.arange(15, dtype=np.int32).reshape(5, 3)
LOGITS = torch.zeros(5, 96)
every_form = pytest.mark.parametrize("form", BITMASK_FORMS.values(), ids=BITMASK_FORMS)


class Traffic(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.copies = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function is torch.ops.aten._to_copy.default:
            self.copies.append(args[0].numel())
        return function(*args, **(kwargs or {}))


@every_form
@pytest.mark.parametrize("rows", [None, [1, 3]])
def test_each_slot_has_its_rows_mask_in_adjacent_words(form, rows):
    masks = upload(LOGITS, form(WORDS), rows)
    assert masks.words.tolist() == WORDS[rows or slice(None)].tolist()
    assert masks.words.stride(1) == 1
    assert (masks.rows if rows is None else masks.rows.tolist()) == rows


@every_form
@pytest.mark.parametrize(("rows", "size"), [(None, 15), ([1, 3], 2 + 6)])
def test_one_copy_carries_the_chosen_rows_and_no_others(form, rows, size):
    logits, bitmask = LOGITS.to("meta"), form(WORDS)
    with Traffic() as traffic:
        upload(logits, bitmask, rows)
    assert traffic.copies == [size]


@pytest.mark.parametrize("rows", [None, [0, 1, 2, 3, 4]])
def test_neither_a_refill_nor_the_next_call_changes_what_was_sent(rows):
    bitmask = WORDS.copy()
    masks = upload(LOGITS, bitmask, rows)
    bitmask[:] = -1
    upload(LOGITS, bitmask, rows)
    assert masks.words.tolist() == WORDS.tolist()


def test_a_bitmask_already_on_the_device_is_used_where_it_is():
    bitmask = torch.from_numpy(WORDS)[:, :2]
    assert upload(LOGITS, bitmask, None).words is bitmask
