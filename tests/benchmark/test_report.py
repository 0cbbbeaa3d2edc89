"""The report's arithmetic, on made-up times."""

import pytest

from benchmarks.common.report import format_failures, format_report, summarise_times
from benchmarks.common.results import EngineResult, Outcome, SchemaResult


def passed(first_mask_ns, *step_ns):
    return SchemaResult(first_mask_ns=first_mask_ns, step_ns=list(step_ns))


def results(peer_run="monday"):
    ours = {"both": passed(1000, [2000]), "ours": passed(10**9, [10**9])}
    theirs = {"both": passed(5000, [6000]), "ours": SchemaResult(Outcome.REFUSED, "no\nreason")}
    return [
        EngineResult("guided", "1", "monday", 0, ours),
        EngineResult("peer", "2", peer_run, 0, theirs),
    ]


def test_steps_are_pooled_over_schemas():
    schemas = [passed(1000, [1000, 2000], [10_000]), passed(9000, [3000]), passed(2000)]
    figures = summarise_times(schemas)
    assert figures["first mask, p50"] == 2
    assert figures["step, mean"] == 4
    assert figures["step, p50"] == 2.5
    assert figures["step, mean over each schema's first text"] == 2


def test_no_measurements_give_no_figures():
    assert summarise_times([]) == {}


def test_ratios_cover_only_the_schemas_that_both_pass():
    report = " ".join(format_report(results()).split())
    assert "| first mask, p50 | 1.0 | 5.0 | 5.00 |" in report
    assert "| step, mean | 2.0 | 6.0 | 3.00 |" in report


def test_figures_from_different_runs_are_flagged():
    assert "NOT from one run" in format_report(results(peer_run="tuesday"))
    assert "NOT from one run" not in format_report(results())


def test_the_floor_and_peak_memory_are_reported():
    ours, peer = results()
    ours.floor_ns, ours.imported_bytes = 250, 100_000_000
    ours.schemas["both"].peak_bytes, ours.schemas["ours"].peak_bytes = 130_000_000, 120_000_000
    report = " ".join(format_report([ours, peer]).split())
    assert "one row copy, is 0.25 µs" in report
    assert "| guided | 130 | 100 | 30 |" in report
    assert "| peer | 0 |" not in report


def test_the_chart_is_small_and_repeatable(tmp_path):
    pytest.importorskip("matplotlib", reason="it comes with the bench extra")
    from benchmarks.masks.chart import draw_chart

    for name in ("a.svg", "b.svg"):
        draw_chart(results(peer_run="tuesday"), tmp_path / name)
    chart = (tmp_path / "a.svg").read_text(encoding="utf-8")
    assert chart == (tmp_path / "b.svg").read_text(encoding="utf-8")
    assert len(chart) < 40_000
    assert ">peer 2<" in chart
    assert "1 schemas that every engine passes, separate runs" in chart


def test_failures_are_listed_one_a_line():
    lines = format_failures(results()[1]).splitlines()
    assert lines == ["Failures of peer: 1", "- refused: ours: no reason"]


def test_results_survive_saving(tmp_path):
    peer = results()[1]
    peer.save(tmp_path / "peer.json")
    assert EngineResult.load(tmp_path / "peer.json") == peer
