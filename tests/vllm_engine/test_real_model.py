"""A trained model with drafts, scheduled asynchronously as on a GPU."""

import json
from concurrent.futures import ThreadPoolExecutor

import jsonschema
from cases import ROUTES, TOOL, WEATHER, Person, body
from endpoints import TOOL_ENDPOINTS, call_tool


def test_the_model_still_chooses(smol):
    def ask(route):
        extra = body(route, "choice", ["Berlin", "Paris", "Rome"])
        prompt = "What is the capital of France?"
        return smol.chat(prompt, max_tokens=8, temperature=0, extra_body=extra)

    with ThreadPoolExecutor() as pool:
        assert [each.choices[0].message.content for each in pool.map(ask, ROUTES)] == ["Paris"] * 2


def test_a_document_by_each_route_and_a_tool_call_at_once(smol):
    prompt, options = "Ada is 36, likes green and lives in Oslo.", {"temperature": 0}
    with ThreadPoolExecutor() as pool:
        parsed = pool.submit(
            smol.client.chat.completions.parse,
            model="model",
            messages=[{"role": "user", "content": prompt}],
            response_format=Person,
            max_tokens=60,
            **options,
        )
        extra = body("processor", "json", Person.model_json_schema())
        text = pool.submit(smol.chat, prompt, max_tokens=60, extra_body=extra, **options)
        called = pool.submit(
            smol.chat, prompt, max_tokens=90, tools=[TOOL], tool_choice="required", **options
        )
    assert smol.metric("spec_decode_num_accepted_tokens_total") > 10
    person = parsed.result().choices[0].message.parsed
    assert Person.model_validate_json(text.result().choices[0].message.content) == person
    (call,) = called.result().choices[0].message.tool_calls
    jsonschema.validate(json.loads(call.function.arguments), WEATHER)


def test_a_tool_call_that_the_limit_cuts_off_is_reported_as_length(smol):
    def cut_off(way):
        return call_tool(smol, *way, max_tokens=20).ending

    ways = [(endpoint, stream) for endpoint in TOOL_ENDPOINTS for stream in (False, True)]
    with ThreadPoolExecutor(len(ways)) as pool:
        assert dict(zip(ways, pool.map(cut_off, ways), strict=True)) == dict.fromkeys(
            ways, "length"
        )


def test_a_top_level_field_is_served_whatever_max_tokens_is(smol):
    extra = {"guided_json": Person.model_json_schema()}
    (choice,) = smol.chat("Who are you?", max_tokens=3, temperature=0, extra_body=extra).choices
    assert choice.finish_reason == "length"
    assert '{"name":"'.startswith("".join(choice.message.content.split())[:9])
