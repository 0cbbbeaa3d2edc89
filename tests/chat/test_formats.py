"""Each format's constraint, reader and writer agree, and XGrammar judges the spelling."""

import json
import random

import jsonschema
import pytest

import guided
from budgets import budgeted_walk, needed
from driving import accepts, small_vocabulary
from guided.chat.calls import write_calls
from guided.chat.formats import FORMATS
from tags.test_against_xgrammar import xgrammar
from tool_cases import CALLS, Stop, weather, weather_on_route

TOOLS = [weather, weather_on_route]
XGRAMMAR_NAMES = {
    **{name: name for name in ("llama", "kimi", "minimax")},
    **{f"deepseek_{name}": f"deepseek_{name}" for name in ("v3_1", "v3_2", "v4", "v4_1")},
    "hermes": "qwen_3",
    "qwen_xml": "qwen_3_coder",
    "glm": "glm_4_7",
    "gemma": "gemma_4",
    "deepseek_v3": "deepseek_r1",
}


def written(reply):
    return [tuple(each["function"].values()) for each in reply.get("tool_calls", ())]


@pytest.mark.parametrize("name", FORMATS)
def test_what_is_written_is_read_back_at_every_length(name):
    tools, calls = guided.Tools(TOOLS, format=name), CALLS[: 1 + FORMATS[name].is_parallel]
    text = "Let me look. " + write_calls(calls, FORMATS[name])
    reply = tools.parse(text)
    assert accepts(tools, text) and (reply.text, written(reply)) == ("Let me look.", calls)
    assert not accepts(tools, text.replace("3", "x")) and not accepts(tools, text[:-1])
    for length in range(len(text)):
        start = tools.reader(name, None).read_start(text[:length])
        assert reply.text.startswith(start.text) and start.calls == reply.calls[: len(start.calls)]


@pytest.mark.parametrize("name", XGRAMMAR_NAMES)
def test_xgrammar_takes_the_same_call(name):
    tools = guided.Tools(TOOLS, format=name)
    tag = xgrammar().get_model_structural_tag(
        XGRAMMAR_NAMES[name], tools.definitions, "auto", "disabled"
    )
    grammar, text = (
        xgrammar().Grammar.from_structural_tag(tag),
        write_calls(CALLS[1:], FORMATS[name]),
    )
    text = "\n</think>\n\n\n\n" * (name == "minimax") + text  # It always thinks.
    assert xgrammar().testing._is_grammar_accept_string(grammar, text)
    assert not xgrammar().testing._is_grammar_accept_string(grammar, text.replace("stops", "s"))


@pytest.mark.parametrize("name", FORMATS)
def test_every_walk_is_read_as_valid_calls(name):
    schema = {
        "properties": {
            "any": {},
            "text": {"type": "string", "pattern": "^[0-9]{1,2}$"},
            "either": {"anyOf": [{"type": "integer", "minimum": 5}, {"enum": ["1", "null"]}]},
            "list": {"type": "array", "items": {"type": "object"}},
        },
        "required": ["text", "either"],
    }
    tools = guided.Tools([{"name": "go", "parameters": schema}], "required", format=name)
    words, rng = small_vocabulary(), random.Random(0)
    index = guided.compile(tools, words)
    for spare in (0, 20, 60, 150):
        text = words.decode(budgeted_walk(index, words, needed(index) + spare, rng))
        calls = tools.parse(text).calls
        assert len(calls) >= max(text.count("either"), 1), text
        for call in calls:
            jsonschema.validate(call.arguments, schema)


def test_a_bare_value_gets_the_type_that_the_other_keys_ask_for():
    kinds = [
        {"properties": {"v": {"type": kind}, "kind": {"const": kind}}, "required": ["v", "kind"]}
        for kind in ("integer", "string")
    ]
    tools = guided.Tools([{"name": "go", "parameters": {"anyOf": kinds}}], format="glm")
    for arguments in {"v": 3, "kind": "integer"}, {"v": "3", "kind": "string"}:
        text = write_calls([("go", arguments)], FORMATS["glm"])
        assert accepts(tools, text) and tools.parse(text).calls[0].arguments == arguments


def test_json_may_hold_what_ends_a_bare_string():
    arguments = {"stops": [{"town": "a"}], "rest": ["</arg_value>"]}
    schema = {"properties": {"stops": {}, "rest": {"type": "array"}}}
    tools = guided.Tools([{"name": "go", "parameters": schema}], format="glm")
    assert (
        tools.parse(write_calls([("go", arguments)], FORMATS["glm"])).calls[0].arguments
        == arguments
    )


@pytest.mark.parametrize(
    ("options", "verdicts"),
    [
        ({}, "text one other two"),
        ({"parallel": False}, "text one other"),
        ({"choice": "required"}, "one other two"),
        ({"choice": "weather"}, "one"),
        ({"choice": "none"}, "text"),
    ],
)
def test_choice_and_parallel(options, verdicts):
    listed = {"one": CALLS[:1], "other": CALLS[1:], "two": CALLS}
    texts = {"text": "Hi"} | {k: write_calls(v, FORMATS["hermes"]) for k, v in listed.items()}
    tools = guided.Tools(TOOLS, format="hermes", **options)
    assert [name for name, text in texts.items() if accepts(tools, text)] == verdicts.split()


def test_the_plain_format_may_be_indented_and_fenced():
    call = json.dumps(
        {"tool": "weather_on_route", "arguments": {"stops": [{"town": "A"}]}}, indent=2
    )
    tools, text = guided.Tools(TOOLS), f"Here:\n```json\n{call}\n```"
    reply = tools.parse(text)
    assert accepts(tools, text) and reply.text == "Here:"
    assert reply.calls[0].arguments == {"stops": [Stop(town="A")]}
    assert accepts(tools, '{"name": "Ann"}') and not accepts(tools, '{"tool": "hammer"}')
