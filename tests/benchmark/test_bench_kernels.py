"""The kernel benchmark's verdicts. No test here depends on a timing."""

import sys

import pytest
import torch

import guided
from benchmarks.kernels import command
from benchmarks.kernels.command import judge
from benchmarks.kernels.contenders import drop_broken
from benchmarks.kernels.timing import Cell, least_traffic

QUICKLY = ["--size", "64", "--seconds", "0", "--dtypes", "fp32"]


@pytest.fixture(autouse=True)
def without_peers(monkeypatch):
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)
    for name in ("xgrammar", "llguidance"):
        monkeypatch.setitem(sys.modules, name, None)


def test_the_cpu_targets():
    cells = [
        Cell("fp32", 1, "sparse", False, {"guided": 1, "xgrammar": 8}),
        Cell("fp32", 1, "dense", False, {"guided": 4, "xgrammar": 2}),
        Cell("fp32", 1, "dense", True, {"guided": 1, "xgrammar": 1}),
    ]
    targets = judge(cells, on_gpu=False)
    assert [target.measured for target in targets] == pytest.approx([2, 0.5, 1])
    assert str(targets[0]) == "worst over XGrammar: 2.00, limit 1.5: MISSED"


def test_a_gpu_is_held_to_the_quicker_rival_and_a_missing_one_is_no_pass():
    times = {"guided": 6, "xgrammar cuda": 3, "xgrammar triton": 12, "floor": 4}
    cells = [Cell("fp32", 256, "half", False, times)]
    assert [target.measured for target in judge(cells, on_gpu=True)] == [2, 1.5]
    cells.append(Cell("fp32", 1, "half", False, {"guided": 6, "floor": 1}))
    assert str(judge(cells, on_gpu=True)[0]) == "worst over XGrammar: not measured"


def test_a_wrong_kernel_is_not_timed():
    kernels = {"guided": guided.apply_bitmask, "idle": lambda logits, mask: None}
    drop_broken(kernels, torch.zeros(1, 32), torch.arange(32)[None] < 5)
    assert list(kernels) == ["guided"]


def test_the_floor_counts_whole_sectors():
    allowed = torch.arange(32)[None] < 12  # One sector allowed, one mixed and two banned.
    assert least_traffic(allowed, element_size=4) == 4 + 2 * 32 + 2 * 32


def test_every_cell_is_reported_and_an_absent_peer_is_not_measured(capsys):
    assert command.main(QUICKLY) == 0
    report = capsys.readouterr().out
    assert report.count("| fp32 ") == 12
    assert "xgrammar: not measured, since it is not installed" in report
    assert ": met" not in report


def test_a_missed_target_has_a_status_of_its_own(monkeypatch):
    monkeypatch.setattr(command, "judge", lambda cells, on_gpu: [command.Target("any", 2, 1)])
    assert command.main(QUICKLY) == 3


def test_it_fails_if_guided_gives_wrong_results(capsys, monkeypatch):
    monkeypatch.setattr(guided, "apply_bitmask", lambda logits, mask: None)
    assert command.main(QUICKLY) == 1
    assert "guided: not measured, since it gives wrong results" in capsys.readouterr().out
