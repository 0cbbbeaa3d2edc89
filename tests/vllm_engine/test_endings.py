"""`stop` means a whole, valid output that no budget shaped, on every endpoint."""

import json
import re

import jsonschema
import openai
import pytest
from cases import ROUTES, TOOL, WEATHER, Person, body
from endpoints import MESSAGES, TEXT_ENDPOINTS, TOOL_ENDPOINTS, ask, call_tool
from tiny_model import END, make_tokenizer

either_route = pytest.mark.parametrize("route", ROUTES)
either_way = pytest.mark.parametrize("stream", [False, True], ids=["whole", "stream"])
token_id = make_tokenizer().convert_tokens_to_ids
THINKING = {"chat_template_kwargs": {"enable_thinking": True}}


def constrain(route, regex):
    """/v1/messages has no `structured_outputs`."""
    return {"guided_regex": regex} if route == "backend" else body(route, "regex", regex)


def tokens_needed(server, **options):
    with pytest.raises(openai.BadRequestError, match="max_tokens") as refusal:
        server.chat(max_tokens=2, **options)
    return int(re.search(r"needs (\d+)", refusal.value.message)[1])


@pytest.fixture(scope="module")
def shortest_call(server):
    return tokens_needed(server, tools=[TOOL], tool_choice="required")


@either_route
@either_way
@pytest.mark.parametrize("endpoint", TEXT_ENDPOINTS)
def test_length_is_reported_where_the_budget_changed_a_mask(server, route, endpoint, stream):
    # The two differ in one token of room, which the branch that starts with "q" needs.
    fields = constrain(route, "7;|q7;")
    assert ask(server, endpoint, stream, 3, **fields)[:2] == ("length", "7;")
    assert ask(server, endpoint, stream, 4, **fields)[:2] in [("stop", "7;"), ("stop", "q7;")]


@either_way
@pytest.mark.parametrize("endpoint", TOOL_ENDPOINTS)
def test_a_tool_call_that_the_budget_shaped_is_length(server, shortest_call, endpoint, stream):
    ending, text, arguments = call_tool(server, endpoint, stream, shortest_call)
    assert ending == "length" and END not in text
    jsonschema.validate(arguments if type(arguments) is dict else json.loads(arguments), WEATHER)


def test_parse_raises_for_an_answer_that_the_budget_shaped(server):
    needed = tokens_needed(server, extra_body=body("backend", "json", Person.model_json_schema()))
    with pytest.raises(openai.LengthFinishReasonError):
        server.client.chat.completions.parse(
            model="model", messages=MESSAGES, response_format=Person, max_tokens=needed
        )


@either_route
def test_a_draft_that_was_rolled_back_does_not_count(server, route):
    """The drafts go on with "q", after which the budget presses. The model writes "7" instead."""
    drafted = server.metric("spec_decode_num_draft_tokens_total")
    extra = body(route, "regex", ";(7|q(7|q{30}))")
    options = {"max_tokens": 12, "temperature": 0, "logit_bias": {token_id("q"): -100}}
    (choice,) = server.chat(";qqq;qqq", extra_body=extra, **options).choices
    assert (choice.finish_reason, choice.message.content) == ("stop", ";7")
    assert server.metric("spec_decode_num_draft_tokens_total") > drafted


def test_a_tool_call_that_opens_late_in_the_reasoning_is_cut_off(server, shortest_call):
    # The penalty wears "q" down, until the call opens after some 25 of them.
    bias = {token_id("q"): 100, token_id("<tool_call>"): 50}
    options = {"logit_bias": bias, "frequency_penalty": 2, "temperature": 0}
    extra = THINKING | {"return_token_ids": True}
    (choice,) = server.chat(
        max_tokens=shortest_call + 10, tools=[TOOL], tool_choice="auto", extra_body=extra, **options
    ).choices
    assert 15 < choice.token_ids.index(token_id("<tool_call>")) < len(choice.token_ids) - 5
    assert choice.finish_reason == "length"


@either_route
def test_a_disaggregated_prefill_is_not_refused_or_steered(server, route):
    extra = body(route, "regex", "7{9}|q{20}") | {"kv_transfer_params": {"do_remote_decode": True}}
    (choice,) = server.chat(max_tokens=1, logit_bias={token_id("q"): 100}, extra_body=extra).choices
    assert (choice.finish_reason, choice.message.content) == ("length", "q")


def test_an_output_that_ends_in_its_reasoning_is_not_a_stop(server):
    options = {"max_tokens": 90, "logit_bias": {token_id(END): 100}}
    (choice,) = server.chat(extra_body=THINKING | body("backend", "regex", "7"), **options).choices
    assert (choice.finish_reason, choice.stop_reason) == ("length", "guided_incomplete")
    (choice,) = server.chat(tools=[TOOL], extra_body=THINKING, **options).choices
    assert choice.finish_reason == "stop"  # No call was required.


def test_a_completion_reasons_first_only_if_its_prompt_opens_reasoning(server):
    fields = {"guided_regex": "77", "max_tokens": 20, "thinking_token_budget": 3}
    fields["logit_bias"] = {token_id("q"): 100}
    plain, thinking = server.post("/completions", prompt=["So", "So<think>"], **fields)["choices"]
    assert (plain["finish_reason"], plain["text"]) == ("stop", "77")
    assert thinking["finish_reason"] == "stop" and re.fullmatch("q+</think>77", thinking["text"])


@pytest.mark.parametrize("endpoint", ["chat", "responses", "messages"])
def test_the_processor_refuses_a_prompt_that_opens_reasoning(server, endpoint):
    with pytest.raises(openai.BadRequestError, match="take the answer for reasoning"):
        ask(server, endpoint, False, 9, **THINKING, **body("processor", "regex", "7"))


@either_route
@either_way
@pytest.mark.parametrize("endpoint", ["chat", "messages"])
def test_a_stop_string_that_cuts_the_output_short_is_length(server, route, endpoint, stream):
    stop = {"stop_sequences" if endpoint == "messages" else "stop": [";"]}
    answer = ask(server, endpoint, stream, 20, **stop, **constrain(route, "77;77"))
    assert answer[:2] == ("length", "77")


def test_a_stop_string_after_reasoning_is_judged_by_the_answer_alone(server):
    def ending(regex, stop):
        extra = THINKING | body("backend", "regex", regex) | {"thinking_token_budget": 4}
        bias = {token_id("q"): 100, token_id(END): -100}
        (choice,) = server.chat(max_tokens=40, stop=stop, logit_bias=bias, extra_body=extra).choices
        return choice.finish_reason, choice.message.content

    assert ending("77(;77)?", ";") == ("stop", "77")
    assert ending("77;77", ";") == ("length", "77")
    assert ending("77", "qq") == ("length", None)


def test_a_tag_ends_as_honestly(server):
    content = {"type": "json_schema", "json_schema": {"const": 77}, "excludes": ["z"]}
    call = {"type": "tag", "begin": "=", "content": content, "end": ";"}
    form = {"type": "sequence", "elements": [call, {"type": "regex", "pattern": "q*"}]}

    def ending(favourite, **fields):
        fields["response_format"] = {"type": "structural_tag", "format": form}
        fields["logit_bias"] = {token_id(favourite): 100}
        return ask(server, "chat", False, 20, **fields)[:2]

    assert ending(END) == ending("q", stop="qq") == ("stop", "=77;")
    assert ending("q", stop=";q") == ("length", "=77")
    assert ending(END, **THINKING) == ("length", "")
