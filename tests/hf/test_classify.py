"""`classify`, beside a sum over whole forward passes with no cache."""

import copy
import enum
from typing import Literal

import pytest
import torch
import transformers

import guided
from guided.hf import classify
from models import FLAN_T5, GPT2, SMOLLM, load_model, load_tokenizer
from tiny_models import tiny_model
from tool_cases import template

LABELS = ["New", "New York", "New York City", "Newark", "Zürich"]
PROMPTS = ["The largest city of the United States is", "Name a town."]


@torch.no_grad()
def brute_force(model, prompt_ids, labels_ids):
    weights = []
    for label in labels_ids:
        label = [*label, model.generation_config.eos_token_id]
        if model.config.is_encoder_decoder:
            logits = model(torch.tensor([prompt_ids]), labels=torch.tensor([label])).logits[0]
        else:
            logits = model(torch.tensor([prompt_ids + label])).logits[0, len(prompt_ids) - 1 : -1]
        weights.append(logits.double().log_softmax(dim=1)[range(len(label)), label].sum())
    return torch.stack(weights).softmax(dim=0).tolist()


@pytest.mark.parametrize("name", [SMOLLM, GPT2, FLAN_T5])
def test_probabilities_are_those_of_whole_labels_and_their_end(name):
    model, tokenizer = load_model(name), load_tokenizer(name)
    prompts = [[{"role": "user", "content": p}] for p in PROMPTS] if name == SMOLLM else PROMPTS
    labels_ids = [tokenizer.encode(each, add_special_tokens=False) for each in LABELS]
    results = classify(model, tokenizer, prompts, LABELS, describe=False, calibrate=False)
    for prompt, found in zip(prompts, results, strict=True):
        if name == SMOLLM:
            prompt = tokenizer.apply_chat_template(
                prompt, add_generation_prompt=True, tokenize=False
            )
        expected = brute_force(model, tokenizer.encode(prompt), labels_ids)
        assert list(found) == LABELS and list(found.values()) == pytest.approx(expected, rel=2e-3)


@pytest.fixture(scope="module")
def tiny():
    return tiny_model(load_tokenizer(SMOLLM)), load_tokenizer(SMOLLM)


def test_the_prompt_is_computed_once_for_any_number_of_labels(tiny):
    model, tokenizer = tiny
    lengths = []
    with model.register_forward_pre_hook(
        lambda _, __, options: lengths.append(options["input_ids"].shape[1]), with_kwargs=True
    ):
        found = classify(model, tokenizer, PROMPTS[0], LABELS, raw=True)
    assert lengths[0] == 8 and sum(lengths[1:]) <= sum(map(len, map(tokenizer.encode, LABELS)))
    expected = brute_force(model, tokenizer.encode(PROMPTS[0]), map(tokenizer.encode, LABELS))
    assert list(found.values()) == pytest.approx(expected, rel=1e-3)


def test_a_recurrent_model(tiny):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "initializer_range": 0.5}
    model = transformers.MambaForCausalLM(
        transformers.MambaConfig(vocab_size=49152, **sizes)
    ).eval()
    expected = brute_force(model, tiny[1].encode(PROMPTS[0]), map(tiny[1].encode, LABELS))
    assert list(classify(model, tiny[1], PROMPTS, LABELS, raw=True)[0].values()) == pytest.approx(
        expected, rel=2e-3
    )


def test_an_enum_or_a_literal_gives_its_own_members(tiny):
    Mood = enum.Enum("Mood", {"GLAD": "glad", "sad": 2})
    texts = list(classify(*tiny, "Hi", ["glad", "sad"]).values())
    assert classify(*tiny, "Hi", Mood) == dict(zip(Mood, texts, strict=True))
    assert list(classify(*tiny, "Hi", Literal[1, 12, "many"])) == [1, 12, "many"]


@pytest.mark.parametrize(
    ("name", "lead"),
    [("smolvlm_v2", " "), ("qwen3_thinking_2507", "\n</think>\n\n"), ("qwen3", "")],
)
def test_labels_stand_where_an_answer_would(tiny, name, lead):
    model, tokenizer = tiny[0], copy.copy(tiny[1])
    tokenizer.chat_template = template(name)
    content = [{"type": "text", "text": "Hi"}] if name == "smolvlm_v2" else "Hi"
    chat = [{"role": "user", "content": content}]
    options = {"add_generation_prompt": True, "enable_thinking": False}
    text = tokenizer.apply_chat_template(chat, tokenize=False, **options) + lead.strip(" ")
    labels_ids = [tokenizer.encode(" " * (lead == " ") + each) for each in LABELS]
    expected = brute_force(model, tokenizer.encode(text), labels_ids)
    found = classify(model, tokenizer, chat, LABELS, describe=False, calibrate=False)
    assert list(found.values()) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("prompt", "labels", "options", "message"),
    [
        ("Hi", [], {}, "no labels"),
        ("Hi", "yes", {}, "must be a list"),
        ("Hi", ["a", ""], {}, "a label is a string"),
        ("Hi", ["1", 1], {}, "'1' comes twice"),
        ("Hi", ["a"], {"temperature": 2}, "takes no temperature"),
        ("a " * 1020, ["b c d e f g"], {"raw": True}, "no room for a label"),
    ],
)
def test_mistakes_are_named(tiny, prompt, labels, options, message):
    with pytest.raises(guided.GuidedError, match=message):
        classify(*tiny, prompt, labels, **options)


def test_the_bias_is_kept_until_the_weights_change(tiny):
    model, calls = copy.deepcopy(tiny[0]), []
    model.register_forward_pre_hook(lambda *_: calls.append(None))
    llm = guided.Model(model, tiny[1])
    before, first = llm.classify("Hi", ["1", "2"]), len(calls)
    assert llm.classify("Hi", ["1", "2"]) == pytest.approx(before) and len(calls) < 1.5 * first
    with torch.no_grad():
        model.transformer.ln_f.weight.neg_()
    expected = classify(model, tiny[1], "Hi", ["1", "2"])
    assert llm.classify("Hi", ["1", "2"]) == pytest.approx(expected, abs=1e-5) != before
