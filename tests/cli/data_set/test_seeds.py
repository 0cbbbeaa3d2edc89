"""A line's draws depend on the seed and that line."""

import math
from collections import Counter

import pytest
import torch

SAMPLED = ("--regex", "[a-z]{10}", "--temperature", "1", "--quiet")
SEEDED = (*SAMPLED, "--seed", "5")
SAME = ['"Pick a word."'] * 8
NAMED = [{"id": n, "prompt": "Pick a word." + " Go." * (n % 3)} for n in range(8)]


@pytest.mark.parametrize("lines", [SAME, NAMED])
def test_a_resumed_run_gives_what_a_whole_one_does(run, lines):
    run(lines, *SEEDED)
    whole = run.outputs()
    run.interrupt_after(1)
    assert run(lines, *SEEDED, "--output", "out", "--batch-size", "4")[0] == 130
    assert run(lines, *SEEDED, "--output", "out")[0] == 0
    assert run.on_disk and run.batches == [8 - len(run.on_disk)]
    assert run.outputs("out") == whole and len(set(whole)) == 8


@pytest.mark.parametrize("more", [(), ("--top-p", "0.9", "--top-k", "50")])
def test_neither_the_batch_nor_the_place_nor_drafts_have_a_say(run, more):
    run(NAMED, *SEEDED, *more)
    whole = run.outputs()
    run(NAMED[::-1], *SEEDED, *more, "--batch-size", "3", "--draft")
    assert run.outputs() == whole[::-1]
    run(NAMED[5:6], *SEEDED, *more)
    assert run.outputs() == whole[5:6]


def test_lines_without_ids_are_told_apart_by_their_other_keys(run):
    lines = [{"prompt": "Pick a word.", "row": n} for n in range(3)]
    run(lines, *SEEDED)
    whole = run.outputs()
    run(lines[1:], *SEEDED)
    assert run.outputs() == whole[1:] and len(set(whole)) == 3


def test_a_sample_is_not_handed_to_another_line(run):
    run(NAMED[3:4], *SEEDED)
    own = run.outputs()
    run(NAMED[:1], *SEEDED, "--output", "out")
    run(NAMED[3:4], *SEEDED, "--output", "out")
    assert run.outputs("out") == own


def test_other_seeds_and_none_give_other_samples(run):
    outputs = []
    for flags in SEEDED, (*SAMPLED, "--seed", "6"), SAMPLED, SAMPLED:
        run(SAME[:2], *flags)
        outputs += run.outputs()
    assert len(set(outputs)) == 8


@pytest.mark.parametrize(
    ("flags", "weights"),
    [
        (("--temperature", "0.5"), (36, 9, 1)),
        (("--top-k", "2"), (6, 3, 0)),
        (("--top-p", "0.5"), (1, 0, 0)),
        (("--temperature", "1e-60"), (1, 0, 0)),
    ],
)
def test_samples_follow_the_models_probabilities(run, flags, weights):
    def set_scores(_, arguments, output):
        ids = run.tokenizer.convert_tokens_to_ids(list("abc"))
        output.logits.fill_(-100)[..., ids] = torch.tensor([6.0, 3.0, 1.0]).log()

    run.model.register_forward_hook(set_scores)
    run(SAME, "--regex", "[abc]{30}", "--seed", "1", *flags)
    counts = Counter("".join(run.outputs()))
    for letter, weight in zip("abc", weights, strict=True):
        share = weight / sum(weights)
        assert abs(counts[letter] - 240 * share) <= 3.5 * math.sqrt(240 * share * (1 - share))


def test_a_penalty_does_not_count_the_padding_that_a_neighbour_causes(run):
    def prefer_the_end(_, arguments, output):
        ids = [run.tokenizer.convert_tokens_to_ids("a"), run.tokenizer.eos_token_id]
        output.logits.fill_(-100)[..., ids] = torch.tensor([9.0, 10.0])

    run.model.register_forward_hook(prefer_the_end)
    flags = ("--regex", "a?", "--repetition-penalty", "2", "--raw", "--no-describe")
    run(['"One"', '"Two, which is longer"'], *flags)
    assert run.outputs() == ["", ""]
