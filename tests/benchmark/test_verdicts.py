"""The benchmark notices every way in which an engine can fail, and carries on."""

from contextlib import closing

import pytest

from benchmark.faulty_engine import FaultyEngine, UninstalledEngine
from benchmarks.common.corpus import EOS_TOKEN_ID, Case, Text, load_encoding
from benchmarks.common.replay import replay
from benchmarks.common.results import Outcome, SchemaResult
from benchmarks.common.worker import SetUpError, Worker


def make_case(fault, valid=True):
    return Case("case.json", fault, "", [Text(valid, [*load_encoding().encode("1"), EOS_TOKEN_ID])])


@pytest.fixture(scope="module")
def engine():
    return FaultyEngine(load_encoding())


@pytest.mark.parametrize(
    ("fault", "valid", "outcome", "cause"),
    [
        (None, True, Outcome.PASSED, ""),
        (None, False, Outcome.INVALID_ACCEPTED, "test 0"),
        ("never end", True, Outcome.VALID_REJECTED, "'<|eot_id|>' after '1'"),
        ("never end", False, Outcome.PASSED, ""),
        ("refuse", True, Outcome.REFUSED, "not supported"),
        ("raise", True, Outcome.CRASHED, "KeyError at faulty_engine.py"),
        ("contradict the mask", False, Outcome.CRASHED, "advancing rejects"),
    ],
)
def test_outcome(engine, fault, valid, outcome, cause):
    result = replay(engine, make_case(fault, valid))
    assert result.outcome is outcome
    assert cause in result.cause


def test_no_other_failure_hides_an_accepted_invalid_text():
    result = SchemaResult()
    for outcome in (Outcome.VALID_REJECTED, Outcome.INVALID_ACCEPTED, Outcome.REFUSED):
        result.fail(outcome, "")
    assert result.outcome is Outcome.INVALID_ACCEPTED


@pytest.mark.parametrize(
    ("fault", "time_limit", "outcome"),
    [("exit", 60, Outcome.CRASHED), ("hang", 0.1, Outcome.TIMED_OUT)],
)
def test_a_lost_process_costs_one_schema(fault, time_limit, outcome):
    with closing(Worker(FaultyEngine)) as worker:
        assert worker.replay(make_case(fault), time_limit).outcome is outcome
        assert worker.replay(make_case(None), time_limit=60).outcome is Outcome.PASSED


def test_an_engine_that_cannot_start_says_why():
    with pytest.raises(SetUpError, match="No module named 'faulty'"):
        Worker(UninstalledEngine)
