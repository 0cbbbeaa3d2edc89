import pickle
import re

import pytest
import torch

import guided
from guided import GuidedError
from guided.hf import Explanation, Step, TokenChoice, explain
from models import GPT2, SMOLLM, load_model, load_tokenizer

PROMPT = "The capital of France is a city that"
SENTENCE = guided.Regex(r"[A-Za-z ,]+\.")


def gpt2(prompt, constraint, **settings):
    return explain(load_model(GPT2), load_tokenizer(GPT2), prompt, constraint, **settings)


def test_a_surprising_output_is_traced_to_the_prompt():
    short = guided.JsonSchema({"type": "string", "maxLength": 5})
    result = explain(
        load_model(SMOLLM),
        load_tokenizer(SMOLLM),
        "What is the capital of France?",
        short,
        raw=True,
    )
    assert (result.text, result.is_complete) == ('", "', True)
    first = result.steps[0]
    assert (first.overruled_by, first.favourite.label) == ("constraint", "<end>")
    assert first.kept < 0.001
    header, line, *_, verdict = str(result).splitlines()
    assert header.split() == ["step", "taken", "favourite", "kept"]
    assert line.endswith("<0.1%  overruled by the constraint")
    assert verdict == result.verdict
    assert "at step 1" in verdict and "ask for the format in the prompt" in verdict
    assert pickle.loads(pickle.dumps(result)) == result


@pytest.mark.parametrize(
    "settings",
    [
        {"do_sample": True, "temperature": 3.0, "repetition_penalty": 1.5},
        {"num_beams": 3},
        {"prompt_lookup_num_tokens": 2},
    ],
    ids=["sampling", "beams", "lookup"],
)
def test_the_figures_are_those_of_the_bare_model(settings):
    model, tokenizer = load_model(GPT2), load_tokenizer(GPT2)
    torch.manual_seed(0)
    prompt = "It is a city that is a city that"
    result = gpt2(prompt, SENTENCE, max_new_tokens=4, budget=True, **settings)
    assert result.is_complete
    taken = [step.taken.token_id for step in result.steps]
    with torch.no_grad():
        logits = model(torch.tensor([tokenizer.encode(prompt) + taken[:-1]])).logits
    vocabulary = guided.Vocabulary.from_tokenizer(tokenizer)
    matcher = guided.compile(SENTENCE, vocabulary).matcher(4)
    for step, shares in zip(result.steps, logits[0, -len(taken) :].softmax(dim=1), strict=True):
        assert step.favourite.token_id == shares.argmax()
        assert step.taken.probability == pytest.approx(shares[step.taken.token_id].item(), 0.01)
        bitmask = guided.allocate_bitmask(1, vocabulary.size)
        matcher.fill_bitmask(bitmask)
        guided.apply_bitmask(shares[None], bitmask)
        assert step.kept == pytest.approx(shares.clamp(min=0).sum().item(), 0.01)
        assert (step.overruled_by is None) == shares[step.favourite.token_id].isfinite()
        assert matcher.advance(step.taken.token_id)


def test_the_budget_is_told_from_the_constraint():
    result = gpt2(PROMPT, SENTENCE, max_new_tokens=3, budget=True)
    assert [step.overruled_by for step in result.steps] == [None, "budget", "constraint"]
    assert result.verdict.startswith("The budget overruled the model: the limit of 3 tokens")
    result = gpt2(PROMPT, SENTENCE, max_new_tokens=2)
    assert not result.is_complete
    assert "the token limit cut it off at step 2" in result.verdict


def test_control_characters_are_spelt_out():
    result = gpt2("Hi", guided.Choice(["\x1b\u202e\n"]))
    assert result.text == "\x1b\u202e\n"
    lines = str(result).split("\n")
    assert len(lines) == len(result.steps) + 2
    assert all(map(str.isprintable, lines))


def step(kept, wanted="'a'", taken="'b'", by="constraint"):
    def choice(label):
        return TokenChoice(0, label, 0.5, label == "<end>")

    return Step(choice(taken), choice(wanted), kept, by, by == "budget")


FREE, END = step(0.9, taken="'a'", by=None), step(0.9, "<end>", "<end>", None)


@pytest.mark.parametrize(
    ("steps", "verdict"),
    [
        ([FREE, END], "wrote this by itself"),
        ([step(0.9, by=None), END], "sampling or another"),
        ([step(0.4), END], "only nudged the model, at 1 of 2 steps"),
        ([step(0.01), FREE, END], "then went along"),
        ([FREE, step(0.01, wanted="<end>"), END], "wanted to stop .* demands more"),
        ([FREE, step(0.01, taken="<end>")], "had more to say"),
        ([FREE, step(0.01), step(0.01), END], "step 2, where it wanted 'a' .* loosen"),
        ([step(0.01), step(0.01, by="budget"), END], "this format.*; also, the limit of 9"),
    ],
)
def test_verdicts(steps, verdict):
    assert re.search(verdict, Explanation("", tuple(steps), 9, True).verdict)


@pytest.mark.parametrize(
    ("prompt", "constraint", "settings", "message"),
    [
        (["a", "b"], SENTENCE, {}, "one prompt"),
        ("a", [None], {}, "one constraint"),
        ("a", None, {}, "no constraint"),
        ("a", SENTENCE, {"num_return_sequences": 2}, "one output"),
    ],
)
def test_bad_input(prompt, constraint, settings, message):
    with pytest.raises(GuidedError, match=message):
        gpt2(prompt, constraint, **settings)
