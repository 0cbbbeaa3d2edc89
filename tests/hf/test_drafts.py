"""guided's loop writes what transformers' own does, in fewer calls of the model."""

import collections
import functools
import itertools
import math

import pytest
import torch
import transformers

import guided
from guided.hf import IncompleteOutputError, generate
from models import SMOLLM, load_model, load_tokenizer
from random_models import KINDS, PROMPTS, cheap_tokens, counting, own_output, tiny, tokenizer

SCHEMA = guided.JsonSchema(
    {
        "properties": {
            "first_name": {"type": "string", "maxLength": 12},
            "age_in_years": {"type": "integer", "minimum": 0, "maximum": 120},
            "home_town": {"enum": ["Oslo", "Lisbon", "Cape Town"]},
        },
        "type": "object",
        "required": ["first_name", "age_in_years", "home_town"],
    },
    whitespace="",
)
# Most of its text has several spellings in tokens, so only a draft can save a call there.
TEXT = guided.Regex("(Ada is [0-9], from Oslo. ){2}[a-z]{3}")
IS_OLD = not hasattr(transformers.DynamicCache, "get_recurrent_states_to_keep")
NO_DRAFTS = {
    *(
        "changing rotary",
        "changing rotary in one type of layer",
        "a window that is not in the mask",
    ),
    *("one token a call", "a learnt prefix", "a cache of its own kind", "long rotary"),
    *(["linear attention", "state space", "layers with no attention"] if IS_OLD else []),
}

write = functools.partial(generate, raw=True, max_new_tokens=80)


@pytest.fixture(autouse=True)
def long_drafts():
    with cheap_tokens():
        yield


@functools.cache
def expected(name, prompt):
    return own_output(tiny(name), prompt, TEXT)


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_of_model_writes_the_same(name):
    model, counts = tiny(name), []
    for draft in False, guided.DraftMemory():
        with counting(model) as calls:
            text = write(model, tokenizer(), PROMPTS[0], TEXT, draft=draft)
        assert text == expected(name, PROMPTS[0])
        counts.append(len(calls))
    assert counts[1] == counts[0] if name in NO_DRAFTS else counts[1] < counts[0]


@pytest.mark.parametrize("name", ["rotary", "eager", "two kinds of layer", "linear attention"])
def test_a_batch_is_written_as_its_prompts_are_alone(name):
    texts = [expected(name, prompt) for prompt in PROMPTS]
    assert write(tiny(name), tokenizer(), PROMPTS, TEXT) == texts


@pytest.mark.parametrize(
    "name", ["rotary", "sliding window", "no position ids", *{"linear attention"} - NO_DRAFTS]
)
def test_a_later_call_is_fed_only_what_is_new(name):
    model, prompt = tiny(name), PROMPTS[2] * 3
    llm, longer = guided.Model(model, tokenizer()), prompt + PROMPTS[1]
    for each in prompt + PROMPTS[0], prompt + "?", longer:  # A recurrent state needs a second.
        with counting(model) as calls:
            assert llm.generate(each, TEXT, raw=True, draft=False) == expected(name, each)
    assert calls[0] <= len(tokenizer().encode(PROMPTS[1])) + 3 < len(tokenizer().encode(prompt))


@pytest.mark.parametrize(
    "settings",
    [{"repetition_penalty": 3.0}, {"num_beams": 2}, {"use_cache": False}, {"max_new_tokens": 70}],
    ids=str,
)
def test_the_settings_of_a_call_keep_their_effect(settings):
    text = own_output(tiny(), PROMPTS[0], TEXT, **settings)
    assert write(tiny(), tokenizer(), PROMPTS[0], TEXT, **settings) == text


def test_rows_with_different_constraints():
    constraints = [guided.Regex("[a-z]{30}"), TEXT, guided.Regex("Kim likes [a-c]{3}, and Lisbon")]
    texts = [own_output(tiny(), *each) for each in zip(PROMPTS, constraints, strict=True)]
    assert write(tiny(), tokenizer(), PROMPTS, constraints) == texts


def test_sampling_keeps_the_masked_model_s_distribution():
    model, words = tiny(), tokenizer()
    constraint = guided.Regex("[~|]{3}")
    prompt, temperature, count = "~|~|~|~|", 4.0, 1000
    marks = words.convert_tokens_to_ids(["~", "|"])

    @torch.no_grad()
    def chance(text):
        ids = words.encode(prompt + text)
        logits = model(torch.tensor([ids])).logits[0, -4:-1, marks] / temperature
        return float(logits.softmax(dim=1)[range(3), list(map("~|".index, text))].prod())

    memory = guided.DraftMemory(share_values=True)
    sampling = {"do_sample": True, "temperature": temperature, "top_k": 0, "draft": memory}
    torch.manual_seed(0)
    seen = collections.Counter(
        write(model, words, prompt, constraint, num_return_sequences=count, **sampling)
    )
    right, judged = map(sum, zip(*memory.acceptance.values(), strict=True))
    assert 100 < right < judged - 100
    means = {text: count * chance(text) for text in map("".join, itertools.product("~|", repeat=3))}
    assert math.isclose(sum(means.values()), count, rel_tol=1e-4)
    chi_square = sum((seen[text] - mean) ** 2 / mean for text, mean in means.items())
    assert chi_square < 24.3  # the 99.9th percentile, for 7 degrees of freedom


@pytest.mark.slow
def test_a_trained_model_needs_under_half_the_calls():
    model, words = load_model(SMOLLM), load_tokenizer(SMOLLM)
    chat = [{"role": "user", "content": "As JSON: Ada is 36 years old, and lives in Cape Town."}]
    prompt = words.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    schema = guided.JsonSchema(SCHEMA.schema)
    with counting(model) as own_calls:
        text = own_output(model, prompt, schema, words)
    for _ in range(2):  # The second knows the layout.
        with counting(model) as calls:
            assert write(model, words, prompt, schema) == text
    assert 2 * len(calls) < len(own_calls)


def test_an_output_that_is_cut_off_is_still_an_error():
    with pytest.raises(IncompleteOutputError):
        write(tiny(), tokenizer(), PROMPTS, SCHEMA, max_new_tokens=9)


def test_draft_must_be_a_switch_or_a_memory():
    with pytest.raises(guided.GuidedError, match="draft must be True, False or"):
        write(tiny(), tokenizer(), PROMPTS, SCHEMA, draft=8)
