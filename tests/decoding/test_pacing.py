"""The share of time that costly requests get, on a clock that only the test moves."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import guided
from guided.decoding import guarded, pacing
from guided.decoding.pacing import Share, Spending, giving_up_after
from guided.util import work
from guided.util.work import Interrupted
from safety_cases import limited


class Clock:
    def __init__(self):
        self.wall = self.worked = 0.0
        self.on_sleep = lambda: None

    def work(self, seconds):
        self.wall += seconds
        self.worked += seconds

    def sleep(self, seconds):
        self.wall += max(seconds, 1e-6)
        self.on_sleep()


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    readings = {"monotonic": lambda: clock.wall, "thread_time": lambda: clock.worked}
    monkeypatch.setattr(pacing, "time", SimpleNamespace(sleep=clock.sleep, **readings))
    return clock


@work.metered(work.COMPILE)
def compile_for(clock, milliseconds):
    for _ in range(milliseconds):
        clock.work(0.001)
        work.check_work()


@pytest.fixture
def busy(clock):
    share = Share()
    clock.on_sleep = share.note_ordinary
    share.note_ordinary()
    return share


@pytest.mark.parametrize("costly_share", [0.1, 0.5])
def test_costly_compiles_get_their_share_while_others_run(clock, busy, costly_share):
    with limited(costly_share=costly_share):
        for _ in range(10):
            with busy.pacing(lambda: True):
                compile_for(clock, 1000)
    assert clock.worked / clock.wall == pytest.approx(costly_share / 2, rel=0.1)


def test_costly_steps_that_stall_the_scheduler_are_still_owed_for(clock, busy):
    for _ in range(4):  # four requests in one step, in which no ordinary one can be noted
        clock.work(0.6)
        busy.charge(0.6)
    busy.note_ordinary()
    busy.wait(lambda: True)
    assert clock.worked / clock.wall == pytest.approx(0.05, rel=0.2)


def test_alone_they_never_wait(clock):
    with Share().pacing(lambda: True):
        compile_for(clock, 3000)
    assert clock.wall == clock.worked


def test_an_ordinary_compile_never_waits_for_a_costly_one(clock, busy):
    busy.charge(100)
    with busy.pacing(lambda: True):
        compile_for(clock, 9)
    assert clock.wall == clock.worked


def test_work_that_cannot_pause_is_paid_for_afterwards(clock, busy):
    with busy.pacing(lambda: True):
        clock.work(0.8)
    assert clock.wall > 5 and not busy.is_spent


def test_a_compile_that_is_no_longer_wanted_stops_and_frees_the_next(clock, busy):
    with pytest.raises(Interrupted), busy.pacing(lambda: clock.worked < 0.6):
        compile_for(clock, 5000)
    assert clock.worked < 0.61
    with busy.pacing(lambda: True):
        compile_for(clock, 600)


def test_costly_threads_run_one_at_a_time(monkeypatch):
    monkeypatch.setattr(pacing, "_LONGEST_TURN", 60)
    share, awake = Share(), []

    def step(number):
        with share.pacing(lambda: True, is_costly=True):
            awake.append(number)
            time.sleep(0.002)
            seen = list(awake)
            awake.remove(number)
        return seen

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(step, range(24))) == [[number] for number in range(24)]


def test_a_costly_thread_may_wait_for_one_that_comes_after_it():
    share, is_built = Share(), threading.Event()

    def build():
        with share.pacing(lambda: True, is_costly=True):
            is_built.set()

    with ThreadPoolExecutor(1) as threads, share.pacing(lambda: True, is_costly=True):
        threads.submit(build)
        assert is_built.wait(30)


def test_giving_up_passes_through_a_lenient_schema_and_harms_no_later_compile():
    schema = {"properties": {f"k{n}": {"pattern": f"^given up {n}$"} for n in range(300)}}
    with pytest.raises(Interrupted), giving_up_after(0):
        guided.JsonSchema(schema, lenient=True)
    assert not guided.JsonSchema(schema, lenient=True).notes


def test_a_request_is_costly_until_its_tokens_have_paid(busy):
    spending = Spending(busy)
    spending.add(0.005, token_count=0)
    assert not spending.is_costly(0) and not busy.is_spent
    spending.add(0.5, token_count=10_000)
    assert spending.is_costly(10_500) and busy.is_spent
    assert not spending.is_costly(11_000)


def test_all_steps_of_a_request_are_limited_together(clock, monkeypatch):
    monkeypatch.setattr(guarded, "perf_counter", lambda: clock.work(0.3) or clock.wall)
    vocabulary = guided.Vocabulary([b"a", None], [1])
    guard = guarded.GuardedMatcher(guided.compile(guided.Regex("a*"), vocabulary), None, str)
    bitmask = guided.allocate_bitmask(1, 2)
    with limited(request_seconds=1):
        assert [guard.fill(bitmask, 0), guard.extend([0]), guard.fill(bitmask, 0)] == [
            True,
            1,
            True,
        ]
        assert guard.extend([0]) == 0
    assert guard.failure == "the request's steps take over 1 s (Limits.request_seconds)"
