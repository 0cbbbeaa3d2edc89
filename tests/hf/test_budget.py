"""The token limit as a budget, in each way that `model.generate()` decodes."""

import functools
import pickle
import re
import warnings

import pytest
import torch
import transformers

import guided
from guided import BudgetError, GuidedError
from guided.hf import BudgetWarning, IncompleteOutputError, LogitsProcessor, generate
from guided.hf import processor as processor_module
from models import FLAN_T5, GPT2, load_model, load_tokenizer

VOCABULARY = guided.Vocabulary([None, b"a", b"b", b"(", b")", b"))"], [0])
PATTERN = r"\(\(\([ab]*\)\)\)"
NESTED = guided.Regex(PATTERN)
SENTENCE = guided.Regex(r"[A-Za-z ,]+\.")
PROMPT = "The capital of France is a city that"


@functools.cache
def tiny_model(seed):
    torch.manual_seed(seed)
    sizes = {"vocab_size": 6, "n_layer": 1, "n_head": 1, "n_embd": 8, "initializer_range": 0.5}
    config = transformers.GPT2Config(bos_token_id=0, eos_token_id=0, pad_token_id=0, **sizes)
    return transformers.GPT2LMHeadModel(config).eval()


def never_close(_, scores):
    return scores + torch.tensor([0, 50, 50, 0, 0, 0])


def complete(processor, limit, rows=1, **settings):
    """The text of each row that ended, and None for one that did not."""
    torch.manual_seed(0)
    prompts = torch.tensor([[1, 2, 3, 3, 3, 1, 2, 1, 2, 3]] * rows)
    settings |= {"logits_processor": [never_close, processor], "max_new_tokens": limit}
    outputs = tiny_model(0).generate(prompts, **settings)[:, prompts.shape[1] :].tolist()
    return [VOCABULARY.decode(row) if 0 in row else None for row in outputs]


def gpt2(prompts, constraint, **settings):
    return generate(load_model(GPT2), load_tokenizer(GPT2), prompts, constraint, **settings)


@pytest.mark.parametrize("is_on_host", [True, False])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"do_sample": True, "num_return_sequences": 3, "rows": 2},
        {"num_beams": 3, "num_return_sequences": 3, "rows": 2},
        {"num_beams": 3, "do_sample": True},
        {"prompt_lookup_num_tokens": 3},
        {"assistant_model": 1},
        {"assistant_model": 1, "do_sample": True},
        {"forced_eos_token_id": 0},
    ],
    ids=lambda settings: "-".join(settings) or "greedy",
)
def test_a_model_that_would_never_stop_finishes(settings, is_on_host, monkeypatch):
    monkeypatch.setattr(processor_module, "_is_on_host", lambda _: is_on_host)
    if "assistant_model" in settings:
        settings = settings | {"assistant_model": tiny_model(1)}
    for limit in (7, 12):
        processor = LogitsProcessor(NESTED, VOCABULARY, max_new_tokens=limit)
        texts = complete(processor, limit, **settings)
        assert all(text and re.fullmatch(PATTERN, text) for text in texts), texts
        assert processor.was_pressed


def test_without_a_budget_that_model_is_cut_off():
    processor = LogitsProcessor(NESTED, VOCABULARY)
    assert complete(processor, 12) == [None]
    assert not processor.was_pressed


@pytest.mark.parametrize(("budget", "limit"), [(8, 30), (30, 8)])
def test_the_lower_of_budget_and_limit_holds(budget, limit):
    (text,) = complete(LogitsProcessor(NESTED, VOCABULARY, max_new_tokens=budget), limit)
    assert re.fullmatch(r"\(\(\([ab]{2}\)\)\)", text)


def test_each_call_reports_for_itself():
    processor = LogitsProcessor(guided.Regex("a{1,4}"), VOCABULARY, max_new_tokens=9)
    assert (complete(processor, 3), processor.was_pressed) == (["aa"], True)
    assert (complete(processor, 9), processor.was_pressed) == (["aaaa"], False)


def test_a_budget_that_is_too_small_names_the_hungriest_constraint():
    constraints = [guided.Regex("aaa"), None, NESTED]
    with pytest.raises(
        BudgetError, match=r"max_new_tokens, for constraint 2: .* needs 6"
    ) as caught:
        LogitsProcessor(constraints, VOCABULARY, max_new_tokens=2)
    assert caught.value.needed == 6
    with pytest.raises(BudgetError, match=r"max_new_tokens: a budget of 5 "):
        complete(LogitsProcessor(NESTED, VOCABULARY, max_new_tokens=9), 5)


@pytest.mark.parametrize("budget", [0, -1, 2.5, "9", True])
def test_a_budget_must_be_a_count(budget):
    with pytest.raises(GuidedError, match="max_new_tokens must be a whole number"):
        LogitsProcessor(NESTED, VOCABULARY, max_new_tokens=budget)


def test_generate_says_which_outputs_were_pressed():
    constraints = [guided.Choice([" is"]), None, SENTENCE]
    with pytest.warns(
        BudgetWarning, match="4 tokens .* output 1 .*1 more.*raise max_new_tokens"
    ) as caught:
        texts = gpt2([PROMPT] * 3, constraints, max_new_tokens=4, budget=True)
    assert re.fullmatch(r" \w+ \w+\.", texts[2])
    assert [each.filename for each in caught] == [__file__]
    warning = pickle.loads(pickle.dumps(caught[0].message))
    assert (warning.pressed_at, warning.token_limit, warning.outputs) == ({1: 4, 2: 2}, 4, texts)


def test_generate_is_silent_while_there_is_room():
    cities = guided.Choice([" Paris", " Rome"])
    with warnings.catch_warnings():
        warnings.simplefilter("error", BudgetWarning)
        assert gpt2("The capital of France is", cities, budget=True) == " Paris"


def test_generate_has_none_unless_asked():
    with pytest.raises(IncompleteOutputError):
        gpt2(PROMPT, SENTENCE, max_new_tokens=3)
    with pytest.raises(GuidedError, match="budget must be True or False, not 9"):
        gpt2(PROMPT, SENTENCE, budget=9)


def test_a_full_context_is_a_budget_too(monkeypatch):
    monkeypatch.setattr(load_model(GPT2).config, "n_positions", 11)
    with pytest.warns(BudgetWarning, match="limit of 3 tokens.*shorten the prompt"):
        assert gpt2(PROMPT, SENTENCE, budget=True).endswith(".")


def test_an_encoder_decoder():
    model, tokenizer = load_model(FLAN_T5), load_tokenizer(FLAN_T5)
    prompt = "Translate English to German: The house is very large and has a garden"
    with pytest.warns(BudgetWarning):
        text = generate(model, tokenizer, prompt, SENTENCE, max_new_tokens=4, budget=True)
    assert text == "Das Haus."
