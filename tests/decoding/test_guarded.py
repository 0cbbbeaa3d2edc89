"""The matcher that latches its first error, held to a plain matcher."""

import dataclasses
import weakref

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import guided
from guided.decoding.guarded import GuardedMatcher, fill_only

END = 256
VOCABULARY = guided.Vocabulary([*(bytes([byte]) for byte in range(256)), None], [END])
DIGITS = guided.compile(guided.Regex("[0-9]+;"), VOCABULARY)
NUMBERS = guided.compile(
    guided.JsonSchema({"type": "array", "items": {"type": "integer"}}), VOCABULARY
)


def new_bitmask(rows=1):
    return guided.allocate_bitmask(rows, VOCABULARY.size)


def tokens_in(words):
    return np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little")).tolist()


def allowed(guard):
    bitmask = new_bitmask(2)
    assert guard.fill(bitmask, 1)
    return tokens_in(bitmask[1])


def replay(tokens, budget):
    """The mask after some tokens, and where the budget first changed one."""
    matcher, bitmask, pressed_at = NUMBERS.matcher(budget), new_bitmask(), None
    for count, token in enumerate(tokens):
        if pressed_at is None and matcher.is_pressed:
            pressed_at = count
        assert matcher.advance(token)
    matcher.fill_bitmask(bitmask)
    return tokens_in(bitmask[0]), pressed_at


DRAFTS = st.lists(st.sampled_from([*b"[111,]x", END, -1]), max_size=4)


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.sampled_from([None, 4, 7]), st.lists(st.tuples(DRAFTS, st.integers(0, 2)), max_size=6))
def test_drafts_and_rollbacks_agree_with_a_replay(budget, steps):
    guard, output = GuardedMatcher(NUMBERS, budget, str, notes_pressure=True), []
    for drafts, undone in [([*b"["], 0), *steps]:
        count = NUMBERS.matcher(budget).count_allowed(output + drafts) - len(output)
        assert guard.valid_prefix(drafts) == drafts[:count]

        bitmask = new_bitmask(6)
        assert guard.fill_with_drafts(bitmask, 1, drafts) == count + 1
        for taken in range(count + 1):
            assert tokens_in(bitmask[1 + taken]) == replay(output + drafts[:taken], budget)[0]
        assert (np.delete(bitmask, range(1, count + 2), axis=0) == -1).all()

        assert guard.extend(drafts) == count
        output += drafts[:count]
        undone = min(undone, len(output))
        guard.rollback(undone)
        del output[len(output) - undone :]
        assert (allowed(guard), guard.pressed_at) == replay(output, budget)
        assert (guard.token_count, guard.failure) == (len(output), None)


@pytest.fixture
def few_parses():
    previous = guided.set_limits(dataclasses.replace(guided.get_limits(), partial_parses=8))
    yield
    guided.set_limits(previous)


RUN = [*b"a" * 200]
FAILURES = {
    "extend": (lambda guard: guard.extend(RUN), 0, "partial_parses"),
    "valid_prefix": (lambda guard: guard.valid_prefix(RUN), [], "partial_parses"),
    "drafts": (lambda guard: guard.fill_with_drafts(new_bitmask(201), 0, RUN), 0, "partial_parses"),
    "fill": (lambda guard: guard.fill(new_bitmask(), 1), False, "row 1 is outside"),
    "rollback": (lambda guard: guard.rollback(1), None, "cannot roll back"),
    "restart": (lambda guard: guard.restart("ten"), None, "must be an integer"),
    "attempt": (lambda guard: guard.attempt(lambda n: 1 / n, 0), None, "division by zero"),
}


@pytest.mark.usefixtures("few_parses")
@pytest.mark.parametrize(("step", "result", "cause"), FAILURES.values(), ids=FAILURES)
def test_the_first_error_is_reported_once_and_nothing_passes_after_it(step, result, cause):
    def report(error):
        reported.append(error)
        return f"because {error}"

    reported, bitmask = [], new_bitmask()
    ambiguous = guided.Grammar('start: "a" | "a" start | start "a" start "b"? | "a" start "c"')
    guard = GuardedMatcher(guided.compile(ambiguous, VOCABULARY), None, report)
    assert step(guard) == result
    assert cause in guard.failure

    guard.fail(ValueError("a later one"))
    guard.restart(100)
    guard.rollback(1000)
    assert (guard.extend([*b"a"]), guard.valid_prefix([*b"a"])) == (0, [])
    assert (guard.fill(bitmask, 0), guard.fill_with_drafts(bitmask, 0, [])) == (False, 0)
    assert [guard.failure] == [f"because {error}" for error in reported]


def test_a_failure_keeps_nothing_of_the_engines_step_alive():
    guard, bitmask = GuardedMatcher(DIGITS, None, str), np.zeros(3)
    reference = weakref.ref(bitmask)
    assert not guard.fill(bitmask, 0)
    del bitmask
    assert reference() is None


def test_a_restart_begins_again_within_another_budget():
    guard = GuardedMatcher(DIGITS, 4, str, notes_pressure=True)
    assert (guard.extend(b"12;"), guard.pressed_at) == (3, 2)
    guard.restart(3)
    assert (guard.token_count, guard.pressed_at) == (0, None)
    assert (guard.extend(b"12"), allowed(guard)) == (1, [*b";"])


def test_only_a_first_token_may_overrun_the_budget_and_only_if_asked():
    index = guided.compile(guided.Regex("(<[0-9]{8}>|a(<[0-9]{8}>)?)?"), VOCABULARY)
    assert GuardedMatcher(index, 4, str).extend(b"<") == 0
    guard = GuardedMatcher(index, 4, str, may_overrun=True)
    assert (guard.valid_prefix([*b"x"]), guard.valid_prefix([*b"a<"])) == ([], [*b"a"])
    assert guard.extend(b"<12345678>>") == 10
    guard.rollback(10)
    assert allowed(guard) == [*b"a", END]
    assert (guard.extend(b"a"), guard.extend(b"<")) == (1, 0)


@pytest.mark.parametrize("token", [0, 31, 32, END])
@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
def test_fill_only_leaves_one_token_in_one_row(wrap, token):
    bitmask = new_bitmask(2)
    fill_only(wrap(bitmask), 1, token)
    assert tokens_in(bitmask[1]) == [token] and (bitmask[0] == -1).all()
