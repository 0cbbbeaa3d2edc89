"""What each kind of server is sent, and what is refused before anything is."""

import datetime
import json
import re

import jsonschema
import pydantic
import pytest

import guided
from mock_server import mock_server, says

OPENAIS = {"model", "messages", "max_tokens", "temperature", "top_p", "response_format", "tools"}
OPENAIS |= {"tool_choice", "parallel_tool_calls", "seed"}


class Place(pydantic.BaseModel):
    city: str
    since: datetime.date | None = None


def weather(city: str, days: int):
    """The weather in a city."""


def call(arguments, name="weather"):
    return {"id": "1", "type": "function", "function": {"name": name, "arguments": arguments}}


@pytest.mark.parametrize(
    ("wanted", "text", "result"),
    [
        (Place, '\n{\n\t"since":null ,\n\n"city": "Oslo"}\n', Place(city="Oslo")),
        (list[Place], '{"answer": [{"city": "Oslo"}]}', [Place(city="Oslo")]),
        (int, '{ "answer" : 8 }', 8),
        (guided.Choice(["a", 'b"']), '{"answer": "b\\""}', 'b"'),
    ],
)
def test_an_unknown_server_gets_openais_fields_and_an_object(wanted, text, result):
    with mock_server([text]) as server:
        assert guided.load(server.url).generate("Where?", wanted, system="Be brief.") == result
    (body,) = server.bodies
    assert body.keys() <= OPENAIS and [m["role"] for m in body["messages"]] == ["system", "user"]
    assert len(body["messages"][1]["content"]) > len("Where?")  # It has been told.
    schema = body["response_format"]["json_schema"]["schema"]
    jsonschema.validate(json.loads(text), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(json.loads(text) | {"other": 1}, schema)


class Visit(pydantic.BaseModel):
    day: datetime.date
    starts: list[datetime.datetime]
    at: datetime.time = pydantic.Field(description="Arrival.")


@pytest.mark.parametrize("is_tool", [False, True])
@pytest.mark.parametrize(
    ("prompt", "zones"), [("At 7 pm.", [""]), ("At 7 pm in Europe/Oslo.", ["", "Z", "+01:00"])]
)
def test_a_server_is_not_made_to_add_a_zone(is_tool, prompt, zones):
    def visit(zone):
        return {
            "day": "2027-07-24",
            "starts": [f"2027-07-24T19:00:00{zone}"],
            "at": f"19:00:00{zone}",
        }

    text = json.dumps(visit(""))
    with mock_server([says(None, tool_calls=[call(text, "Visit")]) if is_tool else text]) as server:
        wanted = guided.Tools([Visit], "required") if is_tool else Visit
        result = guided.load(server.url).generate(prompt, wanted)
    assert (result.calls[0].arguments if is_tool else dict(result))["at"] == datetime.time(19)
    body = server.bodies[-1]
    if is_tool:
        schema = body["tools"][0]["function"]["parameters"]
    else:
        schema = body["response_format"]["json_schema"]["schema"]
    is_valid = jsonschema.Draft202012Validator(schema).is_valid
    assert [zone for zone in ("", "Z", "+01:00") if is_valid(visit(zone))] == zones
    assert re.findall('"format": "(.*?)"', json.dumps(schema)) == ["date"]
    assert schema["properties"]["at"]["description"].startswith("Arrival. (a time on the 24-hour")


def test_a_time_that_needs_a_zone_keeps_its_format():
    with mock_server(['{"answer": "2027-07-24T19:00:00Z"}']) as server:
        assert guided.load(server.url).generate("When?", pydantic.AwareDatetime).tzinfo
    assert '"format": "date-time"' in json.dumps(server.bodies[0]["response_format"])


@pytest.mark.parametrize(
    ("owner", "job", "words"),
    [
        ("", lambda llm: llm.generate("a", guided.Regex("a+")), "no field for Regex"),
        ("", lambda llm: llm.generate("a", top_k=3), "no field for top_k"),
        ("", lambda llm: llm.generate("a", chat_template_kwargs={"a": 1}), "chat_template_kwargs"),
        ("", lambda llm: llm.generate([{"role": "assistant", "content": "a"}]), "prefilled"),
        ("", lambda llm: llm.classify("a", ["b", "c"]), "classify needs"),
        ("vllm", lambda llm: llm.generate("a", int, budget=True), "budget"),
        ("vllm", lambda llm: llm.explain("a", int), "explain needs"),
        ("vllm", lambda llm: llm.generate("a", guided.Token(3) + "a"), "the token 3"),
        ("vllm", lambda llm: llm.generate("a", guided.Until("a", max_tokens=3)), "cannot cap"),
        ("vllm", lambda llm: llm.generate("a", guided.Regex("[ab]*a[ab]{20}")), "5,000 states"),
        ("vllm", lambda llm: llm.generate([{"role": "user", "content": [{"image": 1}]}]), "part"),
    ],
)
def test_what_cannot_be_sent_is_refused(owner, job, words):
    with mock_server([], owner) as server, pytest.raises(guided.GuidedError, match=words):
        job(guided.load(server.url))
    assert not server.bodies


@pytest.mark.parametrize(
    ("models", "options", "words"),
    [
        (["a", "b"], {}, "name one with model="),
        (["a"], {"model": "b"}, "has no model 'b'"),
        ([], {}, "404"),
        (["a"], {"server": "ollama"}, "server must be one of"),
        (["a"], {"concurrency": 0}, "concurrency must be"),
        (["a"], {"device": "cpu"}, "takes no device"),
        (["a"], {"engine": "mlx"}, "engine"),
        (["a"], {"cache_tokens": 0}, "leave out cache_tokens"),
    ],
)
def test_bad_options_are_refused(models, options, words):
    with mock_server([], "vllm", models) as server, pytest.raises(guided.GuidedError, match=words):
        guided.load(server.url, **options)


def test_a_server_behind_a_proxy_is_named_by_the_caller():
    with mock_server([" 8}"], models=[]) as server:
        assert guided.load(server.url, model="m", server="sglang").generate("a", int) == 8
    (body,) = server.bodies
    assert body["model"] == "m" and "ebnf" in body and body["messages"][-1]["role"] == "assistant"


@pytest.mark.parametrize(
    ("schema", "fields"),
    [
        ({"type": "array"}, ["response_format"] * 3 + ["grammar"]),
        ({"maxItems": 2}, ["response_format", "structured_outputs", "ebnf", "grammar"]),
        ({"uniqueItems": True}, ["response_format"] * 3 + ["grammar"]),
    ],
)
def test_a_schema_goes_in_the_form_that_holds_most_of_it(schema, fields):
    for owner, field in zip(["guided", "vllm", "sglang", "llamacpp"], fields, strict=True):
        with mock_server(["[1]"], owner) as server:
            assert guided.load(server.url).generate("a", schema) == [1]
        assert field in server.bodies[0]


def test_each_output_has_a_seed_of_its_own():
    with mock_server(lambda body: str(body["seed"])) as server:
        llm = guided.load(server.url)
        one, other = (llm.generate(["a", "a"], temperature=1, seed=0) for _ in range(2))
    assert one == other and len(set(one)) == 2


def test_tools_go_through_the_servers_own_calls():
    calls = [call('{\n"days": 2, "city": "Oslo"}'), call('{"city": "Rome", "days": 1}')]
    replies = [says("Wait.", "tool_calls", tool_calls=calls, reasoning_content="Hm."), "Cold."]
    with mock_server([*replies, "It is 3.", '{"answer": 3}']) as server:
        llm, chat = guided.load(server.url), [{"role": "user", "content": "How cold?"}]
        reply = llm.generate(chat, guided.Tools([weather]))
        assert (reply.text, reply.reasoning) == ("Wait.", "Hm.")
        assert [each.arguments["city"] for each in reply.calls] == ["Oslo", "Rome"]
        chat += [reply, *(each.result(3) for each in reply.calls)]
        assert llm.generate(chat, guided.Tools([weather])).text == "Cold."
        assert llm.generate(chat, guided.Tools([weather], answer=int)).answer == 3
    assert all(body.keys() <= OPENAIS for body in server.bodies)
    _, asked, result, _ = server.bodies[1]["messages"]
    assert json.loads(asked["tool_calls"][0]["function"]["arguments"]) == reply.calls[0].arguments
    assert result["tool_call_id"] == asked["tool_calls"][0]["id"]


def test_a_stop_string_drops_no_call_that_the_server_gave():
    calls = [call('{"city": "Oslo", "days": 2}'), call('{"city": "Rome", "days": 1}')]
    with mock_server([says("", "tool_calls", tool_calls=calls)]) as server:
        reply = guided.load(server.url).generate("a", guided.Tools([weather]), stop="\n")
    assert [each.arguments["city"] for each in reply.calls] == ["Oslo", "Rome"]


def test_a_call_comes_in_pieces_in_a_stream():
    pieces = [call('{"city": "Os'), call('lo", "days": 1}', "")]
    with mock_server([[{"tool_calls": [each | {"index": 0}]} for each in pieces]]) as server:
        *_, reply = guided.load(server.url).stream("a", guided.Tools([weather], "weather"))
    assert reply.calls == [guided.Call("weather", {"city": "Oslo", "days": 1})]


@pytest.mark.parametrize(
    "calls",
    [
        [],
        [call('{"city": "Oslo"}')],
        [call('{"city": "Oslo", "days": 1')],
        [call('{"city": "Oslo", "days": 1}', "other")],
        [call('{"city": "Oslo", "days": 1}')] * 2,
    ],
)
def test_a_wrong_call_is_caught(calls):
    tools = guided.Tools([weather], "required", parallel=False)
    with mock_server([says("", tool_calls=calls)]) as server:
        with pytest.raises(guided.InvalidOutputError):
            guided.load(server.url).generate("a", tools)
        assert server.bodies[0]["tool_choice"] == "required"


def test_reasoning_is_cut_at_its_cap_and_the_answer_follows():
    with mock_server([says("", "length", reasoning="Six sevens"), '{"answer": 42}']) as server:
        result = guided.load(server.url).generate("a", guided.Reasoning(int, max_tokens=5))
    assert result == guided.Reasoned("Six sevens", 42) and server.bodies[0]["max_tokens"] == 5


@pytest.mark.parametrize(
    ("wanted", "text", "value"),
    [
        (Place, '{"city": "Oslo", "since": "2020-01-01"}', Place(city="Oslo")),
        (list[str], '{"items": ["Oslo", "Rome"]}', ["Oslo"]),
    ],
)
def test_without_logprobs_no_confidence_is_made_up(wanted, text, value):
    with mock_server(lambda body: text) as server:
        llm = guided.load(server.url)
        with pytest.warns(UserWarning, match="no confidence"):
            found = llm.extract("I live in Oslo.", wanted)
        with pytest.raises(guided.GuidedError, match="min_confidence"):
            llm.extract("I live in Oslo.", wanted, min_confidence=0.5)
    fields = [*found.fields.values(), *found.dropped.values()]
    assert found.value == value and [each.confidence for each in fields] == [None, None]
    assert "confidence=None" in repr(found) and "unknown" in found.to_html()
    assert server.bodies[0].keys() <= OPENAIS


@pytest.mark.filterwarnings("ignore:.*no confidence")
def test_the_server_chooses_the_order_of_keys_in_every_job():
    class Stay(pydantic.BaseModel):
        days: int
        city: str

    with mock_server(lambda body: '{"city": "Oslo", "days": 2}') as server:
        llm, stay = guided.load(server.url), Stay(days=2, city="Oslo")
        assert llm.extract("2 days in Oslo", Stay).value == stay
        assert llm.generate("a", guided.Tools([weather], answer=Stay)).answer == stay


@pytest.mark.filterwarnings("ignore:.*no confidence")
def test_a_wrapped_list_that_loops_keeps_its_finished_values():
    text = '{"items": ["Oslo"' + ', "Rome"' * 200 + ', "Ro'
    with mock_server([says(text, "length")]) as server, pytest.warns(guided.BudgetWarning):
        found = guided.load(server.url).extract("Oslo and Rome", list[str])
    assert {*found.value} == {"Oslo", "Rome"}


def test_a_wrapped_schema_still_refers_to_itself():
    with mock_server(['{"answer": [[]]}']) as server:
        schema = {"type": "array", "items": {"$ref": "#"}}
        assert guided.load(server.url).generate("a", schema) == [[]]
    sent = server.bodies[0]["response_format"]["json_schema"]["schema"]
    jsonschema.validate({"answer": [[]]}, sent)
