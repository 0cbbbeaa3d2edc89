"""Top-level `guided_json` and its kin, and beams: with the backend, and the processor alone."""

import json

import openai
import pytest
from cases import CASES, PRESSED, TOOL, body, is_whole
from endpoints import MESSAGES, TEXT_ENDPOINTS, ask
from servers import WITHOUT_BACKEND, serve
from tiny_model import make_tokenizer

TAG = {"type": "structural_tag", "format": {"type": "const_string", "value": "7q7"}}
JSON_MODE = {"response_format": {"type": "json_object"}}


@pytest.fixture(scope="module")
def processor_alone(wide_model, tmp_path_factory):
    flags = ["--max-model-len", "256", "--max-num-seqs", "8"]
    settings = {
        "GUIDED_VLLM_BUDGET": "1",
        "GUIDED_VLLM_PROPERTY_ORDER": "any",
        "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    }
    folder = tmp_path_factory.mktemp("alone")
    with serve(wide_model, flags, folder, settings, WITHOUT_BACKEND) as running:
        yield running


@pytest.fixture(params=["server", "processor_alone"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("name", ["model", "number", "choice", "lark"])
def test_each_field_is_served(either, name):
    kind, value, check = CASES[name]
    extra = {f"guided_{kind}": value, "guided_decoding_backend": "outlines"}
    (choice,) = either.chat(max_tokens=36, extra_body=extra).choices
    assert is_whole(choice) and check(choice.message.content)
    assert "NOT be constrained" not in either.log()


@pytest.mark.parametrize("endpoint", TEXT_ENDPOINTS)
def test_each_endpoint_serves_them(either, endpoint):
    assert ask(either, endpoint, False, 9, guided_choice=["7q7"])[:2] == ("stop", "7q7")


def test_the_cohere_endpoint_serves_them(either):
    request = {"model": "model", "messages": MESSAGES, "max_tokens": 9, "guided_choice": ["7q7"]}
    url = f"http://127.0.0.1:{either.port}/cohere/v2/chat"
    answer = either.client.post(url, body=request, cast_to=object)
    assert (answer["finish_reason"], answer["message"]["content"][0]["text"]) == ("COMPLETE", "7q7")


def test_a_batch_of_chats_is_served(either):
    fields = {"messages": [MESSAGES] * 2, "max_tokens": 9, "guided_regex": "7q7"}
    choices = either.post("/chat/completions/batch", **fields)["choices"]
    assert [choice["message"]["content"] for choice in choices] == ["7q7"] * 2


def test_what_asks_for_nothing_is_no_conflict(either):
    idle = {"guided_json": None, "guided_regex": "7q7"}
    plain = {"response_format": {"type": "text"}}
    assert ask(either, "chat", False, 9, **idle, **plain).text == "7q7"
    plain = {"text": {"format": {"type": "text"}}}
    assert ask(either, "responses", False, 9, **idle, **plain).text == "7q7"


def test_the_whitespace_pattern(either):
    extra = {"guided_json": {"const": [1, 2]}, "guided_whitespace_pattern": "\t"}
    text = either.chat(max_tokens=20, extra_body=extra).choices[0].message.content
    assert json.loads(text) == [1, 2] and ",\t" in text and " " not in text


@pytest.mark.parametrize("tag", [TAG, json.dumps(TAG)], ids=["object", "text"])
def test_a_structural_tag(either, tag):
    assert ask(either, "chat", False, 9, structural_tag=tag)[:2] == ("stop", "7q7")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"guided_json": {}, "guided_regex": "a"}, "one constraint, not guided_json and guided_r"),
        ({"guided_regex": "a", "structural_tag": TAG}, "one constraint"),
        ({"guided_regex": "a", **JSON_MODE}, "guided_regex cannot be combined with response_f"),
        ({"guided_regex": "a", **body("backend", "regex", "a")}, "with structured_outputs"),
        ({"guided_regex": "a", **body("processor", "regex", "a")}, "in vllm_xargs"),
        ({"guided_regex": "a", "tools": [TOOL], "tool_choice": "required"}, "forces a call"),
        ({"guided_whitespace_pattern": " "}, "needs guided_json"),
        ({"guided_json": {}, "guided_whitespace_pattern": 1}, "pattern must be a string"),
        ({"guided_regex": 5}, "guided_regex must be a string"),
        ({"guided_regex": r"(a)\1"}, "backreference"),
        ({"guided_choice": "yes"}, "a list of strings"),
        ({"guided_choice": ["a", 1]}, "option 1 must be a string"),
        ({"guided_choice": []}, "empty|at least one"),
        ({"guided_json": {"properties": {"a": {"type": "strng"}}}}, "#/properties/a"),
        ({"guided_json": 5}, "schema"),
        ({"guided_grammar": "start: absent"}, "absent"),
    ],
)
def test_a_conflict_or_a_bad_value_is_a_400(either, fields, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        either.chat(max_tokens=8, extra_body=fields)


@pytest.mark.parametrize(
    ("endpoint", "fields"),
    [
        ("chat", JSON_MODE),
        ("chat", {"guided_regex": "a"}),
        ("chat", {"tools": [TOOL], "tool_choice": "required"}),
        ("completions", body("backend", "regex", "a")),
        ("completions", body("processor", "regex", "a")),
    ],
)
def test_beam_search_with_a_constraint_is_refused(either, endpoint, fields):
    with pytest.raises(openai.BadRequestError, match="use_beam_search: beam search cannot keep"):
        ask(either, endpoint, False, 4, use_beam_search=True, n=2, **fields)


def test_beam_search_without_one_still_runs(either):
    assert len(either.chat(max_tokens=2, n=2, extra_body={"use_beam_search": True}).choices) == 2


def test_the_processor_alone_reports_the_budget_and_a_stop_string(processor_alone):
    assert "guided: serving" not in processor_alone.log()
    (choice,) = processor_alone.chat(max_tokens=3, extra_body={"guided_regex": "7;|q7;"}).choices
    assert (choice.finish_reason, choice.stop_reason) == PRESSED
    answer = ask(processor_alone, "chat", False, 9, guided_regex="7;7", stop=";")
    assert answer[:2] == ("length", "7")


def test_the_processor_alone_takes_the_servers_order_of_keys(processor_alone):
    members = {"q": {"const": 1}, "z": {"const": 1}}
    schema = {"type": "object", "properties": members, "required": ["q", "z"]}
    extra = {"guided_json": schema, "guided_whitespace_pattern": ""}
    bias = {make_tokenizer().convert_tokens_to_ids("z"): 100}
    (choice,) = processor_alone.chat(max_tokens=60, logit_bias=bias, extra_body=extra).choices
    assert list(json.loads(choice.message.content)) == ["z", "q"]
