"""What a client of the OpenAI API can ask for."""

import json

import jsonschema
import openai
import pytest
from cases import CASES, ROUTES, TOOL, WEATHER, Person, body, is_whole
from tiny_model import END, make_tokenizer

either_route = pytest.mark.parametrize("route", ROUTES)
token_id = make_tokenizer().convert_tokens_to_ids
NEVER_END = {token_id(END): -100}


def finished_texts(answer):
    assert all(map(is_whole, answer.choices))
    return [choice.message.content for choice in answer.choices]


def test_guided_serves_in_the_engine_process(server):
    lines = [line for line in server.log().splitlines() if "guided: serving" in line]
    assert len(lines) == 1 and "EngineCore" in lines[0]


@either_route
@pytest.mark.parametrize("name", CASES)
def test_output_is_valid_and_complete_within_max_tokens(server, route, name):
    kind, value, check = CASES[name]
    answer = server.chat(max_tokens=40, seed=1, extra_body=body(route, kind, value))
    assert all(map(check, finished_texts(answer)))


def test_parse_gives_a_pydantic_model(server):
    messages = [{"role": "user", "content": "Who?"}]
    answer = server.client.chat.completions.parse(
        model="model", messages=messages, response_format=Person, max_tokens=200, seed=1
    )
    assert isinstance(answer.choices[0].message.parsed, Person)


@either_route
def test_json_mode_with_several_choices(server, route):
    mode = {"response_format": {"type": "json_object"}}
    extra = mode if route == "backend" else body(route, "json", {"type": "object"})
    texts = finished_texts(server.chat(max_tokens=16, n=4, seed=2, extra_body=extra))
    assert [type(json.loads(text)) for text in texts] == [dict] * 4
    assert len(set(texts)) > 1


@either_route
def test_streaming(server, route):
    kind, value, check = CASES["spaced_key"]
    chunks = list(server.chat(max_tokens=40, stream=True, extra_body=body(route, kind, value)))
    assert len(chunks) > 3 and is_whole(chunks[-1].choices[0])
    assert check("".join(chunk.choices[0].delta.content or "" for chunk in chunks))


@pytest.mark.parametrize(
    "choice", ["required", {"type": "function", "function": {"name": "weather"}}], ids=str
)
def test_tool_call(server, choice):
    answer = server.chat(max_tokens=70, seed=3, tools=[TOOL], tool_choice=choice)
    (call,) = answer.choices[0].message.tool_calls
    assert call.function.name == "weather"
    jsonschema.validate(json.loads(call.function.arguments), WEATHER)


def test_an_unknown_style_is_refused(server):
    content = {"type": "json_schema", "json_schema": WEATHER, "style": "morse"}
    tag = {"type": "structural_tag", "format": content}
    with pytest.raises(openai.BadRequestError, match="morse"):
        server.post(
            "/completions", prompt="Go.", structured_outputs={"structural_tag": json.dumps(tag)}
        )


def test_a_cap_on_thinking_and_a_special_token_in_a_grammar(server):
    grammar = "start: text </think> /[0-9]|[1-9][0-9]/\ntext[max_tokens=5]: /(.*)/"
    extra = {"structured_outputs": {"grammar": grammar}, "return_token_ids": True}
    bias = NEVER_END | {token_id("q"): 100, token_id("7"): 50}
    (choice,) = server.chat(max_tokens=20, logit_bias=bias, extra_body=extra).choices
    assert choice.token_ids == [*map(token_id, [*"qqqqq", "</think>", *"77", END])]


def test_a_tag_ends_on_an_end_token(server):
    content = {"type": "const_string", "value": "x"}
    tag = {"type": "tag", "begin": "f=", "content": content, "end": f"!{END}"}
    extra = {"response_format": {"type": "structural_tag", "format": tag}, "return_token_ids": True}
    bias = {token_id(END): 100}  # Spelling the name out is valid too.
    (choice,) = server.chat(max_tokens=40, logit_bias=bias, extra_body=extra).choices
    assert (choice.finish_reason, choice.message.content) == ("stop", "f=x!")
    assert choice.token_ids[-1] == token_id(END)


def test_harmonys_own_tag_ends_on_its_call_token(server):
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionToolsParam
    from vllm.parser.harmony import get_harmony_structural_tag

    tools = [ChatCompletionToolsParam.model_validate(TOOL)]
    tag = get_harmony_structural_tag(tools, [], "required", reasoning=True).model_dump_json()
    call = token_id("<|call|>")
    (choice,) = server.post(
        "/completions",
        prompt="Go on.",
        max_tokens=120,
        seed=1,
        structured_outputs={"structural_tag": tag},
        stop_token_ids=[call, token_id("<|return|>")],
        logit_bias={call: 100, token_id("<|channel|>"): -100},
        skip_special_tokens=False,
        return_token_ids=True,
    )["choices"]
    assert choice["token_ids"][-1] == call and "functions.weather" in choice["text"]
    jsonschema.validate(json.loads(choice["text"].rpartition("<|message|>")[2]), WEATHER)


@pytest.mark.parametrize("thinking", [3, 10, 21])
def test_reasoning_is_free_and_counts_against_the_budget(server, thinking):
    extra = body("backend", "regex", "[0-9]+;")
    extra |= {"chat_template_kwargs": {"enable_thinking": True}, "thinking_token_budget": thinking}
    bias = NEVER_END | {token_id(";"): -100, token_id("</think>"): -100}
    answer = server.chat(max_tokens=30, n=2, seed=4, logit_bias=bias, extra_body=extra)
    for text, choice in zip(finished_texts(answer), answer.choices, strict=True):
        assert text[:-1].isdigit() and text[-1] == ";"
        assert not choice.message.reasoning.isdigit()
    # The model never wants to finish, so it uses all but what is set aside for drafts.
    assert 2 * (30 - 3) <= answer.usage.completion_tokens <= 2 * 30


def test_reasoning_that_leaves_too_little_is_reported_as_length(server):
    extra = body("backend", "regex", "7{30}")  # no token has two of them
    extra |= {"chat_template_kwargs": {"enable_thinking": True}, "thinking_token_budget": 25}
    bias = NEVER_END | {token_id("</think>"): -100}
    (choice,) = server.chat(max_tokens=34, logit_bias=bias, extra_body=extra).choices
    assert choice.finish_reason == "length" and set(choice.message.content) == {"7"}


@either_route
def test_the_end_of_the_context_is_a_budget_too(server, route):
    extra = body(route, "regex", "[0-9]+;")
    answer = server.chat("~" * 236, logit_bias={token_id(";"): -100}, extra_body=extra)
    assert finished_texts(answer)[0].endswith(";")
    assert answer.usage.total_tokens == 256


@either_route
def test_one_token_is_enough_for_a_choice(server, route):
    answer = server.chat(max_tokens=1, n=4, extra_body=body(route, "choice", ["yes", "no"]))
    assert {choice.message.content for choice in answer.choices} <= {"yes", "no"}


@either_route
def test_a_stop_token_comes_only_once_the_output_is_complete(server, route):
    stop = token_id("7")
    extra = body(route, "regex", "[q7]{5,9}") | {"stop_token_ids": [stop]}
    (choice,) = server.chat(max_tokens=20, logit_bias={stop: 100}, extra_body=extra).choices
    assert (choice.finish_reason, choice.stop_reason) == ("stop", stop)
    assert choice.message.content.removesuffix("7") == "qqqqq"


@either_route
def test_min_tokens_gives_way_to_the_constraint(server, route):
    extra = body(route, "choice", ["yes"]) | {"min_tokens": 10}
    assert finished_texts(server.chat(max_tokens=20, extra_body=extra)) == ["yes"]


@either_route
def test_ignore_eos_adds_no_text_to_the_output(server, route):
    extra = body(route, "choice", ["yes"]) | {"ignore_eos": True}
    answer = server.chat(max_tokens=8, extra_body=extra)
    (choice,) = answer.choices
    assert (choice.finish_reason, choice.message.content) == ("length", "yes")
    assert answer.usage.completion_tokens == 8


def test_the_requests_options_for_json(server):
    schema = {"type": "object", "properties": {"a": {"const": [1, 2]}}, "required": ["a"]}
    options = {
        "json": schema,
        "disable_any_whitespace": True,
        "disable_additional_properties": True,
    }
    answer = server.chat(max_tokens=30, n=4, extra_body={"structured_outputs": options})
    assert set(finished_texts(answer)) == {'{"a":[1,2]}'}
