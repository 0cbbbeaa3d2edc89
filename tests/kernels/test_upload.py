"""What is sent to a device. A dispatch mode counts it, with main memory as the device."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from gpu_cases import BITMASK_FORMS
from guided.kernels import upload as module
from guided.kernels.upload import _from_device, upload

WORDS = np.arange(15, dtype=np.int32).reshape(5, 3)
LOGITS = torch.zeros(5, 96)


class Traffic(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.copies, self.allocations = [], 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function is torch.ops.aten.copy_.default:
            self.copies.append(args[1].numel())
        self.allocations += function is torch.ops.aten.empty.memory_format
        return function(*args, **(kwargs or {}))


@pytest.fixture(autouse=True)
def fresh(monkeypatch):
    monkeypatch.setattr(module, "_MIRRORS", module._Mirrors())


def sent(bitmask, rows=None, logits=LOGITS):
    """The traffic of one upload, whose result must be right."""
    with Traffic() as traffic:
        masks = upload(logits, bitmask, rows)
    expected = np.asarray(bitmask)[:, : (logits.shape[1] + 31) // 32]
    chosen = slice(None) if rows is None else rows
    assert masks.words[chosen].tolist() == expected[chosen].tolist()
    assert (masks.rows is None and rows is None) or masks.rows.tolist() == rows
    assert masks.slots == len(rows or expected)
    return traffic


@pytest.mark.parametrize("form", BITMASK_FORMS.values(), ids=BITMASK_FORMS)
def test_all_rows_take_one_copy_and_the_same_again_none(form):
    assert sent(form(WORDS)).copies == [15]
    assert sent(form(WORDS)).copies == []


@pytest.mark.parametrize("changed, size", [([2], 3), ([1, 2], 6), ([0, 3], 2 + 6)])
def test_only_rows_that_changed_are_sent_and_nothing_is_allocated(changed, size):
    bitmask = WORDS.copy()
    sent(bitmask)
    bitmask[changed, 1] = -1
    traffic = sent(bitmask)
    assert (traffic.copies, traffic.allocations) == ([size], 0)


def test_chosen_rows_travel_alone_and_their_numbers_once():
    bitmask = WORDS.copy()
    assert sent(bitmask, [1, 3]).copies == [2 + 6, 2]
    bitmask[0] = bitmask[1] = -1
    assert sent(bitmask, [1, 3]).copies == [3]


def test_words_beyond_the_logits_stay_behind():
    assert sent(WORDS, logits=LOGITS[:, :33]).copies == [10]


def test_any_run_of_calls_leaves_the_right_masks():
    rng = np.random.default_rng(0)
    for _ in range(300):
        height, width = rng.integers(1, 10), rng.integers(1, 8)
        bitmask = rng.integers(0, 2, (height, 1), dtype=np.int32).repeat(width, axis=1)
        rows = np.flatnonzero(rng.random(height) < 0.5).tolist() or None
        sent(bitmask, rows, torch.zeros(height, 32 * width))


def test_a_failed_copy_is_not_taken_for_done(monkeypatch):
    def fail(self, target, *parts):
        target.fill_(7)
        raise MemoryError

    sent(WORDS)
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(module._Staging, "send", fail)
        upload(LOGITS, -WORDS, None)
    sent(WORDS)


def test_buffers_made_in_inference_mode_serve_outside_it():
    with torch.inference_mode():
        sent(WORDS)
    assert sent(-WORDS).copies == [15]


def test_threads_share_no_buffer():
    masks = upload(LOGITS, WORDS, None)
    thread = threading.Thread(target=upload, args=(LOGITS, -WORDS, None))
    thread.start()
    thread.join()
    assert masks.words.tolist() == WORDS.tolist()


@pytest.mark.parametrize("has_run", [True, False])
def test_pinned_memory_is_reused_only_once_its_copy_has_run(has_run, monkeypatch):
    """With stand-ins for the three torch calls that need a GPU."""
    empty, queued = torch.empty, []
    event = SimpleNamespace(query=lambda: has_run, record=lambda stream: None)
    monkeypatch.setattr(torch, "empty", lambda size, pin_memory, **rest: empty(size, **rest))
    monkeypatch.setattr(torch.cuda, "Event", lambda: event)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: None)

    class Target:
        def __len__(self):
            return 2

        def copy_(self, source, non_blocking):
            assert non_blocking
            queued.append(source)

    staging = module._Staging(2, torch.device("cuda:1"))
    for values in ([1, 2], [3, 4]):
        staging.send(Target(), np.array(values))
    assert [each.tolist() for each in queued] == [[3, 4] if has_run else [1, 2], [3, 4]]


def test_a_bitmask_already_on_the_device_is_used_where_it_is():
    bitmask = torch.from_numpy(WORDS)[:, :2]
    masks = _from_device(bitmask, [1, 3], bitmask.device)
    assert masks.words.data_ptr() == bitmask.data_ptr()
    assert masks.rows.tolist() == [1, 3]
