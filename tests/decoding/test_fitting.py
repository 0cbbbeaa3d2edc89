"""Constraints fitted to a model's width, its end tokens and a budget."""

import pytest
from tokenizers import Tokenizer, decoders
from tokenizers.models import BPE

import guided
from guided.decoding.budgets import check_budget, matcher_within
from guided.decoding.indexes import Indexes, fit_vocabulary

IDS = {"<end>": 0, "a": 1, "b": 2, "ab": 3, "<turn>": 4}


@pytest.fixture(scope="module")
def tokenizer():
    made = Tokenizer(BPE(IDS, merges=[("a", "b")]))
    made.decoder = decoders.ByteLevel()
    made.add_special_tokens(["<end>", "<turn>"])
    return made


def compiled(tokenizer, *patterns):
    return Indexes([each and guided.Regex(each) for each in patterns], tokenizer, 0).fit(5)


@pytest.mark.parametrize("is_read", [False, True], ids=["tokenizer", "vocabulary"])
def test_a_narrow_model_loses_the_tokens_and_ends_that_it_cannot_score(tokenizer, is_read):
    given = guided.Vocabulary.from_tokenizer(tokenizer, None, [0, 4]) if is_read else tokenizer
    narrow = fit_vocabulary(given, 3, [-1, 0, 4])
    assert (narrow.tokens, narrow.eos_token_ids) == ((None, b"a", b"b"), (0,))
    assert narrow.special_tokens == {"<end>": 0}
    with pytest.raises(guided.VocabularyError, match=r"scores 3 tokens, .* end tokens \[4\]"):
        fit_vocabulary(given, 3, [4])
    with pytest.raises(guided.VocabularyError, match="no token ends a sequence"):
        fit_vocabulary(given, 3, [])


def test_a_wide_model_may_end_with_an_id_that_its_tokenizer_lacks(tokenizer):
    wide = fit_vocabulary(tokenizer, 8, [0, 7])
    assert wide is fit_vocabulary(tokenizer, 8, [0, 7, 8])
    matcher = guided.compile(guided.Regex("a"), wide).matcher()
    assert [matcher.advance(token) for token in (7, 1, 6, 7)] == [False, True, False, True]


def test_a_budget_counts_only_on_tokens_within_the_width(tokenizer):
    indexes = Indexes([guided.Regex("ab")], tokenizer, 0)
    assert check_budget(2, "limit", indexes.fit(100)) == 2
    with pytest.raises(guided.BudgetError, match=r"^limit: .* needs 3"):
        check_budget(2, "limit", indexes.fit(3))


def test_the_hungriest_constraint_is_named(tokenizer):
    indexes = compiled(tokenizer, "aaa", None, "aaaaa", "a")
    with pytest.raises(guided.BudgetError, match="limit, for constraint 2") as caught:
        check_budget(2, "limit", indexes)
    assert check_budget(caught.value.needed, "limit", indexes) == 6
    assert check_budget(None, "limit", indexes) is None


def test_the_text_must_fit_the_budget_but_its_end_need_not(tokenizer):
    indexes = compiled(tokenizer, "aa")
    assert check_budget(2, "max_tokens", indexes, needs_end=False) == 2
    with pytest.raises(guided.BudgetError, match=r"max_tokens: .* needs 3"):
        check_budget(1, "max_tokens", indexes, needs_end=False)


@pytest.mark.parametrize("budget", [0, True, 2.0, "2"])
def test_a_budget_is_a_positive_whole_number(budget):
    with pytest.raises(guided.GuidedError, match="limit must be a whole number"):
        check_budget(budget, "limit", [])


@pytest.mark.parametrize(("budget", "used"), [(None, None), (9, 9), (2, 4), (-5, 4)])
def test_a_budget_that_is_too_small_gives_way_to_the_shortest_output(tokenizer, budget, used):
    (index,) = compiled(tokenizer, "a{3,}")
    assert matcher_within(index, budget).max_tokens == used
