"""A wrong argument gives a clear error, before anything is written."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from guided.errors import GuidedError
from guided.kernels import allocate_bitmask, apply_bitmask

BAN_ALL = np.zeros((2, 1), dtype=np.int32)


@pytest.mark.parametrize(
    ("logits", "message"),
    [
        ([[0.0], [0.0]], "logits must be a NumPy array or a torch tensor, not list"),
        (np.zeros((2, 4), dtype=np.int32), "logits must have dtype .*, not int32"),
        (np.zeros((2, 4), dtype=np.dtype("f4").newbyteorder()), "logits must have dtype"),
        (torch.zeros(2, 4, dtype=torch.complex64), "logits must have dtype"),
        (torch.zeros(2, 3, 4), r"1 or 2 dimensions, not shape \(2, 3, 4\)"),
        (torch.tensor(0.0), "1 or 2 dimensions"),
        (torch.zeros(3, 4), r"logits has 3 row\(s\) but bitmask has 2"),
        (torch.zeros(2, 4).to_sparse(), "dense"),
        (torch.zeros(4).expand(2, 4), "share memory"),
        (np.frombuffer(bytes(64)).reshape(2, 4), "read-only"),
        (torch.zeros(2, 4, requires_grad=True), "requires grad"),
        (torch.zeros(2, 3, 4, requires_grad=True)[:, -1], "requires grad"),
    ],
)
def test_wrong_logits(logits, message):
    with pytest.raises(GuidedError, match=message):
        apply_bitmask(logits, BAN_ALL)


@pytest.mark.parametrize("zeros", [np.zeros, torch.zeros])
@pytest.mark.parametrize(
    ("bitmask", "rows", "message"),
    [
        (None, None, "bitmask must be a NumPy array or a torch tensor"),
        (BAN_ALL.astype(np.int64), None, "bitmask must have dtype int32, not int64"),
        (torch.zeros(2, 4, dtype=torch.bool), None, "bitmask must have dtype int32"),
        (BAN_ALL[None], None, "bitmask must have 1 or 2 dimensions"),
        (BAN_ALL[:, :0], None, "bitmask has no words"),
        (BAN_ALL[0], None, "but bitmask has 1"),
        (BAN_ALL, [0, 2], "rows holds 2, but logits has 2"),
        (BAN_ALL[:1], [0, 1], "rows holds 1, but bitmask has 1"),
        (BAN_ALL, [0, -1], "at least 0, not -1"),
        (BAN_ALL, [0, 1.0], "integer"),
        (BAN_ALL, torch.tensor([True, False]), "integer"),
        (BAN_ALL, np.array([[0, 1]]), "integer"),
        (BAN_ALL, 1, "list of row numbers"),
    ],
)
def test_wrong_bitmask_or_rows_leave_the_logits_alone(zeros, bitmask, rows, message):
    logits = zeros((2, 4))
    with pytest.raises(GuidedError, match=message):
        apply_bitmask(logits, bitmask, rows)
    assert not logits.any()


@pytest.mark.parametrize(
    ("rows", "size", "name"), [(-1, 8, "rows"), (1.0, 8, "rows"), (1, 0, "size"), (1, None, "size")]
)
def test_wrong_bitmask_dimensions(rows, size, name):
    with pytest.raises(GuidedError, match=f"{name} must be an integer"):
        allocate_bitmask(rows, size)


def test_masking_numpy_logits_does_not_load_torch():
    script = (
        "import sys, numpy\n"
        "from guided.kernels import allocate_bitmask, apply_bitmask\n"
        "apply_bitmask(numpy.zeros((1, 8)), allocate_bitmask(1, 8), rows=[0])\n"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
