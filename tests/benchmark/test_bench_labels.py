"""The measures of `scripts/bench labels`, on cases small enough to work out by hand."""

import pytest

from benchmarks.answers.labels import auroc, calibration_error, measure


def test_auroc_counts_pairs_and_half_of_each_tie():
    assert auroc([0.9, 0.5, 0.5, 0.7], [True, True, False, False]) == 2.5 / 4


def test_the_calibration_error_is_the_mean_gap_of_the_bins():
    assert calibration_error([0.5, 0.5, 1.0, 0.9], [True, False, False, True]) == pytest.approx(
        0.225
    )


def test_the_first_messages_of_each_label_are_scored():
    def always_a(texts, labels):
        assert (texts, labels) == (["a1", "a2", "b1"], ["a", "b"])
        return [{"a": 0.75, "b": 0.25}] * 3

    row = measure("m", always_a, {"a": ["a1", "a2", "a3"], "b": ["b1"]}, 2)
    assert row[:6] == ["m", "2", "3", "66.7%", "0.08", "0.50"]
