"""The kernel benchmark's verdicts. No test here depends on a timing."""

import math

import torch

import guided
from benchmarks import kernels as bench_kernels
from benchmarks.kernels import Cell, drop_broken, judge, least_traffic


def test_the_cpu_targets():
    cells = [
        Cell("fp32", 1, "sparse", False, {"guided": 1, "xgrammar": 8}),
        Cell("fp32", 1, "dense", False, {"guided": 4, "xgrammar": 2}),
        Cell("fp32", 1, "dense", True, {"guided": 1, "xgrammar": 1}),
    ]
    assert [round(measured, 6) for _, measured, _ in judge(cells, on_gpu=False)] == [2, 0.5, 1]


def test_a_gpu_is_held_to_the_quicker_rival_and_a_missing_one_is_no_pass():
    times = {"guided": 6, "xgrammar cuda": 3, "xgrammar triton": 12, "floor": 4}
    cells = [Cell("fp32", 256, "half", False, times)]
    assert [measured for _, measured, _ in judge(cells, on_gpu=True)] == [2, 1.5]
    cells.append(Cell("fp32", 1, "half", False, {"guided": 6, "floor": 1}))
    assert math.isnan(judge(cells, on_gpu=True)[0][1])


def test_a_wrong_kernel_is_not_timed():
    kernels = {"guided": guided.apply_bitmask, "idle": lambda logits, mask: None}
    drop_broken(kernels, torch.zeros(1, 32), torch.arange(32)[None] < 5)
    assert list(kernels) == ["guided"]


def test_the_floor_counts_whole_sectors():
    allowed = torch.arange(32)[None] < 12  # One sector allowed, one mixed and two banned.
    assert least_traffic(allowed, element_size=4) == 4 + 2 * 32 + 2 * 32


def test_every_cell_is_reported(capsys, monkeypatch):
    kernels = {"guided": guided.apply_bitmask}
    monkeypatch.setattr(bench_kernels, "find_kernels", lambda device, compiled: kernels)
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)
    status = bench_kernels.main(["--size", "64", "--seconds", "0", "--dtypes", "fp32"])
    assert (status, capsys.readouterr().out.count("| fp32 |")) == (1, 12)
