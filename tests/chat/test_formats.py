"""Each format's constraint, reader and writer agree, and XGrammar judges the spelling."""

import ast
import json
import random
import time
from decimal import Decimal

import jsonschema
import pytest

import guided
from budgets import budgeted_walk, needed
from driving import accepts, random_walk, small_vocabulary
from guided.chat.call_syntax import write_calls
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
    form = FORMATS[name]
    text = form.preamble + "Let me look. " + (form.block.closing if form.block else "")
    text += write_calls(calls, form)
    reply = tools.parse(text)
    assert accepts(tools, text) and (reply.text, written(reply)) == ("Let me look.", calls)
    assert not accepts(tools, text.replace("3", "x")) and not accepts(tools, text[:-1])
    for start in map(tools.reader(name, None).follow(), text):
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
            "pair": {"type": "array", "items": {"enum": ["it's", True, None]}, "minItems": 2},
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


def go(format_, properties, choice="auto", **keywords):
    tool = {"name": "go", "parameters": {"properties": properties, **keywords}}
    return guided.Tools([tool], choice, format=format_)


def qwen_call(**members):
    body = "".join(f"<parameter={key}>\n{text}\n</parameter>\n" for key, text in members.items())
    return f"<tool_call>\n<function=go>\n{body}</function>\n</tool_call>"


def read_bare(schema, text, format_="qwen_xml"):
    """As `repr` gives it, since True equals 1."""
    return repr(go(format_, {"v": schema}).parse(qwen_call(v=text)).calls[0].arguments["v"])


@pytest.mark.parametrize(
    "text",
    [
        *("3.10", "1e5", "12e4567", "1e" + "9" * 30, "-0", "007", " 3", "0.1234567890123456789"),
        *("12345678901234567890", "NaN", "-Infinity", '"a"', "'a'", "Nonesuch", "true "),
        *("[3.9, 3.10]", '{"a": 1, "a": 2}', "[1; 2]", "[1, ]", "{1: 2}", "[" * 1100),
    ],
    ids=lambda text: text[:24],
)
def test_a_bare_value_stays_a_string_if_any_of_it_would_be_lost(text):
    assert read_bare({}, text) == repr(text)


@pytest.mark.parametrize(
    "value", [3, -3.1, 1e-07, 3.0, True, None, [], [3.1, "3.10", None], {"it's": {'"': False}}]
)
def test_a_bare_value_is_data_if_none_of_it_is_lost(value):
    assert read_bare({}, json.dumps(value)) == read_bare({}, repr(value)) == repr(value)


@pytest.mark.parametrize(
    ("kinds", "text", "value"),
    [
        (["number"], "3.10", 3.1),
        (["number", "string"], "3.10", "3.10"),
        (["integer", "string"], "3.0", "3.0"),
        (["string", "null"], "None", None),
        (["string"], "None", "None"),
        (["string", "null"], "True", "True"),
        (["boolean"], "False", False),
    ],
)
def test_a_bare_value_has_a_type_that_its_schema_allows(kinds, text, value):
    assert read_bare({"type": kinds}, text) == repr(value)


def test_python_is_text_where_the_template_writes_json():
    assert read_bare({}, "None", "qwen_xml_json") == repr("None")
    assert not accepts(go("qwen_xml_json", {"v": {"type": "boolean"}}), qwen_call(v="True"))


def test_many_bare_values_are_read_quickly():
    keys = [f"k{number}" for number in range(60)]
    kinds = [
        {"properties": {key: {"type": kind} for key in keys} | {"kind": {"const": kind}}}
        for kind in ("integer", "string")
    ]
    tools = guided.Tools([{"name": "go", "parameters": {"anyOf": kinds}}], format="qwen_xml")
    start = time.process_time()
    reply = tools.parse(qwen_call(**dict.fromkeys(keys, "3"), kind="string"))
    assert reply.calls[0].arguments == dict.fromkeys(keys, "3") | {"kind": "string"}
    assert time.process_time() - start < 2


@pytest.mark.parametrize("name", FORMATS)
def test_a_decimal_keeps_its_digits(name):
    def pay(amount: Decimal, parts: list[Decimal]): ...

    digits = "12345678901234567.890"
    text = write_calls([("pay", {"amount": 7.5, "parts": [7.5]})], FORMATS[name])
    arguments = (
        guided.Tools([pay], format=name).parse(text.replace("7.5", digits)).calls[0].arguments
    )
    assert [str(arguments["amount"]), *map(str, arguments["parts"])] == [digits, digits]


def test_python_calls_mean_what_python_says():
    schema = {"type": "array", "items": {"type": "string", "pattern": "^[a'\"\\\\\\n]{2,5}$"}}
    tools = go("lfm2", {"v": schema | {"minItems": 2}}, "go", required=["v"])
    words, rng = small_vocabulary(), random.Random(0)
    random_walk(tools, words, rng, steps=60, against_reference=True)
    index = guided.compile(tools, words)
    for _ in range(20):
        text = words.decode(budgeted_walk(index, words, needed(index) + 20, rng))
        source = text.strip().removeprefix("<|tool_call_start|>").partition("<|tool_call_end|>")[0]
        value = ast.literal_eval(ast.parse(source).body[0].value.elts[0].keywords[0].value)
        assert tools.parse(text).calls[0].arguments == {"v": value}
        jsonschema.validate(value, schema)


def test_a_set_is_not_cut_short_in_pythons_syntax():
    def tag(names: dict[str, set[str]]): ...

    tools, call = guided.Tools([tag], format="olmo"), "<function_calls>tag(names={'a': %s})"
    call += "</function_calls>"
    assert tools.parse(call % '["b", "c"]').calls[0].arguments == {"names": {"a": {"b", "c"}}}
    assert not accepts(tools, call % "['b']") and not accepts(tools, call % '["b", "b"]')


def test_gemma_may_sort_keys_and_write_any():
    def tally(votes: dict[str, int], area: Stop, closed: bool): ...

    tools = guided.Tools([tally], format="gemma")
    call = '<|tool_call>call:tally{area:{nights:None,town:<|"|>A<|"|>},closed:true,votes:{%s}}'
    call += "<tool_call|>"
    votes = tools.parse(call % "Green Party:4,Sámi 党:1").calls[0].arguments["votes"]
    assert votes == {"Green Party": 4, "Sámi 党": 1}
    assert not accepts(tools, call % "é:4,é:1") and accepts(tools, call % "é:4,è:1")
    assert "cannot hold any of :" in tools.notes[0].message
    assert not accepts(guided.Tools([tally], format="gemma", property_order="schema"), call % "")


def test_masks_are_exact_within_keys_beyond_ascii():
    schema = {"type": "object", "propertyNames": {"pattern": "^[éèa]+$"}, "minProperties": 3}
    tools = go(
        "gemma", {"v": schema | {"additionalProperties": {"const": 1}}}, "go", required=["v"]
    )
    for seed in range(3):
        random_walk(tools, small_vocabulary(), random.Random(seed), 60, against_reference=True)


def test_in_llamas_format_an_answer_may_hold_json_that_is_no_call():
    tools = guided.Tools(TOOLS, format="llama")
    for text in 'Put {"name": "demo", "version": "1.0.0"} in it.', '{"name": "weathervane"}':
        reply = tools.parse(text)
        assert (reply.text, reply.calls) == (text, [])
    assert not accepts(tools, '{"name": "hammer", "parameters": {}}')
    assert not accepts(tools, '{"name": "weather", "arguments": {"city": "A"}}')


def test_parse_leaves_no_channel_markers_in_the_text():
    thought = "<|channel|>analysis<|message|>Easy.<|end|><|start|>assistant"
    reply = guided.Tools(TOOLS, format="harmony").parse(thought + "<|channel|>final<|message|>Hi.")
    assert (reply.reasoning, reply.text) == ("Easy.", "Hi.")
