"""Bad requests, limits, and who may call."""

import copy
import http.client
import json
import random
import re
import socket
from contextlib import closing

import pydantic
import pytest

from guided.server.bodies import ChatBody, CompletionBody, TokenizeBody
from served import Parrot, serve

HELLO = {"messages": [{"role": "user", "content": "Hello."}], "max_tokens": 3}
TOOL = {"type": "function", "function": {"name": "f", "parameters": {"properties": {"a": {}}}}}


@pytest.fixture(scope="module")
def server():
    with serve(Parrot(context=600), max_body_bytes=100_000) as served:
        served.backend.says("Hi.")
        yield served


def send(server, body, path="/v1/chat/completions", method="POST", **headers):
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        connection.request(method, path, data, headers)
        response = connection.getresponse()
        text = response.read()
    return response.status, text if text.startswith(b"data:") else json.loads(text)


def refusal(server, body, *place, **headers):
    status, reply = send(server, body, *place, **headers)
    assert reply["error"].keys() == {"message", "type", "param", "code"}
    return status, reply["error"]["message"]


def said(content):
    return {"messages": [{"role": "user", "content": content}]}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"mirostat": 2}, "does not take mirostat"),
        ({"min_tokens": 5}, "does not take min_tokens"),
        ({"functions": [TOOL["function"]]}, "does not take functions"),
        ({"chat_template": "{{ 1 }}"}, "does not take chat_template"),
        ({"chat_template_kwargs": {"chat_template": "{{ 1 }}"}}, "cannot set chat_template"),
        ({"chat_template_kwargs": {"tokenize": True}}, "cannot set tokenize"),
        ({"stream_options": {"other": True}}, "does not take stream_options.other"),
        ({"temperature": "hot"}, "temperature: .* number, not 'hot'"),
        ({"temperature": 1e300}, "temperature: .* 100"),
        ({"repetition_penalty": 1e-300}, "repetition_penalty: .* 0.01"),
        ({"logit_bias": dict.fromkeys(range(1025), 1)}, "logit_bias: it can have at most 1,024"),
        (dict.fromkeys(range(1025), 1), "the body: it can have at most 1,024 keys"),
        ({"messages": [{"role": "user"}] * 4097}, "messages: .* at most 4096"),
        (said([{}] * 4097), "at most 4,096 parts"),
        ({"n": 129}, "n: .* 128"),
        ({"n": 33}, "at most 32 outputs"),
        ({"stop": ""}, "stop.0: "),
        ({"max_completion_tokens": 4}, "differ"),
        ({"top_logprobs": 2}, "needs logprobs"),
        ({"logit_bias": {"9999": 1}}, "the id 9999"),
        ({"messages": None}, "messages is required"),
        ({"messages": [{"role": "robot", "content": "a"}]}, "messages.0.role"),
        ({"messages": [{"role": "user", "text": "a"}]}, "under 'text'"),
        ({"messages": [{"role": "user", "content": "a", "images": ["a"]}]}, "'images'"),
        (said("\ud800"), "[Uu]nicode"),
        (said("a" * 700), "no room for output"),
        (said([{"type": "file", "file": {"file_id": "a"}}]), "messages.0.content.0 must be a text"),
        (said([{"type": "image_url", "image_url": "data:image/png;base64,"}]), "reads only text"),
        ({"continue_final_message": True}, "last message from the assistant"),
        ({"guided_regex": "(a"}, "position 0"),
        ({"guided_json": {"type": "thing"}}, "thing"),
        ({"guided_regex": "a", "response_format": {"type": "json_object"}}, "one constraint"),
        ({"structured_outputs": {"regex": "a", "choice": ["a"]}}, "one constraint"),
        ({"structured_outputs": {}}, "no constraint"),
        ({"structured_outputs": {"regex": "a", "whitespace_pattern": ""}}, "only for JSON"),
        ({"response_format": {"type": "json_schema"}}, "json_schema is required"),
        ({"response_format": {"type": "json_object", "schema": {}}}, "response_format.schema"),
        ({"response_format": {"type": "text", "json_schema": {"schema": {}}}}, "no json_schema"),
        ({"tool_choice": "required"}, "no tools"),
        ({"tools": [TOOL], "tool_choice": "f"}, "tool_choice must be"),
        ({"tools": [TOOL], "tool_choice": {"type": "function", "function": {"name": "g"}}}, "'g'"),
        ({"tools": [{}] * 1025}, "tools: .* at most 1024"),
        ({"tools": [TOOL, TOOL]}, "two tools"),
        ({"tools": [TOOL, {"type": "web_search"}]}, r"tools\[1\]"),
    ],
)
def test_a_bad_request_is_a_400_with_its_cause_even_in_a_stream(server, fields, cause):
    status, message = refusal(server, HELLO | {"stream": True} | fields)
    assert status == 400 and re.search(cause, message), message
    assert server.queue() == 0


@pytest.mark.parametrize(
    "fields",
    [{"prompt": []}, {"prompt": [[]]}, {"prompt": [-1]}, {"prompt": [9999]}, {"prompt": [1] * 600}]
    + [{"prompt": "a", **each} for each in ({"suffix": "b"}, {"best_of": 2}, {"max_tokens": 0})]
    + [{"prompt": ["a"] * 65, "n": 2}, {"prompt": "a", "tools": [TOOL]}],
)
def test_a_bad_completion(server, fields):
    assert refusal(server, fields, "/v1/completions")[0] == 400


@pytest.mark.parametrize(
    "data", [b"", b"{", b"[]", b"\xff", b"[" * 50_000, b'{"top_p": NaN}', b'{"top_p": 1e999}']
)
def test_a_body_that_is_no_json_object(server, data):
    assert refusal(server, data)[0] == 400


@pytest.mark.parametrize("kind", [ChatBody, CompletionBody, TokenizeBody])
def test_the_check_of_a_list_ends_at_its_first_fault(kind):
    """Pydantic holds the interpreter's lock while it words them."""
    wrong = [0.5] * 1000
    message = {"role": "user", "content": wrong, "tool_calls": wrong}
    fields = {"stop": wrong, "tools": wrong, "messages": [message, *wrong]}
    with pytest.raises(pydantic.ValidationError) as refused:
        kind.model_validate(fields | {"prompt": [wrong, *wrong]})
    assert refused.value.error_count() < 10


def test_a_field_that_asks_for_nothing_is_let_by(server):
    idle = {"user": "a", "store": False, "best_of": 1, "audio": None, "guided_json": None}
    assert send(server, HELLO | idle)[0] == 200


def test_no_mangled_request_is_a_500(server):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    whole = HELLO | {
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "a"}], "name": "b"},
            {"role": "assistant", "content": None, "tool_calls": [call], "reasoning": "c"},
            {"role": "tool", "tool_call_id": "1", "content": "d"},
        ],
        "tools": [TOOL],
        "tool_choice": {"type": "function", "function": {"name": "f"}},
        "structured_outputs": {"json": {"enum": [1]}},
        "chat_template_kwargs": {"documents": None, "add_generation_prompt": True},
    }
    assert send(server, whole)[0] == 200
    draw, values = random.Random(0), [None, True, -1, 0.5, "", "\ud800", [], [[]], {}, {"a": [1]}]
    for _ in range(300):
        owner = body = copy.deepcopy(whole)
        while True:
            key = draw.choice(list(owner) if isinstance(owner, dict) else range(len(owner)))
            if not (owner[key] and isinstance(owner[key], dict | list)) or draw.random() < 0.15:
                break
            owner = owner[key]
        owner[key] = draw.choice(values)
        assert send(server, body)[0] in (200, 400), body


def test_a_template_variable_may_have_any_name(server):
    for name in "formatter", "chats", "place":
        assert send(server, HELLO | {"chat_template_kwargs": {name: 1}})[0] == 200


def test_a_large_body_is_refused_before_it_is_read(server):
    assert refusal(server, None, **{"Content-Length": str(10**12)})[0] == 413
    assert refusal(server, iter([b" " * 60_000] * 2))[0] == 413


def test_an_unknown_model_or_path(server):
    assert refusal(server, HELLO | {"model": "x"}) == (
        404,
        "this server has no model 'x': it serves 'm'",
    )
    assert refusal(server, HELLO, "/v1/responses")[0] == 404
    assert refusal(server, None, "/v1/completions", "GET")[0] == 405
    assert [(each.id, each.max_model_len) for each in server.client.models.list()] == [("m", 600)]
    assert server.client.models.retrieve("m").owned_by == "guided"


def test_nothing_that_a_client_names_is_opened(server, tmp_path):
    (schema := tmp_path / "a.json").write_text('{"const": 1}')
    (tmp_path / "a.lark").write_text('A: "a"')
    with socket.create_server(("127.0.0.1", 0)) as bait:
        bait.setblocking(False)
        for name in f"http://127.0.0.1:{bait.getsockname()[1]}/a", schema.as_uri(), str(schema):
            for fields in [
                said([{"type": "image_url", "image_url": {"url": name}}]),
                said([{"type": "image", "url": name}]),
                {"guided_json": {"$ref": name}},
                {"guided_json": name},
                {"tools": [{"name": "f", "parameters": {"properties": {"a": {"$ref": name}}}}]},
                {"guided_grammar": f"%import {'.'.join(tmp_path.parts[1:])}.a.A\nstart: A"},
            ]:
                assert refusal(server, HELLO | fields)[0] == 400
        with pytest.raises(BlockingIOError):
            bait.accept()


def test_a_clients_text_makes_no_control_token(server):
    plain, named = (send(server, HELLO | said(each))[1] for each in ("12345678", "<|stop|>"))
    assert plain["usage"]["prompt_tokens"] == named["usage"]["prompt_tokens"]


@pytest.mark.parametrize("are_added", [False, True])
def test_a_raw_prompt_has_its_control_tokens(server, are_added):
    body = {"prompt": "<|stop|>", "add_special_tokens": are_added}
    assert send(server, body, "/tokenize")[1]["tokens"] == [server.backend.tokenizer.eos_token_id]


def test_a_web_page_needs_a_key(server):
    assert refusal(server, HELLO, Origin="https://example.com")[0] == 403


def test_api_keys():
    with serve(Parrot(), api_keys=["one", "twö"]) as server:
        server.backend.says("Hi.")
        for given in "", "Bearer", "Bearer on", "Basic one", "one", "Bearer \xff":
            assert refusal(server, HELLO, Authorization=given)[0] == 401
        assert refusal(server, None, "/v1/models", "GET")[0] == 401
        assert send(server, None, "/health", "GET")[0] == 200
        for given in b"Bearer one", "bearer twö".encode():
            assert send(server, HELLO, Authorization=given)[0] == 200
