"""SGLang's server, and its own walk of a draft tree."""

import json
import re

import jsonschema
import pytest
import sglang
import torch
import transformers
from asks import MODEL, Ask

from guided.doctor.engines import check_engine

WEATHER = {
    "type": "object",
    "properties": {
        "city": {"enum": ["Oslo", "Rome"]},
        "days": {"type": "integer", "minimum": 1, "maximum": 7},
    },
    "required": ["city", "days"],
}
TOOL = {"type": "function", "function": {"name": "weather", "parameters": WEATHER, "strict": True}}


def chat(engine, **fields):
    fields |= {"messages": [{"role": "user", "content": "Weather in Oslo?"}], "max_tokens": 60}
    fields |= {"model": "model", "chat_template_kwargs": {"enable_thinking": False}}
    status, answer = engine.server.call("/v1/chat/completions", **fields)
    assert status == 200, answer
    return answer["choices"]


def test_it_fits():
    assert check_engine("sglang").detail == f"{sglang.__version__} fits"


def test_several_samples(engine):
    texts = [
        each["message"]["content"] for each in chat(engine, n=3, temperature=2, regex="[0-9]{6}")
    ]
    assert all(re.fullmatch("[0-9]{6}", each) for each in texts) and len(set(texts)) > 1


@pytest.mark.parametrize(
    "choice", ["required", {"type": "function", "function": {"name": "weather"}}], ids=str
)
def test_tool_calls(engine, choice):
    (answer,) = chat(
        engine, tools=[TOOL], tool_choice=choice, parallel_tool_calls=False, temperature=0
    )
    call = answer["message"]["tool_calls"][0]["function"]
    assert call["name"] == "weather"
    jsonschema.validate(json.loads(call["arguments"]), WEATHER)


def test_a_bad_constraint_is_a_400_each_time(engine):
    for _ in range(2):
        answer = engine.ask(Ask("Hi", "json", {"properties": {"a": {"pattern": "("}}}))
        assert answer.text.startswith("400") and "#/properties/a" in answer.text


def test_thinking_is_free_and_the_answer_is_not(engine):
    ask = Ask("<think>The sky is", "regex", "[0-9]{2}")
    answer = engine.ask(ask, {"custom_params": {"thinking_budget": 4}}, require_reasoning=True)
    assert answer.ending == "stop" and re.fullmatch(r"[^0-9]{4,}</think>[0-9]{2}", answer.text), (
        answer
    )


def test_a_draft_tree_is_masked_and_rolled_back():
    from sglang.srt.sampling.grammar_mask import traverse_tree

    from guided.sglang.backend import Backend

    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    grammar = Backend(tokenizer, len(tokenizer), {2}, None).dispatch_regex("1(23|4)")
    grammar.accept_token(tokenizer.encode("1")[0])
    # 1 -> (2 -> 3 -> the end | 9 | 4)
    drafts = torch.tensor([*tokenizer.encode("12394"), 2])
    children, siblings = torch.tensor([1, 2, 5, -1, -1, -1]), torch.tensor([-1, 3, -1, 4, -1, -1])
    masks = grammar.allocate_vocab_mask(len(tokenizer), 6, "cpu")
    for _ in range(2):
        traverse_tree(children, siblings, drafts, grammar, masks, len(tokenizer))
        grammar.apply_vocab_mask(logits := torch.zeros(6, len(tokenizer)), masks)
        allowed = [tokenizer.decode(logits[row].isfinite().nonzero()[:, 0]) for row in (0, 1, 2, 4)]
        assert allowed == ["24", "3", "<|im_end|>", "<|im_end|>"] and logits[3].isfinite().all()
    assert not grammar.try_accept_tokens(tokenizer.encode("24")) and grammar.try_accept_tokens(
        tokenizer.encode("23")
    )
    assert grammar.copy().try_accept_tokens([*tokenizer.encode("14"), 2])
