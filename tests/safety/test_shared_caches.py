"""No eviction, thread or interrupt changes a mask, and no output keeps all that it has passed."""

import gc
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

import guided
from budgets import needed
from driving import advances_over, small_vocabulary
from guided.fsm.language import ParserState
from guided.util import ageing, memo, work
from safety_cases import MAKERS, cold_vocabulary, forget_automata, limited, masks_on_a_walk

ROUNDS = 1

each_kind = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


def walks_of(make, count):
    """The arguments of some walks, and their masks on an index of their own."""
    index = guided.compile(make(), cold_vocabulary())
    least = needed(index)
    walks = [(seed, least + seed if seed % 2 else None) for seed in range(count)]
    return walks, [masks_on_a_walk(index, *walk) for walk in walks]


@each_kind
def test_eviction_changes_no_mask(make, monkeypatch):
    walks, expected = walks_of(make, 6)
    monkeypatch.setattr(memo, "INSTALMENT", 2_000)
    with limited(cache_bytes=300_000):
        index = guided.compile(make(), cold_vocabulary())
        assert [masks_on_a_walk(index, *walk) for walk in walks[::-1]] == expected[::-1]


@each_kind
@pytest.mark.parametrize("turns", [1, 2, ageing.IDLE_TURNS + 2])
def test_ageing_changes_no_mask(make, turns):
    walks, expected = walks_of(make, 4)
    index = guided.compile(make(), cold_vocabulary())
    for walk, masks in zip(walks, expected, strict=True):
        assert masks_on_a_walk(index, *walk) == masks
        for _ in range(turns):
            ageing.take_turn()


@each_kind
@pytest.mark.parametrize("cache_bytes", [1_000_000, 1_000_000_000])
def test_sixteen_threads_get_the_masks_that_one_gets(make, cache_bytes):
    walks, expected = walks_of(make, 16)
    vocabulary, interval = cold_vocabulary(), sys.getswitchinterval()
    forget_automata()
    sys.setswitchinterval(1e-5)

    def run(walk):
        if walk[0] % 4 == 3:
            ageing.take_turn()
        return masks_on_a_walk(guided.compile(make(), vocabulary), *walk)

    try:
        with limited(cache_bytes=cache_bytes), ThreadPoolExecutor(16) as pool:
            assert list(pool.map(run, walks)) == expected
    finally:
        sys.setswitchinterval(interval)


def interrupted(function, lines):
    """Whether `function` was interrupted, after so many of the library's lines."""

    def trace(frame, event, argument):
        nonlocal lines
        if event == "call":
            # Python itself ignores an interrupt in a finaliser.
            is_ours = frame.f_globals.get("__name__", "").startswith("guided")
            return trace if is_ours and "__del__" not in callers(frame, 5) else None
        if event == "line" and (lines := lines - 1) == 0:
            raise KeyboardInterrupt
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        function()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous)
    return False


def callers(frame, count):
    while frame and (count := count - 1):
        yield frame.f_code.co_name
        frame = frame.f_back


@each_kind
def test_an_interrupt_leaves_the_caches_good(make):
    walks, expected = walks_of(make, 2)
    rng = random.Random(0)
    for _ in range(ROUNDS):
        forget_automata()
        vocabulary, kept = cold_vocabulary(), []

        def run(vocabulary=vocabulary, kept=kept):
            if not kept:
                kept.append(guided.compile(make(), vocabulary))
            return [masks_on_a_walk(kept[0], *walk) for walk in walks]

        # Each try gets further on what the last has left behind.
        lines = 1
        while interrupted(run, lines):
            assert work.METER.task is None
            lines += rng.randint(1, 20 + lines // 4)
        assert run() == expected


def test_an_interrupted_eviction_is_finished_by_the_next():
    for lines in range(1, 14):
        account, memos = memo.CacheAccount(memo.STATES), [{}, {}, {}]
        for each in memos:
            account.store(each, 1, 1, 1)
        interrupted(account.evict, lines)
        account.evict()
        assert memos == [{}, {}, {}]


def test_all_accounts_together_stay_within_their_share():
    with limited(cache_bytes=8_000_000):
        accounts = [(memo.CacheAccount(memo.STATES), {}) for _ in range(10)]
        for key in range(500):
            for account, entries in accounts:
                account.store(entries, key, key, 10_000)
        slack = len(accounts) * memo.INSTALMENT
        assert 0 < 10_000 * sum(len(each) for _, each in accounts) <= memo.STATES.limit + slack


LONG_OUTPUTS = {
    "array": (guided.JsonSchema({"items": {"type": "object"}, "maxItems": 10**6}), b"[", b"{},"),
    "repeat": (guided.Repeat(guided.Repeat(guided.Regex("(ba)?"), 0, 10**6) + "."), b"", b"ba"),
}


@pytest.mark.parametrize(("constraint", "start", "piece"), LONG_OUTPUTS.values(), ids=LONG_OUTPUTS)
def test_a_long_output_lets_go_of_its_past(constraint, start, piece):
    def parsers():
        gc.collect()
        return sum(issubclass(type(each), ParserState) for each in gc.get_objects())

    gc.freeze()  # or each count would go through all that other tests have loaded
    try:
        with limited(cache_bytes=1_000_000):
            matcher = guided.compile(constraint, small_vocabulary()).matcher()
            assert all(map(matcher.advance, start + piece * 8000))
            assert parsers() < 8000
    finally:
        gc.unfreeze()


def test_a_long_key_is_still_told_from_others():
    key = "ab" * 140
    constraint = guided.JsonSchema({"properties": {key: {"const": 1}}}, undeclared_keys=True)
    assert advances_over(constraint, f'{{"{key}":1,"{key}b":2}}')
    assert not advances_over(constraint, f'{{"{key}":2}}')
    assert not advances_over(constraint, f'{{"b{key}":2,"b{key}":2}}')


def test_a_full_cache_is_emptied_in_small_pieces_and_keeps_what_came_since():
    account, entries, sizes = memo.CacheAccount(memo.STATES), {}, []
    with limited(cache_bytes=40_000_000):
        for key in range(150_000):
            account.store(entries, key, key, 200)
            sizes.append(len(entries))
    assert 200 * max(sizes) <= 0.25 * 40_000_000 + memo.INSTALMENT
    assert max(before - after for before, after in pairwise(sizes)) <= memo.INSTALMENT // 30
    assert list(entries) == list(range(150_000 - len(entries), 150_000))
    assert min(sizes[60_000:]) < max(sizes) / 4


def test_another_thread_may_store_at_any_point_of_an_eviction():
    account, entries = memo.CacheAccount(memo.Pool(1)), dict.fromkeys(range(100))
    retired = memo._Retired(account, [entries])

    def store(frame, event, _):
        frame.f_trace_opcodes = True
        entries[object()] = None
        return store

    usual = sys.gettrace()
    sys.settrace(store)
    try:
        retired.drop(10)
    finally:
        sys.settrace(usual)
    assert [key for key in entries if isinstance(key, int)] == list(range(10, 100))


def test_threads_that_retire_an_account_at_once_share_no_memo(monkeypatch):
    account, make = memo.CacheAccount(memo.Pool(1)), memo._Retired
    account.store({}, 1, 2, 0)

    def after_another_thread(*arguments):
        monkeypatch.setattr(memo, "_Retired", make)
        account.retire()
        return make(*arguments)

    monkeypatch.setattr(memo, "_retired", [])
    monkeypatch.setattr(memo, "_Retired", after_another_thread)
    account.retire()
    assert [each for retired in memo._retired for each in retired.memos] == [{1: 2}]
