"""What a chat completion gives, through the OpenAI SDK. Each is asked for whole and streamed."""

import json

import openai
import pydantic
import pytest

import guided
from guided.chat.readers import Framed, Reader
from served import Parrot, serve
from tool_cases import template

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
AS_CITY = {"type": "json_schema", "json_schema": {"name": "city", "schema": CITY}}
SUM = {"properties": {"sum": {"type": "number"}}, "required": ["sum"]}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": schema}}
    for name, schema in [("weather", CITY), ("pay", SUM), ("none", {})]
]
OSLO = '{"city": "Oslo"}'
WEATHER = f'{{"tool": "weather", "arguments": {OSLO}}}'


@pytest.fixture(scope="module")
def server():
    with serve(Parrot(context=3000)) as served:
        yield served


def named(name):
    return {"type": "function", "function": {"name": name}}


def test_free_text_and_its_usage(server):
    server.backend.says("Héllo, 東京")
    assert server.both()["content"] == "Héllo, 東京"
    prompt = "<|im_start|>user\nHello.<|stop|>\n<|im_start|>assistant\n"
    counts = [len(server.backend.tokenizer.encode(prompt)), len("Héllo, 東京".encode()) + 1]
    *chunks, last = server.chat(stream=True, stream_options={"include_usage": True})
    for usage in server.chat().usage, last.usage:
        assert [usage.prompt_tokens, usage.completion_tokens] == counts
        assert usage.total_tokens == sum(counts)
    assert not last.choices and len({each.id for each in [*chunks, last]}) == 1


def test_the_sdk_parses_whole_and_streamed(server):
    class Place(pydantic.BaseModel):
        city: str

    server.backend.says(OSLO)
    chats = server.client.chat.completions
    asked = {"model": "m", "messages": [{"role": "user", "content": "?"}], "response_format": Place}
    message = chats.parse(**asked).choices[0].message
    with chats.stream(**asked) as stream:
        assert stream.get_final_completion().choices[0].message.parsed == message.parsed
    assert message.parsed == Place(city="Oslo")
    later = server.chat([*asked["messages"], message.to_dict(warnings=False), *asked["messages"]])
    assert later.choices[0].finish_reason == "stop"
    with pytest.raises(openai.LengthFinishReasonError):
        chats.parse(**asked, max_tokens=5)


@pytest.mark.parametrize(
    ("fields", "turn", "content"),
    [
        ({"response_format": AS_CITY}, OSLO, OSLO),
        ({"response_format": {"type": "json_object"}}, '{"a": [1]}', '{"a": [1]}'),
        ({"guided_json": json.dumps(CITY), "guided_whitespace_pattern": ""}, OSLO, '{"city":""}'),
        ({"structured_outputs": {"json": CITY}}, OSLO, OSLO),
        ({"guided_json": {"type": "integer"}}, '{"answer": 42}', "42"),
        ({"guided_regex": "[0-9]+"}, "The answer is 42.", "42"),
        ({"guided_regex": " [0-9]+", "describe": False}, " 42", " 42"),
        ({"structured_outputs": {"choice": ["no", "yes"]}}, 'The answer is "yes"', "yes"),
        ({"guided_grammar": 'root ::= "a" [b-d]+'}, "abc", "abc"),
        (
            {
                "response_format": {
                    "type": "structural_tag",
                    "format": {"type": "const_string", "value": "hi"},
                }
            },
            "Hello",
            "hi",
        ),
    ],
)
def test_each_way_to_give_a_constraint(server, fields, turn, content):
    server.backend.says(turn)
    found = server.both(logprobs=True, **fields)
    assert (found["content"], found["reason"]) == (content, "stop")
    assert "".join(found["tokens"]) == content


def test_an_answer_that_comes_in_one_piece_with_its_frame():
    reader = Framed(Reader(guided.Regex("[0-9]+")), (" ", ""), (".", ""))
    assert reader.follow()(" 42.") == reader.read(" 42.") == "42"


def test_the_schema_is_described_unless_something_says_not(server):
    form = {"type": "json_schema", "json_schema": {"schema": CITY, "description": "Where I am."}}
    with serve(Parrot(), describe=False) as silent:
        for served, fields, is_told in [
            (server, {}, True),
            (server, {"describe": False}, False),
            (silent, {}, False),
            (silent, {"describe": True}, True),
        ]:
            served.backend.says(OSLO)
            served.chat(response_format=form, **fields)
            prompt = served.backend.prompt
            assert ["city" in prompt, "Where I am." in prompt] == [is_told] * 2


@pytest.mark.parametrize(
    ("fields", "content", "reason", "stop_reason"),
    [
        ({"max_tokens": 12}, '{"city": "Os', "length", None),
        ({"max_completion_tokens": 12, "response_format": AS_CITY}, '{"city": "Os', "length", None),
        ({"stop": "Os"}, '{"city": "', "stop", "Os"),
        ({"stop": ["lo", "Osx"], "max_tokens": 12}, '{"city": "Os', "length", None),
        ({"stop": ["}", "Os"], "response_format": AS_CITY}, '{"city": "', "length", "Os"),
        ({"stop": "Os", "guided_regex": ".*", "describe": False}, '{"city": "', "stop", "Os"),
    ],
)
def test_finish_reasons(server, fields, content, reason, stop_reason):
    server.backend.says(OSLO)
    found = server.both(**fields)
    assert (found["content"], found["reason"], found["stop_reason"]) == (
        content,
        reason,
        stop_reason,
    )


def test_logprobs_begin_with_the_content_though_its_start_recurs(server):
    server.backend.says("aab.")
    assert server.both(logprobs=True, stop="ax")["tokens"] == list("aab.")
    server.backend.says("a ab")
    whole = server.chat(logprobs=True, stop=" ab").choices[0].logprobs.content
    assert [each.token for each in whole] == ["a"]


def test_what_a_budget_shaped_is_valid_but_not_complete(server, monkeypatch):
    monkeypatch.setenv("GUIDED_VLLM_BUDGET", "1")
    server.backend.says(OSLO)
    found = server.both(response_format=AS_CITY, max_tokens=15)
    assert (found["reason"], found["stop_reason"]) == ("length", "guided_budget")
    assert json.loads(found["content"]) == {"city": "Os"}
    assert server.both(response_format=AS_CITY, max_tokens=60)["reason"] == "stop"
    with pytest.raises(openai.BadRequestError, match=r"max_tokens.* 12"):
        server.chat(response_format=AS_CITY, max_tokens=3, stream=True)


def test_a_loop_ends_only_if_the_client_set_no_limit(server):
    server.backend.says("ha" * 250)
    (stuck,), (asked,) = server.chat().choices, server.chat(max_tokens=600).choices
    assert (stuck.finish_reason, stuck.stop_reason) == ("length", "guided_loop")
    assert (asked.finish_reason, asked.message.content) == ("stop", "ha" * 250)
    server.backend.says(text := " ".join(map(str, range(150))))
    assert server.chat().choices[0].message.content == text


@pytest.mark.parametrize(
    ("choice", "turn", "calls"),
    [
        ("auto", "It is cold.", []),
        ("auto", WEATHER, [("weather", OSLO)]),
        ("auto", f"{WEATHER}\n{WEATHER}", [("weather", OSLO)] * 2),
        ("required", WEATHER, [("weather", OSLO)]),
        (named("pay"), WEATHER, [("pay", '{"sum":0}')]),
        (named("none"), "It is cold.", [("none", "{}")]),
        (
            {
                "type": "allowed_tools",
                "allowed_tools": {"mode": "required", "tools": [named("pay")]},
            },
            WEATHER,
            [("pay", '{"sum":0}')],
        ),
    ],
)
def test_each_tool_choice(server, choice, turn, calls):
    server.backend.says(turn)
    found = server.both(tools=TOOLS, tool_choice=choice)
    assert (found["calls"], found["reason"]) == (calls, "tool_calls" if calls else "stop")
    assert found["content"] == ("" if calls else turn)


def test_calls_can_be_ruled_out_or_kept_to_one(server):
    server.backend.says(f"{WEATHER}\n{WEATHER}")
    assert server.both(tools=TOOLS, tool_choice="none")["calls"] == []
    assert server.both(tools=TOOLS, parallel_tool_calls=False)["calls"] == [("weather", OSLO)]
    found = server.both(tools=TOOLS, max_tokens=len(WEATHER) + 20)
    assert (found["calls"], found["reason"]) == ([("weather", OSLO)], "length")


def test_arguments_keep_every_digit(server):
    arguments = '{"sum": 12345678901234567890.10}'
    server.backend.says(f'{{"tool": "pay", "arguments": {arguments}}}')
    assert server.both(tools=TOOLS)["calls"] == [("pay", arguments)]


def test_tools_with_a_response_format(server):
    server.backend.says(WEATHER)
    chat, fields = [{"role": "user", "content": "?"}], {"tools": TOOLS, "response_format": AS_CITY}
    message = server.chat(chat, **fields).choices[0].message
    chat += [message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "-3"}]
    server.backend._opening, opening = "<|stop|>\n<|im_start|>assistant\n", server.backend._opening
    server.backend.says(OSLO)
    assert server.both(**fields)["content"] == OSLO
    server.backend.says('{"answer": 7}')
    found = server.both(tools=TOOLS, guided_json={"type": "integer"})
    assert (found["content"], found["reason"]) == ("7", "stop")
    server.backend._opening = opening
    server.backend.says()
    server.chat(chat, max_tokens=1, **fields)
    assert WEATHER in server.backend.prompt and "returned: -3" in server.backend.prompt


@pytest.mark.parametrize("nothing", [None, "", []])
def test_an_empty_result_or_reply_can_be_sent_back(server, nothing):
    call = {"id": "1", **named("none")}
    chat = [{"role": "user", "content": "?"}, {"role": "assistant", "tool_calls": [call]}]
    chat += [{"role": "tool", "tool_call_id": "1", "content": nothing}]
    chat += [{"role": "assistant", "content": nothing}, chat[0]]
    chat += [{"role": "assistant", "content": nothing, "refusal": "I cannot."}, chat[0]]
    server.backend.says()
    server.chat(chat, tools=TOOLS, max_tokens=1)
    assert "I cannot." in server.backend.prompt


def test_a_last_message_of_the_assistant_is_continued_only_if_asked(server):
    chat = [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": "?"}]
    chat.append({"role": "assistant", "content": '{"city":'})
    server.backend.says('{"city":"Oslo"')
    found = server.both(chat, continue_final_message=True, guided_json={"type": "string"})
    assert found["content"] == '"Oslo"'
    assert server.backend.prompt.startswith("<|im_start|>system\nBe brief.")
    server.backend.says()
    server.chat(chat)
    assert server.backend.prompt.endswith("<|stop|>\n<|im_start|>assistant\n")


def test_a_model_with_no_markers_reasons_in_a_turn_of_its_own(server):
    server.backend.says("3 and 4 make 7.", "3 and 4 make 7.\n\nThe answer is: 7.")
    fields = {"guided_regex": "[0-9]+", "reasoning_effort": "low"}
    found = server.both(logprobs=True, **fields)
    assert (found["reasoning"], found["content"], found["tokens"]) == (
        "3 and 4 make 7.",
        "7",
        ["7"],
    )
    for limit in 5, 16, 18:
        assert server.both(max_tokens=limit, **fields)["reason"] == "length"
        assert server.chat(max_tokens=limit, **fields).usage.completion_tokens == limit


def test_reasoning_is_kept_if_no_answer_follows_it():
    fields = {"guided_regex": "[0-9.]+", "reasoning_effort": "low"}
    with serve(Parrot(context=250)) as server:
        server.backend.says("Seven", "Seven\n\nThe answer is:.")
        found = server.both(stop=".", **fields)
        assert (found["reasoning"], found["reason"]) == ("Seven", "length")
        room = 250 - server.chat(max_tokens=1, **fields).usage.prompt_tokens
        server.backend.says(thought := "x" * (room - 2))
        found = server.both(**fields)
        assert (found["reasoning"], found["content"], found["reason"]) == (thought, "", "length")


THOUGHT = "<think>\nOslo, I think.\n</think>\n\n"
HARMONY = "<|channel|>analysis<|message|>Oslo, I think.<|end|><|start|>assistant"
FINAL = "<|channel|>final<|message|>"


@pytest.mark.parametrize(
    ("name", "opening", "thought", "lead"),
    [
        ("qwen3", "<|im_start|>assistant\n", THOUGHT, "<think>\n\n</think>\n\n"),
        ("deepseek_r1_distill", "<｜Assistant｜>", THOUGHT, "<think>\n\n</think>\n\n"),
        ("gptoss", "<|start|>assistant", HARMONY + FINAL, FINAL),
    ],
    ids=["may think", "always thinks", "channels"],
)
def test_thinking_is_kept_apart_from_the_answer(name, opening, thought, lead):
    with serve(Parrot(template(name), opening)) as server:
        server.backend.says(thought + OSLO, lead + OSLO)
        switched_on = {"chat_template_kwargs": {"enable_thinking": True}}
        for fields, reasoning in [
            ({}, "Oslo, I think."),
            ({"response_format": AS_CITY}, ""),
            ({"response_format": AS_CITY, **switched_on}, "Oslo, I think."),
            ({"response_format": AS_CITY, "reasoning_effort": "high"}, "Oslo, I think."),
            ({"response_format": AS_CITY, "tools": TOOLS}, "Oslo, I think."),
            ({"thinking_token_budget": 50}, "Oslo, I think."),
            ({"reasoning_effort": "none"}, ""),
        ]:
            found = server.both(logprobs=True, **fields)
            assert (found["reasoning"], found["content"]) == (reasoning, OSLO), fields
            assert ("".join(found["tokens"]), found["reason"]) == (OSLO, "stop")
        found = server.both(max_tokens=15)
        assert (found["content"], found["reason"]) == ("", "length")
        assert found["reasoning"] and "Oslo, I think.".startswith(found["reasoning"])
        assert not server.both(reasoning_effort="none", tools=TOOLS, max_tokens=40)["reasoning"]
        server.backend.says(lead + OSLO)
        assert server.both(reasoning_effort="none", tools=TOOLS)["content"] == OSLO


def test_a_part_that_is_not_enforced_is_named(server):
    server.backend.says('"a"')
    reply = server.chat(guided_json={"type": "string", "format": "shoe-size"}, describe=False)
    assert "shoe-size" in reply.notes[0]
