import json
import pickle
import re
from types import SimpleNamespace
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest
import torch
import transformers

import guided
from guided.errors import GenerationError, GuidedError
from guided.hf import IncompleteOutputError, InvalidOutputError, LogitsProcessor, generate
from guided.hf.settings import find_token_limit
from models import FLAN_T5, GPT2, SMOLLM, load_model, load_tokenizer

PATTERN = r"(red|green|blue) [0-9]{1,3}"
COLOUR = guided.Regex(PATTERN)
DIGITS = guided.Regex("[0-9]{50}")


def smollm(prompts, constraint, **settings):
    return generate(load_model(SMOLLM), load_tokenizer(SMOLLM), prompts, constraint, **settings)


def gpt2(prompts, constraint, **settings):
    return generate(load_model(GPT2), load_tokenizer(GPT2), prompts, constraint, **settings)


def chat(text):
    return [{"role": "user", "content": text}]


def test_a_chat_gives_valid_json():
    schema = {
        "type": "object",
        "properties": {"city": {"type": "string", "maxLength": 12}, "big": {"type": "boolean"}},
        "required": ["city", "big"],
        "additionalProperties": False,
    }
    text = smollm(chat("Name a city."), guided.JsonSchema(schema, whitespace=""))
    assert jsonschema.Draft202012Validator(schema).is_valid(json.loads(text))


def test_a_padded_batch_gives_what_each_prompt_gives_alone():
    prompts = ["The capital of France is", "As everyone knows, the largest city in Japan is", ""]
    cities = guided.Choice([" Paris", " Tokyo, of course", " Rome"])
    texts = gpt2(prompts, cities)
    assert texts == [gpt2(prompt, cities) for prompt in prompts]
    assert texts[:2] == [" Paris", " Tokyo, of course"]
    tokenizer = load_tokenizer(GPT2)
    assert (tokenizer.pad_token, tokenizer.padding_side) == (None, "right")


def test_a_list_gives_a_list():
    only = guided.Choice(["a"])
    assert smollm([], only) == []
    assert smollm([chat("Hi")], only) == ["a"]
    assert smollm(["Hi", chat("Hi")], only) == ["a", "a"]


@pytest.mark.parametrize(
    "settings",
    [
        {"do_sample": True, "temperature": 2.0, "num_return_sequences": 3},
        {"num_beams": 3, "num_return_sequences": 3, "return_dict_in_generate": True},
    ],
)
def test_several_outputs_for_one_prompt(settings):
    torch.manual_seed(0)
    texts = gpt2("Colour:", COLOUR, **settings)
    assert len(texts) == 3
    assert all(re.fullmatch(PATTERN, text) for text in texts)


def test_prompt_lookup_changes_nothing():
    prompt = "red 12 blue 7 green x red 12 blue 7 "
    assert gpt2(prompt, COLOUR, prompt_lookup_num_tokens=3) == gpt2(prompt, COLOUR)


def test_text_is_decoded_exactly():
    text = " a , b n't 🦙 "
    assert gpt2("Say:", guided.Choice([text])) == text


def test_special_tokens_that_were_asked_for_are_kept():
    name = "<|im_start|>"
    script = load_tokenizer(SMOLLM).convert_tokens_to_ids(["so", name])

    def follow_script(ids, scores):
        if (step := ids.shape[1] - 1) < len(script):
            scores[:, script[step]] += 1_000
        return scores

    settings = {"logits_processor": [follow_script], "max_new_tokens": 4, "raw": True}
    constraints = [guided.Until(name) + "b", "a" + guided.Token(name) + "b"]
    assert smollm(["Hi"] * 2, constraints, **settings) == [f"so{name}b", f"a{name}b"]
    with pytest.raises(IncompleteOutputError) as caught:
        smollm("Hi", guided.Token(name) + "b", max_new_tokens=1)
    assert caught.value.partial_text == name


def test_a_special_token_takes_no_space_from_the_next_word():
    model, tokenizer = load_model(FLAN_T5), load_tokenizer(FLAN_T5)
    constraint = guided.Token("<extra_id_0>") + " Haus"
    assert generate(model, tokenizer, "house", constraint) == "<extra_id_0> Haus"


def test_end_tokens_come_from_the_generation_config(monkeypatch):
    model = load_model(SMOLLM)
    monkeypatch.setattr(model.generation_config, "eos_token_id", [0, 7])
    seen = []
    streamer = SimpleNamespace(put=lambda ids: seen.append(ids.tolist()), end=lambda: None)
    assert smollm("Hi", guided.Choice(["a"]), streamer=streamer) == "a"
    assert seen[-1] in ([0], [7])


def test_the_callers_processors_run_too():
    ban_a = transformers.SuppressTokensLogitsProcessor(load_tokenizer(GPT2).encode("a"))
    ban_b = transformers.SuppressTokensLogitsProcessor(load_tokenizer(GPT2).encode("b"))
    assert gpt2("Hi", guided.Regex("[ab]"), logits_processor=[ban_a]) == "b"
    assert gpt2("Hi", guided.Regex("[ab]"), logits_processor=[ban_b]) == "a"


def test_one_processor_serves_call_after_call():
    model, tokenizer = load_model(GPT2), load_tokenizer(GPT2)
    processor = LogitsProcessor(COLOUR, tokenizer)
    for prompt in ["Colour:", "Colour: any you like:"]:
        inputs = tokenizer(prompt, return_tensors="pt")
        output = model.generate(**inputs, logits_processor=[processor], max_new_tokens=12)
        text = tokenizer.decode(output[0], skip_special_tokens=True)
        assert re.fullmatch(PATTERN, text.removeprefix(prompt))


@pytest.mark.parametrize("limit", [{"max_new_tokens": 2}, {"max_length": 3}])
def test_output_that_is_cut_off_is_an_error(limit):
    with pytest.raises(GenerationError, match="cut off at the limit of 2 tokens") as caught:
        gpt2("Hi", DIGITS, **limit)
    assert re.fullmatch("[0-9]{2,49}", caught.value.partial_text)
    assert pickle.loads(pickle.dumps(caught.value)).partial_text == caught.value.partial_text


def test_the_complete_outputs_of_a_batch_are_kept():
    prompts = ["The capital of France is", "The capital of Japan is"]
    cities = guided.Choice([" Paris", " Tokyo, as far as I know"])
    with pytest.raises(IncompleteOutputError, match="output 1") as caught:
        gpt2(prompts, cities, max_new_tokens=2)
    assert caught.value.outputs == [" Paris", None]


def test_a_stopping_criterion_leaves_the_output_incomplete():
    with pytest.raises(IncompleteOutputError, match="stopping criterion") as caught:
        gpt2("The capital of France is", guided.Choice([" Paris, of course"]), stop_strings=",")
    assert (caught.value.partial_text, caught.value.token_limit) == (" Paris,", None)


class Answer(pydantic.BaseModel, extra="forbid"):
    ok: bool


def test_a_type_gives_validated_objects():
    pair = guided.JsonSchema(tuple[Literal[1], Literal[2]], whitespace="")
    answer, numbers = smollm([chat("Answer in JSON.")] * 2, [Answer, pair], max_new_tokens=30)
    assert isinstance(answer, Answer)
    assert numbers == (1, 2)


def test_a_validator_may_refuse_the_output():
    def refuse(value):
        raise ValueError("never good enough")

    type_ = Annotated[Literal[1], pydantic.AfterValidator(refuse)]
    with pytest.raises(InvalidOutputError, match="never good enough") as caught:
        gpt2("Hi", guided.JsonSchema(type_, whitespace=""))
    assert (caught.value.text, caught.value.outputs) == ("1", [None])


@pytest.mark.parametrize("settings", [{}, {"num_beams": 2, "num_return_sequences": 2}])
def test_each_prompt_has_its_own_constraint(settings):
    prompt, settings = "The capital of France is", {"max_new_tokens": 5, **settings}
    with pytest.raises(IncompleteOutputError, match="cut off") as caught:
        gpt2([prompt] * 3, [guided.Regex("[0-9]"), None, guided.Regex(" [a-z]")], **settings)
    texts, cut_off = caught.value.outputs, caught.value.partial_texts
    each = len(texts) // 3
    assert all(re.fullmatch("[0-9]", text) for text in texts[:each])
    assert all(re.fullmatch(" [a-z]", text) for text in texts[-each:])
    model, tokenizer = load_model(GPT2), load_tokenizer(GPT2)
    free = model.generate(**tokenizer(prompt, return_tensors="pt"), **settings)
    assert texts[each:-each] == [None] * each
    assert cut_off == dict(enumerate(tokenizer.batch_decode(free[:, 5:]), each))


@pytest.mark.parametrize("settings", [{}, {"num_beams": 3}, {"do_sample": True, "top_k": 1}])
def test_an_encoder_decoder(settings):
    model, tokenizer = load_model(FLAN_T5), load_tokenizer(FLAN_T5)
    prompts = ["Translate to German: house", "Translate English to German: Thank you very much"]
    words = guided.Choice(["Haus", "Vielen Dank"])
    assert generate(model, tokenizer, prompts, words, **settings) == ["Haus", "Vielen Dank"]


@pytest.mark.parametrize(
    ("name", "prompt_length", "limit"), [(GPT2, 10, 512), (GPT2, 1_020, 4), (SMOLLM, 8_000, 192)]
)
def test_the_default_limit_stays_within_the_context(name, prompt_length, limit):
    assert find_token_limit(load_model(name), prompt_length, {}).tokens == limit


@pytest.mark.parametrize(
    ("prompts", "settings", "message"),
    [
        (7, {}, "prompts must be a string.* not int"),
        (["Hi", None], {}, r"prompts\[1\] must be a string"),
        ("\udcff", {}, "not valid Unicode"),
        (chat("Hi"), {}, "no chat template"),
        (" a" * 1_024, {}, "no room for output"),
        ("Hi", {"max_new_tokens": 0}, "must be at least 1"),
        ("Hi", {"inputs_embeds": 1}, "inputs_embeds cannot be given"),
    ],
    ids=["number", "item", "surrogate", "chat", "long", "limit", "embeds"],
)
def test_bad_input(prompts, settings, message):
    with pytest.raises(GuidedError, match=message):
        gpt2(prompts, COLOUR, **settings)


def test_a_chat_that_the_template_cannot_take():
    with pytest.raises(GuidedError, match="chat template refused the prompt"):
        refusing = {"chat_template": "{{ raise_exception('No.') }}"}
        smollm(chat("Hi"), COLOUR, chat_template_kwargs=refusing)


def test_constraints_must_be_as_many_as_prompts():
    with pytest.raises(GuidedError, match="2 constraints for 1 prompts"):
        gpt2("Hi", [COLOUR, None], num_return_sequences=2, do_sample=True)
