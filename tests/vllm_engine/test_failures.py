"""A bad request is refused with its cause, and harms no other."""

from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from cases import AMBIGUOUS, CASES, ROUTES, body
from tiny_model import END, make_tokenizer

NEVER_END = {make_tokenizer().convert_tokens_to_ids(END): -100}


def assert_serves(server, route):
    kind, value, check = CASES["number"]
    answer = server.chat(max_tokens=8, extra_body=body(route, kind, value))
    assert check(answer.choices[0].message.content)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("kind", "value", "cause"),
    [
        ("json", '{"type": ', "JSON"),
        ("json", {"properties": {"a": {"type": "strng"}}}, "#/properties/a"),
        ("json", {"type": "integer", "minimum": 2, "maximum": 1}, "no document satisfies"),
        ("json", {"$ref": "#/$defs/absent"}, "absent"),
        ("regex", r"(a)\1", "backreference"),
        ("regex", "(" * 500 + ")" * 500, "Limits.nesting"),
        ("grammar", "start: absent", "absent"),
    ],
    ids=["not JSON", "bad type", "empty", "bad reference", "backreference", "deep", "bad rule"],
)
def test_a_bad_constraint_is_a_400_that_names_the_cause(server, route, kind, value, cause):
    with pytest.raises(openai.BadRequestError) as refusal:
        server.chat(max_tokens=8, extra_body=body(route, kind, value))
    assert refusal.value.body["message"].startswith("guided: ")
    assert cause in refusal.value.body["message"]
    assert_serves(server, route)


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ({"vllm_xargs": {"guided_jsn": "{}"}}, "not one of guided_json"),
        ({"vllm_xargs": {"guided_json": "{}", "guided_regex": "a"}}, "one constraint"),
        ({"vllm_xargs": {"guided_regex": 5}}, "must be a string"),
        ({"vllm_xargs": {"guided_choice": ["a", 1]}}, "option 1 must be a string"),
        (body("backend", "regex", "a") | body("processor", "regex", "b"), "cannot be combined"),
        (body("backend", "regex", "[0-9]{30}"), "max_tokens: .* needs"),
        (body("backend", "structural_tag", '{"format": {"type": "or"}}'), "elements"),
        (body("backend", "structural_tag", '{"format": {"type": "novel"}}'), "structural tag"),
    ],
)
def test_other_refusals(server, extra, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        server.chat(max_tokens=8, extra_body=extra)


def test_a_stream_is_refused_with_the_cause(server):
    with pytest.raises(openai.APIError, match="backreference"):
        list(server.chat(stream=True, extra_body=body("backend", "regex", r"(a)\1")))


def test_the_processor_reports_a_budget_that_is_too_small_as_length(server):
    (choice,) = server.chat(
        max_tokens=8, extra_body=body("processor", "regex", "[0-9]{30}")
    ).choices
    assert choice.finish_reason == "length" and choice.message.content.isdigit()


def test_a_limit_in_mid_generation_ends_only_that_request(server):
    def exceed(route, **options):
        extra = body(route, "grammar", AMBIGUOUS)
        return server.chat(max_tokens=120, logit_bias=NEVER_END, extra_body=extra, **options)

    with ThreadPoolExecutor(4) as pool:
        bystanders = [pool.submit(assert_serves, server, route) for route in ROUTES]
        backend, processor = (pool.submit(exceed, route) for route in ROUTES)
    for bystander in bystanders:
        bystander.result()
    with pytest.raises(openai.BadRequestError, match=r"Limits\.partial_parses"):
        backend.result()
    (choice,) = processor.result().choices
    assert choice.finish_reason == "length"
    assert choice.message.content.startswith("aa") and " [guided: " in choice.message.content

    streamed = ""
    with pytest.raises(openai.APIError, match=r"Limits\.partial_parses"):
        for chunk in exceed("backend", stream=True):
            streamed += chunk.choices[0].delta.content or ""
    assert streamed.startswith("aa")
    for route in ROUTES:
        assert_serves(server, route)
