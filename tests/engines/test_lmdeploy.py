"""The padding that LMDeploy's merges leave within a row."""

import copy
import pickle
import random
import re
import types

import lmdeploy
import pytest
import torch
from drive_lmdeploy import Driver, Row
from lmdeploy.pytorch.engine.logits_process import _apply_custom_logits_processors
from lmdeploy.pytorch.spec_decode import spec_agent

import guided
from guided.doctor.engines import check_engine

TEXTS = [b"!", None, None, b"a", b"b"]
VOCABULARY = guided.Vocabulary(TEXTS, [2])
PATTERN = "(!a|b!!){3}a{0,3}"


class Noise(Driver):
    def __init__(self):
        self.end = 2

    def logits(self, row):
        return torch.rand(len(TEXTS), generator=row.noise)


def outputs(seed, pad, send, together):
    rng, rows = random.Random(seed), []
    for number in range(4):
        prompt = [1, *rng.choices([0, 3, 4], k=rng.randint(1, 12))]
        given = prompt if send is not copy.deepcopy else None
        hook = guided.LogitsHook(guided.Regex(PATTERN), VOCABULARY, prompt_token_ids=given)
        rows.append(Row(prompt, hook, 20))
        rows[-1].noise = torch.Generator().manual_seed(seed * 10 + number)
    for batch in [rows] if together else [[row] for row in rows]:
        Noise().decode(batch, pad, send)
    return [VOCABULARY.decode(row.output) for row in rows]


def pickled(hook):
    return pickle.loads(pickle.dumps(hook))


@pytest.mark.parametrize(
    ("pad", "send"),
    [(1, copy.deepcopy), (2, copy.deepcopy), (0, copy.deepcopy), (1, pickled), (2, pickled)],
    ids=["BOS", "an end token", "text", "BOS, pickled", "an end token, pickled"],
)
def test_a_row_is_masked_as_if_it_were_alone(pad, send):
    for seed in range(15):
        found = outputs(seed, pad, send, together=True)
        assert found == outputs(seed, pad, send, together=False)
        assert all(re.fullmatch(PATTERN, each) for each in found)


def test_after_an_eviction_the_padding_is_gone():
    hook = guided.LogitsHook(guided.Regex("a!b"), VOCABULARY)
    masks = [hook(torch.tensor(ids), torch.zeros(5)) for ids in ([1], [1, 3, 0, 0], [1, 3, 0])]
    assert [int(each.argmax()) for each in masks] == [3, 0, 4]


def test_speculation_is_refused():
    def step(apply, hook):
        return apply([[hook]], [[1]], torch.zeros(1, 5))

    hook = guided.LogitsHook(guided.Regex("ab"), VOCABULARY)
    within = types.FunctionType(step.__code__, vars(spec_agent))
    assert within(_apply_custom_logits_processors, hook).isfinite().nonzero().tolist() == [[0, 2]]
    with pytest.raises(guided.GuidedError, match="leave out speculative_config"):
        hook.check()


def test_an_error_does_not_stop_the_engine_even_through_a_wrapper():
    hook = guided.LogitsHook(guided.Regex("ab"), VOCABULARY, prompt_token_ids=[1])
    masked = _apply_custom_logits_processors(
        [[lambda ids, logits: hook(ids, logits)]], torch.tensor([[1, 4]]), torch.zeros(1, 5)
    )
    assert masked.isfinite().nonzero().tolist() == [[0, 2]]
    with pytest.raises(guided.GenerationError, match="forbids"):
        hook.check()


def test_it_fits():
    assert check_engine("lmdeploy").detail == f"{lmdeploy.__version__} fits"
