"""Tools, reasoning, streams, prefilled turns and descriptions, with a model."""

import copy
import itertools
import subprocess
import sys
import threading

import pydantic
import pytest

import guided
from guided.hf import BudgetWarning, IncompleteOutputError, explain, generate, stream
from models import GPT2, SMOLLM, load_model, load_tokenizer
from tiny_models import Recorded, mistral_tokenizer, tiny_model
from tool_cases import template, weather


class City(pydantic.BaseModel):
    name: str
    is_capital: bool


def chat(text, prefill=None):
    turn = [] if prefill is None else [{"role": "assistant", "content": prefill}]
    return [{"role": "user", "content": text}, *turn]


@pytest.fixture(scope="module")
def smol():
    return load_model(SMOLLM), load_tokenizer(SMOLLM)


@pytest.fixture
def tiny():
    return tiny_model(load_tokenizer(SMOLLM)), load_tokenizer(SMOLLM)


def test_tools_in_a_batch_with_and_without_drafts(smol):
    prompts, tools = (
        ["Weather in Oslo?", "Is it raining in Lima?"],
        guided.Tools([weather], "weather"),
    )
    replies = generate(*smol, prompts, tools)
    assert [reply.calls[0].arguments["city"] for reply in replies] == ["Oslo", "Lima"]
    *starts, last = stream(*smol, prompts[0], tools, draft=False)
    assert last == replies[0] and all(start.text == "" for start in starts)


def test_a_model_without_a_thinking_block_reasons_in_a_pass_of_its_own(smol):
    recorded, wanted = Recorded(smol[0]), guided.Reasoning(guided.Choice(["Paris", "Rome"]), 6)
    result = generate(recorded, smol[1], "What is the capital of France?", wanted, describe=True)
    assert result.answer == "Paris" and 0 < len(smol[1].encode(result.reasoning)) <= 6
    second = smol[1].decode(recorded.prompts[0])
    assert "one of: Paris, Rome." in second and second.endswith(
        f"{result.reasoning}\n\nThe answer is:"
    )
    starts = list(stream(*smol, "What is the capital of France?", wanted, describe=True))
    assert starts[0].answer is None and starts[-1] == result


def test_reasoning_in_copies_and_without_a_template():
    model, tokenizer = tiny_model(load_tokenizer(GPT2)), load_tokenizer(GPT2)
    wanted = [guided.Reasoning(guided.Choice([each]), 3) for each in "ab"]
    results = generate(model, tokenizer, ["A", "B"], wanted, do_sample=True, num_return_sequences=2)
    assert [each.answer for each in results] == list("aabb")
    assert len({each.reasoning for each in results}) == 4
    calling = guided.Reasoning(guided.Tools([{"name": "now"}], "now"), 2)
    assert generate(model, tokenizer, "A", calling).answer.calls[0].name == "now"
    with pytest.raises(guided.GuidedError, match="reasons in two passes"):
        explain(model, tokenizer, "A", wanted[0])


def test_a_thinking_block_is_capped_and_the_default_limit_makes_room(tiny):
    model, tokenizer = Recorded(tiny[0]), copy.copy(tiny[1])
    tokenizer.chat_template = template("qwen3")
    result = generate(model, tokenizer, "Hi", guided.Reasoning(bool, max_tokens=4))
    assert result.reasoning and isinstance(result.answer, bool)
    assert model.arguments["max_new_tokens"] == 512 + 4


def test_a_stream_grows_to_what_generate_gives(smol):
    prompt = chat("Name the capital of Norway, in JSON.")
    *starts, last = stream(*smol, prompt, City)
    assert last == generate(*smol, prompt, City) and len(starts) > 2
    assert all(last.name.startswith(start.get("name", "")) for start in starts)
    assert list(stream(*smol, prompt, City.model_json_schema()))[-1] == last.model_dump()


def test_streamed_text_never_shows_half_a_character(tiny):
    texts = list(stream(*tiny, "Hi", guided.Choice(["a🦊道é"]), draft=False))
    assert texts[-1] == "a🦊道é" and len(texts) > 1
    assert all(b.startswith(a) and a != b for a, b in itertools.pairwise(texts))
    rows = list(
        stream(*tiny, ["Hi", "Ho"], [guided.Choice(["ab"]), guided.Choice(["c"])], batch_size=1)
    )
    assert rows[0][1] is None and rows[-1] == ["ab", "c"]


def test_closing_a_stream_stops_the_model(tiny):
    calls, threads = [], threading.active_count()
    tiny[0].register_forward_hook(lambda *_: calls.append(1))
    texts = stream(*tiny, "Hi", guided.Regex("[a-z]{900}"), draft=False)
    assert not calls and next(texts) and next(texts)
    texts.close()
    assert len(calls) == 2 and threading.active_count() <= threads


def test_a_stream_ends_as_honestly(tiny):
    long = guided.Regex("[0-9]{1,99};")
    settings = {"max_new_tokens": 3, "suppress_tokens": []}
    with pytest.raises(IncompleteOutputError, match="limit of 3 tokens"):
        list(stream(*tiny, "Hi", guided.Regex("7{99}"), **settings))
    with pytest.warns(BudgetWarning):
        assert list(stream(*tiny, "Hi", long, budget=True, **settings))[-1].endswith(";")
    with pytest.raises(guided.GuidedError, match="num_beams=1"):
        stream(*tiny, "Hi", long, num_beams=2)


def test_a_prefilled_turn_leads_in(smol):
    recorded, prompt = Recorded(smol[0]), chat("When was the Moon landing?", "It was in July ")
    assert generate(recorded, smol[1], prompt, guided.Regex(r"\d{4}")) == "1969"
    assert smol[1].decode(recorded.prompts[0]).endswith("assistant\nIt was in July ")
    anew = {"continue_final_message": False}
    generate(
        recorded, smol[1], prompt, guided.Choice(["a"]), chat_template_kwargs=anew, describe=False
    )
    assert smol[1].decode(recorded.prompts[0]).endswith("<|im_end|>\n<|im_start|>assistant\n")


@pytest.mark.parametrize("prefill", ["{", '{"name": "New', '{"name": "New York", "is_c'])
def test_a_prefilled_turn_that_opens_the_json_is_part_of_it(prefill):
    schema = {"properties": {"name": {"const": "New York"}, "is_city": {"const": True}}}
    schema |= {"type": "object", "required": ["name", "is_city"]}
    for tokenizer in load_tokenizer(SMOLLM), mistral_tokenizer():
        found = generate(tiny_model(tokenizer), tokenizer, chat("Hi", prefill), schema)
        assert found == {"name": "New York", "is_city": True}


def test_a_prefilled_turn_that_cannot_be_finished_is_refused(tiny):
    with pytest.raises(guided.GuidedError, match="prefilled turn that no valid output begins with"):
        generate(*tiny, chat("Hi", '{"town":'), City)


def test_a_description_comes_before_the_users_last_words(tiny):
    recorded, prompt = Recorded(tiny[0]), [*chat("A", "B"), *chat("C")]
    generate(recorded, tiny[1], prompt, guided.Substring("C"))
    assert "user\nAnswer with an exact quotation from the text.\n\nC<|im_end|>" in tiny[1].decode(
        recorded.prompts[0]
    )
    assert prompt[-1]["content"] == "C"
    with pytest.raises(guided.GuidedError, match="rendered chat"):
        generate(
            *tiny, "<|im_start|>user\nC<|im_end|>\n<|im_start|>assistant\n", City, describe=True
        )


TYPED = """
from enum import Enum
from typing import Any
from pydantic import BaseModel
from typing_extensions import assert_type
from guided import Call, Reasoning, Regex, Reply, Tools, load
from guided.hf import classify, generate, stream

class City(BaseModel): ...
class Mood(Enum): GLAD = "glad"
m: Any
chat = [{"role": "user", "content": "Hi"}]

assert_type(generate(m, m, "Hi", City), City)
assert_type(generate(m, m, chat, City, max_new_tokens=9), City)
assert_type(generate(m, m, [chat, chat], City), list[City])
assert_type(generate(m, m, ["Hi"], Regex("a")), list[str])
assert_type(generate(m, m, "Hi", Regex("a")), str)
assert_type(generate(m, m, "Hi", Tools([])).calls, list[Call])
assert_type(generate(m, m, "Hi", Reasoning(City)).answer, City)
assert_type(generate(m, m, "Hi", Reasoning(Regex("a"))).answer, str)
assert_type(generate(m, m, "Hi", Reasoning(Tools([]))).answer, Reply)
assert_type(classify(m, m, "Hi", Mood), dict[Mood, float])
assert_type(classify(m, m, ["Hi"], ["a"]), list[dict[str, float]])
assert_type(next(stream(m, m, "Hi", Regex("a"))), str)

llm = load("model.gguf")
assert_type(llm.generate("Hi", City, max_tokens=9), City)
assert_type(llm.generate([chat, chat], City), list[City])
assert_type(llm.generate("Hi", int), int)
assert_type(llm.generate("Hi"), str)
assert_type(llm.generate(["Hi"], Regex("a")), list[str])
assert_type(llm.generate("Hi", Tools([])).calls, list[Call])
assert_type(llm.generate("Hi", Reasoning(City)).answer, City)
assert_type(llm.generate(["Hi"], City, return_exceptions=True), Any)
assert_type(llm.classify("Hi", Mood), dict[Mood, float])
assert_type(next(llm.stream("Hi", Regex("a"))), str)
llm.generate("Hi", City, max_tokens="9")  # type: ignore[call-overload]

async def main() -> None:
    assert_type(await llm.agenerate("Hi", City), City)
    assert_type(await llm.aclassify(["Hi"], ["a"]), list[dict[str, float]])
    async for text in llm.astream("Hi", Regex("a")):
        assert_type(text, str)
"""


@pytest.mark.slow
def test_an_editor_knows_each_result(tmp_path):
    (program := tmp_path / "typed.py").write_text(TYPED)
    result = subprocess.run(
        [sys.executable, "-m", "mypy", "--warn-unused-ignores", program],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
