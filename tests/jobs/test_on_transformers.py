"""`guided.Model` and the functions of `guided.hf`, where the two loops could part ways."""

import asyncio
import copy
import functools

import pytest
import torch

import guided
from guided.hf import generate
from models import SMOLLM, load_model, load_tokenizer
from tiny_models import tiny_model
from toy_backend import small_tokenizer

DIGITS = guided.Regex("[0-2]{4}")


@pytest.fixture
def model():
    return tiny_model(small_tokenizer())


def in_own_loop(model):
    """A model with a `generate` of its own runs in transformers' loop."""
    twin = copy.copy(model)
    twin.generate = functools.partial(model.generate)
    return twin


@pytest.mark.parametrize(
    "config", [{"min_new_tokens": 9}, {"no_repeat_ngram_size": 1}, {"max_time": 1e-9}], ids=str
)
def test_a_model_takes_only_end_tokens_from_its_config_in_either_loop(model, config):
    expected = guided.Model(model, small_tokenizer()).generate("Hi", DIGITS)
    model.generation_config.update(**config)
    for each in model, in_own_loop(model):
        assert guided.Model(each, small_tokenizer()).generate("Hi", DIGITS) == expected


@pytest.mark.parametrize(
    ("config", "given"),
    [
        ({"do_sample": True}, {"do_sample": None}),
        ({"repetition_penalty": 9.0}, {"repetition_penalty": None}),
        ({"suppress_tokens": list(range(3, 330))}, {"suppress_tokens": None}),
        ({}, {"suppress_tokens": torch.tensor([-1, 200])}),
    ],
)
def test_an_argument_switches_off_what_the_config_sets(model, config, given):
    expected = generate(model, small_tokenizer(), "Hi", DIGITS)
    model.generation_config.update(**config)
    assert generate(model, small_tokenizer(), ["Hi"] * 4, DIGITS, **given) == [expected] * 4


def test_top_k_of_none_samples_from_all(model):
    model.generation_config.update(do_sample=True, top_k=1)
    torch.manual_seed(0)
    assert len({*generate(model, small_tokenizer(), ["Hi"] * 8, DIGITS, top_k=None)}) > 4


def test_cancelling_stops_transformers_own_loop(model):
    llm, calls = guided.Model(in_own_loop(model), small_tokenizer()), []
    model.register_forward_hook(lambda *_: calls.append(None))

    async def main():
        endless = asyncio.create_task(llm.agenerate("Go", guided.Regex("[0-2]{400}")))
        while len(calls) < 3:
            await asyncio.sleep(0)
        endless.cancel()
        await llm.agenerate("Hi", DIGITS)

    asyncio.run(main())
    assert len(calls) < 100


def test_an_explanation_does_not_blame_the_constraint_for_guided_s_own_layout():
    llm = guided.Model(load_model(SMOLLM), load_tokenizer(SMOLLM))
    question, city = "What is the capital of France?", {"enum": ["Paris", "Rome"]}
    for wanted in guided.Choice(city["enum"]), {"properties": {"city": city}, "type": "object"}:
        causes = {step.overruled_by for step in llm.explain(question, wanted).steps[1:]}
        assert causes - {None} == {"layout"}
