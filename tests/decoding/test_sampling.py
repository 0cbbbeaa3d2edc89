"""The sampler, beside transformers' own processors."""

import collections
import itertools
import math

import numpy as np
import pytest
import torch
import transformers

import guided
from guided.decoding.sampling import Sampler, Sampling
from toy_backend import logits_after, small_tokenizer, toy_model

LOGITS = np.array([2, 1.5, 1.2, 1, 0.3, 0, -1, -1.5, -2, -math.inf], np.float32)
SEEN = [0, 0, 6]
PROCESSORS = {
    "repetition_penalty": transformers.RepetitionPenaltyLogitsProcessor,
    "temperature": transformers.TemperatureLogitsWarper,
    "top_k": transformers.TopKLogitsWarper,
    "top_p": transformers.TopPLogitsWarper,
    "min_p": transformers.MinPLogitsWarper,
}


def assert_drawn_from(seen, chances):
    count = seen.total()
    assert set(seen) == {each for each, chance in chances.items() if chance}
    means = {each: count * chances[each] for each in seen}
    chi_square = sum((seen[each] - mean) ** 2 / mean for each, mean in means.items())
    assert chi_square < 27.9  # the 99.9th percentile, for 9 degrees of freedom


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 1.0},
        {"temperature": 2.0, "top_k": 4},
        {"temperature": 0.7, "top_p": 0.8},
        {"temperature": 1.5, "top_k": 6, "top_p": 0.9, "min_p": 0.3},
        {"repetition_penalty": 1.8, "temperature": 1.0, "top_p": 0.95},
        {"temperature": 1.0, "top_p": 0.0},
    ],
    ids=str,
)
@pytest.mark.parametrize("gap", [1, 170], ids=["in one block", "in several"])
def test_it_draws_as_transformers_does(settings, gap):
    logits, before = np.full(len(LOGITS) * gap, -math.inf, np.float32), [gap * n for n in SEEN]
    logits[::gap] = LOGITS
    scores = torch.tensor(logits)[None]
    for name, value in settings.items():
        scores = PROCESSORS[name](value)(torch.tensor([before]), scores)
    sampler = Sampler(Sampling(**settings), 0)
    seen = collections.Counter(sampler.pick(logits.copy(), before) for _ in range(4000))
    assert_drawn_from(seen, dict(enumerate(scores.softmax(dim=1)[0].tolist())))


def test_outputs_with_drafts_have_the_masked_model_s_distribution():
    tokenizer, prompt, (llm, _) = small_tokenizer(), "~|~|~|~|", toy_model()
    marks = {mark: tokenizer.convert_tokens_to_ids(mark) for mark in "~|"}

    def chance(text):
        product = 1.0
        for length, mark in enumerate(text):
            weights = np.exp(logits_after(tokenizer.encode(prompt + text[:length])) / 2)
            product *= weights[marks[mark]] / weights[list(marks.values())].sum()
        return product

    memory = guided.DraftMemory(share_values=True)
    options = {"temperature": 2, "seed": 0, "draft": memory, "raw": True}
    seen = collections.Counter(llm.generate([prompt] * 2000, guided.Regex("[~|]{3}"), **options))
    right, judged = map(sum, zip(*memory.acceptance.values(), strict=True))
    assert 100 < right < judged - 100
    texts = map("".join, itertools.product("~|", repeat=3))
    assert_drawn_from(seen, {text: chance(text) for text in texts})


def test_a_seed_s_draws_do_not_depend_on_the_batch_or_the_drafts():
    def run(**options):
        llm, _ = toy_model()
        wanted = guided.Regex("(Ada is [0-9]{2}, ){3}[a-z]{9}")
        return llm.generate(["Ada is 36"] * 6, wanted, temperature=1, **options)

    texts = run(seed=5)
    assert len(set(texts)) == 6
    assert texts == run(seed=5, batch_size=1) == run(seed=5, draft=False) != run(seed=6)
    assert run() != run()


def test_a_bias_cannot_bring_back_a_banned_token():
    (llm, _), ids = toy_model(), small_tokenizer().convert_tokens_to_ids
    bias = {ids("a"): 1e4, ids("7"): 50}
    assert llm.generate("Hi", guided.Regex("[0-9]{3}"), logit_bias=bias, raw=True) == "777"
    with pytest.raises(guided.GenerationError, match="no token that the constraint allows"):
        bias = dict.fromkeys(map(ids, "12"), -math.inf)
        llm.generate("Hi", guided.Regex("[12]"), logit_bias=bias, raw=True)


@pytest.mark.parametrize("temperature", [0, 1])
def test_logits_that_are_not_numbers_are_an_error(monkeypatch, temperature):
    monkeypatch.setattr(
        "toy_backend.logits_after", lambda _: np.full(len(small_tokenizer()), np.nan)
    )
    with pytest.raises(guided.GenerationError, match="NaN"):
        toy_model()[0].generate("Hi", guided.Regex("[0-9]"), temperature=temperature)
