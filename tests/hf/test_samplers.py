"""`guided.Model` writes the same in transformers' loop as in guided's."""

import math

import pytest
import torch
import transformers

import guided
from models import GPT2, load_tokenizer
from tiny_models import tiny_model

PROMPTS = ["One a", "Two and some more", "Three"]
# Between the choices are tokens that are forced, and the rows end at different steps.
CONSTRAINTS = [guided.Regex("(\x01[a-d]){2,9}"), None, guided.Regex("[a-d]\x01[a-d]{1,2}")]


@pytest.fixture
def tokenizer():
    return load_tokenizer(GPT2)


@pytest.fixture
def model(tokenizer):
    """It writes little but a to d, and the end."""
    model = tiny_model(tokenizer)
    bias = torch.zeros(len(tokenizer))
    bias[[*tokenizer.convert_tokens_to_ids(list("abcd")), tokenizer.eos_token_id]] = 20
    model.lm_head.register_forward_hook(lambda _, __, logits: logits * 9 + bias)
    return model


class Wrapped(torch.nn.Module):
    """As PEFT wraps a model. Only transformers' loop can serve it."""

    def __init__(self, model):
        super().__init__()
        self.inner, self.calls = model, 0

    def __getattr__(self, name):
        inner = super().__getattr__("inner")
        return inner if name == "inner" else getattr(inner, name)

    def generate(self, **arguments):
        self.calls += 1
        return self.inner.generate(**arguments)


def in_both_loops(model, tokenizer, prompts, constraints, **options):
    wrapped, results = Wrapped(model), []
    for each in model, wrapped:
        llm = guided.Model(each, tokenizer)
        outputs = llm.generate(prompts, constraints, raw=True, return_exceptions=True, **options)
        results.append([o if isinstance(o, str) else type(o) for o in outputs])
    assert wrapped.calls
    assert results[0] == results[1]
    return results[0]


@pytest.mark.parametrize(
    "options",
    [{}, {"top_k": 3}, {"repetition_penalty": 1.05}, {"stop": ["ab", "d\x01"]}, {"budget": True}],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::guided.BudgetWarning")
def test_a_seed_draws_the_same_tokens(model, tokenizer, options):
    options = {"temperature": 1, "max_tokens": 12, **options}
    found = [
        in_both_loops(model, tokenizer, PROMPTS, CONSTRAINTS, seed=seed, **options)
        for seed in range(3)
    ]
    assert len({each for outputs in found for each in outputs}) > 4


def test_a_stop_string_cannot_begin_in_the_prompt(model, tokenizer):
    assert in_both_loops(model, tokenizer, ["One a"], guided.Regex("bc"), stop="ab") == ["bc"]


@pytest.mark.parametrize("temperature", [0, 1])
@pytest.mark.parametrize("constraint", [None, guided.Regex("[ab]")], ids=["free", "constrained"])
def test_nan_is_an_error(model, tokenizer, constraint, temperature):
    model.lm_head.register_forward_hook(lambda _, __, logits: logits * math.nan)
    found = in_both_loops(model, tokenizer, ["One"], [constraint], temperature=temperature)
    assert found == [guided.GenerationError]


@pytest.mark.parametrize("stop", [None, "a"])
def test_the_scores_of_a_finished_row_may_be_anything(model, tokenizer, stop):
    last, calls = tokenizer.encode(stop or tokenizer.eos_token)[0], []

    def spoil(_, __, logits):
        calls.append(len(logits))
        logits[0] = math.nan if calls[1:] else torch.arange(logits.shape[-1]).eq(last) * 99
        return logits

    model.lm_head.register_forward_hook(spoil)
    llm, constraints = guided.Model(Wrapped(model), tokenizer), [None, guided.Regex("\x01{3}")]
    outputs = llm.generate(["One", "Two"], constraints, raw=True, temperature=1, stop=stop)
    assert (outputs, calls) == (["", "\x01" * 3], [2] * 4)


def test_a_stream_ends_on_what_generate_gives(model, tokenizer):
    llm = guided.Model(Wrapped(model), tokenizer)
    options = {"temperature": 1, "seed": 1, "stop": "cd"}
    *_, last = llm.stream(PROMPTS, guided.Regex("[a-d]*"), raw=True, **options)
    assert last == in_both_loops(model, tokenizer, PROMPTS, guided.Regex("[a-d]*"), **options)


def test_behind_an_encoder_a_row_draws_the_same_in_any_batch(tokenizer):
    torch.manual_seed(0)
    sizes = {"d_model": 8, "d_kv": 8, "d_ff": 8, "num_layers": 1, "num_heads": 1}
    ends = dict.fromkeys(["eos_token_id", "decoder_start_token_id"], tokenizer.eos_token_id)
    config = transformers.T5Config(vocab_size=len(tokenizer), **sizes, **ends)
    llm = guided.Model(transformers.T5ForConditionalGeneration(config).eval(), tokenizer)
    options = {"raw": True, "temperature": 1, "seed": 0, "repetition_penalty": 2}
    pattern = guided.Regex("(\x01[a-d]){2,5}")
    together = llm.generate(PROMPTS, pattern, **options)
    assert together == llm.generate(PROMPTS, pattern, batch_size=1, **options)
    assert len(set(together)) == 3
