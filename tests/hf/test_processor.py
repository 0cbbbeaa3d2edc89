"""The processor, driven by hand the way that `generate()` drives it."""

import pickle

import pytest
import torch

import guided
from guided import GenerationError, GuidedError
from guided.hf import LogitsProcessor
from models import SMOLLM, load_tokenizer


@pytest.fixture
def tokenizer():
    return load_tokenizer(SMOLLM)


@pytest.fixture
def step(tokenizer):
    """Show a processor rows of one-character tokens, and give the characters each may take next.

    `$` stands for end-of-sequence.
    """
    processor = LogitsProcessor(guided.Regex("a1|b2x?"), tokenizer)
    ids = {character: tokenizer.convert_tokens_to_ids(character) for character in "ab12xPQ"}
    ids["$"] = tokenizer.eos_token_id

    def run(*rows, width=49_152):
        input_ids = torch.tensor([[ids[c] for c in row] for row in rows], dtype=torch.long)
        scores = processor(input_ids, torch.zeros(len(rows), width))
        return ["".join(c for c in ids if row[ids[c]].isfinite()) for row in scores]

    run.processor = processor
    return run


def test_rows_are_followed_when_they_change_places(step):
    assert step("P", "P") == ["ab", "ab"]
    assert step("Pa", "Pb") == ["1", "2"]
    assert step("Pb2", "Pa1") == ["x$", "$"]
    assert step("Pb2x", "Pb2$") == ["$", "$"]


def test_tokens_can_be_taken_back(step):
    rows = ["P", "Pa", "Pa1", "Pa1$", "P", "Pa", "Pa1", "Pb", "Pb2"]
    assert [step(row)[0] for row in rows] == ["ab", "1", "$", "$", "ab", "1", "$", "2", "x$"]


def test_a_wrong_draft_is_forgotten(step):
    rows = ["P", "Pb", "Pbx", "Pbxx", "Pb2"]
    assert [step(row)[0] for row in rows] == ["ab", "2", "$", "$", "x$"]


def test_dead_and_padded_rows_may_only_end(step):
    step("P", "P")
    assert step("Pa", "Px") == ["1", "$"]
    assert step("Pa1", "Pxa") == ["$", "$"]
    assert step("Pa1$", "Pxa1") == ["$", "$"]
    assert step("Pa1$Q", "Pxa1$") == ["$", "$"]


@pytest.mark.parametrize("prompt", ["P", "Q", "PQ", "Pa1$Q", "Qa1", ""])
def test_a_new_prompt_starts_afresh(step, prompt):
    for row in ["P", "Pa", "Pa1"]:
        step(row)
    assert step(prompt) == ["ab"]
    assert step(prompt + "b") == ["2"]


def test_a_new_batch_size_starts_afresh(step):
    step("P")
    assert step("Pa", "Pa") == ["ab", "ab"]


@pytest.mark.parametrize("widths", [(50_000, 50_000), (1_000, 1_000), (49_152, 1_000)])
def test_scores_may_be_wider_or_narrower_than_the_tokenizer(step, widths):
    assert step("P", width=widths[0]) == ["ab"]
    assert step("Pb", width=widths[1]) == ["2"]


def test_allowed_scores_are_kept_and_the_callers_tensor_is_untouched(tokenizer):
    scores = torch.randn(1, len(tokenizer) + 100)
    original = scores.clone()
    masked = LogitsProcessor(guided.Regex(".*"), tokenizer)(torch.tensor([[5]]), scores)
    allowed = masked.isfinite()
    assert torch.equal(scores, original)
    assert torch.equal(masked[allowed], original[allowed])
    assert allowed.sum() > 40_000
    assert not allowed[0, len(tokenizer) :].any()


def test_a_stopped_row_gets_a_finite_score_even_if_its_end_token_was_banned(tokenizer):
    processor = LogitsProcessor(guided.Regex("a"), tokenizer)
    banned = torch.full((1, len(tokenizer)), -torch.inf)
    processor(torch.tensor([[5]]), torch.zeros_like(banned))
    assert processor(torch.tensor([[5, 5]]), banned).isfinite().sum() == 1


def test_end_tokens_can_be_chosen(tokenizer):
    processor = LogitsProcessor(guided.Regex(""), tokenizer, eos_token_ids=[0, 7])
    masked = processor(torch.tensor([[5]]), torch.zeros(1, len(tokenizer)))
    assert masked[0].isfinite().nonzero().flatten().tolist() == [0, 7]


def test_reset_makes_a_continued_output_a_prompt(step):
    assert [step("P"), step("Pa")] == [["ab"], ["1"]]
    step.processor.reset()
    assert step("Pa1") == ["ab"]


def test_a_prompt_that_differs_only_far_back_starts_afresh(step):
    for row in ["P", "Pb", "Pb2"]:
        step(row)
    assert step("Px2x") == ["ab"]


@pytest.mark.parametrize(
    ("score", "message"), [(-torch.inf, "row 1 .*min_new_tokens"), (torch.nan, "row 1 .*NaN")]
)
def test_a_row_with_no_usable_score_is_an_error(tokenizer, score, message):
    scores = torch.zeros(2, len(tokenizer))
    scores[1, tokenizer.encode("a")] = score
    with pytest.raises(GenerationError, match=message):
        LogitsProcessor(guided.Regex("a"), tokenizer)(torch.tensor([[5], [5]]), scores)


def test_a_narrow_model_is_not_led_to_tokens_that_it_lacks():
    vocabulary = guided.Vocabulary([None, b"a", b"b", b"c", None], [0, 4])
    processor = LogitsProcessor(guided.Regex("ac|b"), vocabulary)
    for width, allowed in [(3, [2]), (5, [1, 2])]:
        masked = processor(torch.tensor([[0]]), torch.zeros(1, width))
        assert masked[0].isfinite().nonzero().flatten().tolist() == allowed


@pytest.mark.parametrize(
    ("constraint", "shape", "message"),
    [
        ([], (1, 1), "no constraint"),
        (None, (1, 1), "no constraint"),
        ("a+", (1, 1), "not str"),
        ([guided.Regex("a"), None], (3, 1), "2 constraints do not fit a batch of 3"),
        (guided.Regex("a"), (3,), "LogitsHook"),
    ],
)
def test_bad_input(tokenizer, constraint, shape, message):
    with pytest.raises(GuidedError, match=message):
        LogitsProcessor(constraint, tokenizer)(torch.ones(shape).long(), torch.ones(shape[0], 999))


def test_a_pickle_goes_on_where_the_processor_stood(step, tokenizer):
    step("P", "P")
    step("Pa", "Pb")
    twin = pickle.loads(pickle.dumps(step.processor))
    ids = torch.tensor([tokenizer.convert_tokens_to_ids(list(row)) for row in ("Pb2", "Pa1")])
    scores = torch.zeros(2, 49_152)
    assert torch.equal(twin(ids, scores), step.processor(ids, scores))
