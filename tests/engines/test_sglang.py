"""SGLang's server, and its own walk of a draft tree."""

import functools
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


@functools.cache
def token(text):
    return transformers.AutoTokenizer.from_pretrained(MODEL).convert_tokens_to_ids(text)


def complete(engine, stream, **fields):
    """The text, and the finish reason."""
    fields = {"model": "model", "prompt": "Count:", "max_tokens": 20, "temperature": 0, **fields}
    status, answer = engine.server.call("/v1/completions", stream=stream, **fields)
    assert status == 200, answer
    choices = [each for event in (answer if stream else [answer]) for each in event["choices"]]
    return "".join(each["text"] for each in choices), choices[-1]["finish_reason"]


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(
    ("regex", "fields", "text", "ending"),
    [
        ("1234", {"stop": ["9"]}, "1234", "stop"),
        ("1234", {"stop": ["23"]}, "1", "length"),
        ("1234", {"stop": ["1"]}, "", "length"),
        ("1234", {"stop": ["4"]}, "123", "length"),
        ("1234", {"stop": ["4"], "no_stop_trim": True}, "1234", "stop"),
        ("1", {"stop": ["1"], "no_stop_trim": True}, "1", "stop"),
        ("1234", {"stop": ["<|im_end|>"]}, "1234", "stop"),
        ("12(34)?", {"stop": ["34"], "logit_bias": {token("3"): 100}}, "12", "stop"),
        (" t|(?: the)", {"stop": ["he"], "logit_bias": {token("Ġthe"): 100}}, " t", "stop"),
        ("1234", {"stop_regex": "[23]"}, "12", "length"),
        ("1234", {"stop_regex": "[4-9]"}, "1234", "stop"),
        ("1234", {"stop_token_ids": [token("3")]}, "12", "length"),
        ("1234", {"stop_token_ids": [token("4")]}, "123", "length"),
        ("1234", {"stop_token_ids": [token("4")], "no_stop_trim": True}, "1234", "stop"),
        ("123?", {"stop_token_ids": [token("3")], "logit_bias": {token("3"): 100}}, "12", "stop"),
    ],
    ids=str,
)
def test_stop_is_reported_only_for_valid_text(engine, stream, regex, fields, text, ending):
    assert complete(engine, stream, regex=regex, **fields) == (text, ending)
    assert (ending == "stop") == bool(re.fullmatch(regex, text))


def test_what_a_stream_has_sent_of_a_stop_regex_counts(engine):
    fields = {"regex": "12(34)?", "stop_regex": "34", "logit_bias": {token("3"): 100}}
    assert complete(engine, False, **fields) == ("12", "stop")
    assert complete(engine, True, **fields) == ("123", "length")


def test_a_request_with_no_constraint_stops_as_ever(engine):
    assert complete(engine, False, stop=["3"], logit_bias={token("3"): 100}) == ("", "stop")


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(
    "settings",
    [
        {"logit_bias": {token("<repo_name>"): 100}, "stop_token_ids": [token("<repo_name>")]},
        {"logit_bias": {token("7"): 100}, "stop": ["77"]},
        {"logit_bias": {token("7"): 100}, "stop_regex": "7{2}"},
    ],
    ids=["token", "string", "regex"],
)
def test_an_output_that_ends_while_thinking_is_not_whole(engine, stream, settings):
    status, answer = engine.server.call(
        "/generate",
        text="<think>The sky is",
        sampling_params={"regex": "[0-9]{1,2}", "temperature": 0, "max_new_tokens": 9, **settings},
        require_reasoning=True,
        stream=stream,
    )
    assert status == 200, answer
    ending = (answer[-1] if stream else answer)["meta_info"]
    assert ending["finish_reason"]["type"] == "length" and ending["completion_tokens"] <= 2


def test_a_stop_string_after_the_thinking_is_judged_by_the_answer(engine):
    for regex, ending in ("12(34)?", "stop"), ("1234", "length"):
        settings = {"stop": ["34"], "logit_bias": {token("3"): 100}}
        settings["custom_params"] = {"thinking_budget": 2}
        answer = engine.ask(Ask("<think>So", "regex", regex), settings, require_reasoning=True)
        assert answer.text.endswith("</think>12") and answer.ending == ending, answer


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
