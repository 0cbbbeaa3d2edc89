import copy
import pickle
import random

import numpy as np
import pytest
import torch

import guided
from driving import allowed

A, B, AB, SPECIAL, END, OTHER_END = range(256, 262)
VOCABULARY = guided.Vocabulary(
    [*(bytes([n]) for n in range(256)), b"a", b"b", b"ab", None, b"ab", None], [END, OTHER_END]
)
AT_START = {ord("a"), A, AB}


@pytest.fixture
def matcher():
    return guided.compile(guided.Regex("(ab)+"), VOCABULARY).matcher()


def test_the_mask_follows_the_tokens(matcher):
    assert allowed(matcher, VOCABULARY) == AT_START
    assert matcher.advance(A)
    assert allowed(matcher, VOCABULARY) == {ord("b"), B}
    assert not matcher.can_end
    assert matcher.advance(B)
    assert allowed(matcher, VOCABULARY) == AT_START | {END, OTHER_END}
    assert matcher.can_end
    assert not matcher.is_finished


@pytest.mark.parametrize("token", [B, SPECIAL, END, -1, -3, 262, 10**30])
def test_a_token_that_is_not_allowed_changes_nothing(matcher, token):
    assert matcher.advance(token) is False
    assert allowed(matcher, VOCABULARY) == AT_START


def test_only_the_end_follows_the_end(matcher):
    assert matcher.advance(AB)
    assert matcher.advance(OTHER_END)
    assert matcher.is_finished
    assert allowed(matcher, VOCABULARY) == {END, OTHER_END}
    assert not matcher.advance(A)
    assert matcher.advance(END)


def test_rollback_undoes_tokens_and_the_end(matcher):
    assert all(map(matcher.advance, [A, B, END]))
    matcher.rollback(0)
    assert matcher.is_finished
    matcher.rollback(1)
    assert (matcher.is_finished, matcher.can_end) == (False, True)
    matcher.rollback(2)
    assert allowed(matcher, VOCABULARY) == AT_START


@pytest.mark.parametrize(("n", "cause"), [(2, "only 1"), (-1, "negative"), (0.5, "integer")])
def test_a_bad_rollback_changes_nothing(matcher, n, cause):
    matcher.advance(AB)
    with pytest.raises(guided.GuidedError, match=cause):
        matcher.rollback(n)
    assert matcher.can_end


@pytest.mark.parametrize("fork", [guided.Matcher.fork, copy.copy, copy.deepcopy])
def test_a_fork_goes_its_own_way(matcher, fork):
    matcher.advance(A)
    twin = fork(matcher)
    assert matcher.advance(B)
    twin.rollback(1)
    assert matcher.can_end
    assert allowed(twin, VOCABULARY) == AT_START


def test_rollback_reaches_back_through_forks():
    rng = random.Random(0)
    matchers = [(guided.compile(guided.Regex("(a{5})*"), VOCABULARY).matcher(), 0)]
    for _ in range(500):
        matcher, length = matchers.pop(rng.randrange(len(matchers)))
        if rng.random() < 0.3:
            matchers.append((matcher.fork(), length))
        undone, added = rng.randint(0, min(length, 6)), rng.randint(0, 7)
        matcher.rollback(undone)
        assert matcher.can_end == ((length - undone) % 5 == 0)
        assert all(matcher.advance(A) for _ in range(added))
        matchers.append((matcher, length - undone + added))


def test_token_ids_may_be_numpy_or_torch_scalars(matcher):
    assert matcher.advance(np.int64(A))
    assert matcher.advance(torch.tensor(B))
    with pytest.raises(guided.GuidedError, match="token_id must be an integer"):
        matcher.advance("a")


@pytest.mark.parametrize(
    "bitmask",
    [
        np.full((3, 9), -1, np.int32),
        np.full((3, 12), -1, np.int32),
        np.full((6, 18), -1, np.int32)[::2, ::2],
        torch.full((3, 9), -1, dtype=torch.int32),
    ],
    ids=["numpy", "wider", "strided", "torch"],
)
def test_fill_overwrites_one_row(matcher, bitmask):
    matcher.fill_bitmask(bitmask, 1)
    rows = bitmask.tolist()
    assert rows[1] == [0, 0, 0, 1 << 1, 0, 0, 0, 0, 0b101, 0, 0, 0][: len(rows[1])]
    assert set(rows[0] + rows[2]) == {-1}


def test_fill_follows_a_tensor_whose_memory_moved(matcher):
    bitmask = torch.zeros((1, 9), dtype=torch.int32)
    matcher.fill_bitmask(bitmask, 0)
    bitmask.share_memory_().zero_()
    matcher.fill_bitmask(bitmask, 0)
    assert bitmask[0, 8] == 0b101


@pytest.mark.parametrize(
    ("bitmask", "row", "cause"),
    [
        (np.zeros((1, 8), np.int32), 0, r"shape \[rows, 9\]"),
        (np.zeros(9, np.int32), 0, "shape"),
        (np.zeros((1, 9), np.int64), 0, "int32"),
        (torch.zeros((1, 9), dtype=torch.bfloat16), 0, "int32"),
        (np.broadcast_to(np.int32(0), (1, 9)), 0, "read-only"),
        ([[0] * 9], 0, "not list"),
        (np.zeros((2, 9), np.int32), 2, "row 2"),
        (np.zeros((2, 9), np.int32), -1, "row -1"),
    ],
)
def test_a_bad_bitmask_is_named(matcher, bitmask, row, cause):
    with pytest.raises(guided.GuidedError, match=cause):
        matcher.fill_bitmask(bitmask, row)


def test_compile_names_a_wrong_argument():
    with pytest.raises(guided.ConstraintError, match="not dict"):
        guided.compile({"type": "string"}, VOCABULARY)
    with pytest.raises(guided.VocabularyError, match="from_tokenizer"):
        guided.compile(guided.Regex("a"), [b"a"])


@pytest.mark.parametrize(
    ("tokens", "eos_token_ids", "cause"),
    [
        ([b"a", "b"], [0], "token 1 must be bytes"),
        ([b"a"], [], "pass eos_token_ids"),
        ([b"a"], [1], "outside"),
        ([b"a"], ["</s>"], "must be token ids"),
        (object(), [0], "from_tokenizer"),
    ],
)
def test_a_bad_vocabulary_is_named(tokens, eos_token_ids, cause):
    with pytest.raises(guided.VocabularyError, match=cause):
        guided.Vocabulary(tokens, eos_token_ids)


def test_a_vocabulary_pickles():
    copied = pickle.loads(pickle.dumps(VOCABULARY))
    assert (copied.tokens, copied.eos_token_ids) == (VOCABULARY.tokens, (END, OTHER_END))
