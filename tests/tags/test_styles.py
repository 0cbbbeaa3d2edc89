"""Every style of arguments. XGrammar judges the spelling, and `jsonschema` what it means."""

import functools
import json
import random
import re

import jsonschema
import pytest

import guided
from budgets import budgeted_walk, needed
from driving import accepts, allowed, masks_accept, random_walk, small_vocabulary, text_of
from guided.schema.arguments.styles import STYLES
from tag_cases import schema
from tags.test_against_xgrammar import xgrammar

POINT = {"type": "object", "properties": {"x": {"type": "number"}}, "required": ["x"]}
TOOL = {
    "type": "object",
    "properties": {
        "city": {"type": "string"},
        "days": {"type": "integer", "minimum": 1, "maximum": 9},
        "unit": {"enum": ["C", None]},
        "stops": {"type": "array", "items": POINT | {"additionalProperties": False}},
    },
    "required": ["city", "days"],
    "additionalProperties": False,
}
DSML, M3 = "\uff5cDSML\uff5c", "]<]minimax[>["
STOPS = '[{"x": 1.5}]'


def flat(template, kinds=("", "", "")):
    members = zip(["city", "days", "stops"], kinds, ["Zoé", 3, STOPS], strict=True)
    return "".join(template.format(*member) for member in members)


CALLS = {
    "qwen_xml": flat("<parameter={0}>\n{2}\n</parameter>\n"),
    "minimax_xml": flat('<parameter name="{0}">{2}</parameter>'),
    "glm_xml": flat("<arg_key>{0}</arg_key>\n<arg_value>{2}</arg_value>"),
    "deepseek_xml": flat(
        f'<{DSML}parameter name="{{}}" string="{{}}">{{}}</{DSML}parameter>\n',
        ["true", "false", "false"],
    ),
    "deepseek_v4_1_xml": flat(
        f'<{DSML} parameter name="{{}}" string="{{}}">{{}}</{DSML} parameter>\n',
        ["true", "false", "false"],
    ),
    "kimi_k3_xml": flat(
        '<|open|>argument key="{}" type="{}"<|sep|>{}<|close|>argument<|sep|>',
        ["string", "number", "array"],
    ),
    "cohere_xml": '<cofl:value name="city" type="raw">Zoé</cofl:value>'
    '<cofl:value name="days" type="json">3</cofl:value><cofl:value name="stops" type="list">'
    '<cofl:value type="dict"><cofl:value name="x" type="json">1.5</cofl:value></cofl:value>'
    "</cofl:value>",
    "minimax_m3_xml": (
        "<city>Zoé</city><days>3</days><stops><item><x>1.5</x></item></stops>"
    ).replace("<", f"{M3}<"),
    "gemma": '{city:<|"|>Zoé<|"|>,days:3,stops:[{x:1.5}]}',
}
NAMES = [DSML, M3, '<|"|>', "<|open|>", "<|sep|>", "<|close|>", "<arg_key>", "</arg_key>"]
NAMES += ["<arg_value>", "</arg_value>"]


@functools.cache
def with_special_tokens():
    special = {name: 256 + number for number, name in enumerate(NAMES)}
    tokens = [*(bytes([byte]) for byte in range(256)), *[None] * (len(NAMES) + 1)]
    return guided.Vocabulary(tokens, [len(tokens) - 1], special_tokens=special)


def tokenised(text):
    pieces = re.split(f"({'|'.join(map(re.escape, NAMES))})", text)
    return [
        n
        for each in pieces
        for n in ([256 + NAMES.index(each)] if each in NAMES else each.encode())
    ]


def their_verdict(format_, text):
    grammar = xgrammar().Grammar.from_structural_tag({"type": "structural_tag", "format": format_})
    return xgrammar().testing._is_grammar_accept_string(grammar, text)


def test_there_is_a_row_for_each_style_of_xgrammars():
    field = xgrammar().structural_tag.JSONSchemaFormat.model_fields["style"]
    assert set(field.annotation.__args__) == {"json", *STYLES} == {"json", *CALLS}


@pytest.mark.parametrize("style", STYLES)
def test_a_call_is_judged_as_by_xgrammar(style):
    format_, call = schema(TOOL, style=style), CALLS[style]
    constraint = guided.StructuralTag(format_)
    index = guided.compile(constraint, with_special_tokens())
    changes = [("3", "0"), ("city", "town"), ("1.5", "x"), ("days", "city")]
    for text in [call, call[:-3], *(call.replace(*change) for change in changes)]:
        assert their_verdict(format_, text) == accepts(constraint, text) == (text == call), text
        assert masks_accept(index, with_special_tokens(), tokenised(text)) == (text == call), text


@pytest.mark.parametrize("style", STYLES)
def test_walks_end_in_what_xgrammar_accepts(style):
    format_ = schema(TOOL, style=style)
    constraint = guided.StructuralTag(format_, property_order="schema")
    words, rng = small_vocabulary(), random.Random(0)
    index = guided.compile(constraint, words)
    random_walk(constraint, words, rng, steps=60, against_reference=True)
    for spare in (0, 40, 150, 400):
        text = words.decode(budgeted_walk(index, words, needed(index) + spare, rng))
        assert their_verdict(format_, text), text


@pytest.mark.parametrize("model", ["cohere", "deepseek_v4_1", "gemma_4", "harmony", "kimi_k3"])
def test_whole_formats_end_in_what_xgrammar_accepts(model):
    tools = [{"type": "function", "function": {"name": "go", "parameters": TOOL}}]
    tag = xgrammar().get_model_structural_tag(model, tools, "required")
    words, rng = small_vocabulary(), random.Random(0)
    index = guided.compile(guided.StructuralTag(tag, property_order="schema"), words)
    text = words.decode(budgeted_walk(index, words, needed(index) + 10, rng))
    assert their_verdict(tag.format.model_dump(), text), text


def test_every_format_of_xgrammars_loads():
    tools = [{"type": "function", "function": {"name": "go", "parameters": TOOL}}]
    for model in xgrammar().builtin_structural_tag._structural_tag_registry:
        for choice in "auto", "required", {"type": "function", "function": {"name": "go"}}:
            tag = xgrammar().get_model_structural_tag(model, tools, choice)
            index = guided.compile(guided.StructuralTag(tag), small_vocabulary())
            assert allowed(index.matcher(), small_vocabulary())


def from_gemma(text):
    pieces = text.split('<|"|>')
    pieces[1::2] = map(json.dumps, pieces[1::2])
    pieces[::2] = [
        re.sub(r"([^\s{},:]+):", lambda m: json.dumps(m[1]) + ":", p) for p in pieces[::2]
    ]
    return json.loads("".join(pieces), object_pairs_hook=without_repeats)


def without_repeats(pairs):
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


@pytest.mark.parametrize(
    "value",
    [
        True,
        {"anyOf": [{"$ref": "#"}, {"type": "null"}]},
        {"type": "array", "items": {"enum": ["a", 1, None]}, "uniqueItems": True, "minItems": 2},
        {"type": "array", "items": {"type": "integer"}, "contains": {"const": 7}, "maxItems": 3},
        {"type": "array", "uniqueItems": True},
        {"type": "object", "patternProperties": {"^a": {"type": "null"}}, "minProperties": 2},
        {"type": "string", "pattern": '^[<|">a]{4,6}$'},
        {"oneOf": [POINT, {"type": "object", "required": ["y"]}, {"const": ['<|"|>']}]},
        guided.Substring('a <|"|> b'),
    ],
    ids=lambda each: f"{each!s:.40}",
)
def test_nested_values_are_valid(value):
    is_quotation = isinstance(value, guided.Substring)
    tool = {"type": "object", "properties": {"v": value, "w": value}, "required": ["v"]}
    words, rng = small_vocabulary(), random.Random(0)
    index = guided.compile(guided.StructuralTag(schema(tool, style="gemma")), words)
    for _ in range(15):
        arguments = from_gemma(words.decode(budgeted_walk(index, words, needed(index) + 30, rng)))
        if is_quotation:
            assert all(each in value.text for each in arguments.values())
        else:
            jsonschema.validate(arguments, tool)


@pytest.mark.parametrize(
    ("style", "value", "keyword"),
    [
        ("gemma", {"type": "array", "uniqueItems": True}, "uniqueItems"),
        ("minimax_m3_xml", {"type": "object"}, "additionalProperties"),
        ("gemma", {"properties": {"a:b": {}}}, "properties"),
        ("glm_xml", {"enum": ["a", "</arg_value>"]}, "enum"),
    ],
)
def test_what_a_style_cannot_write_has_a_note(style, value, keyword):
    tool = {"type": "object", "properties": {"v": value}}
    assert keyword in [
        note.keyword for note in guided.StructuralTag(schema(tool, style=style)).notes
    ]


def test_keys_are_escaped_and_may_be_many():
    tool = {"type": "object", "properties": {f'k&"{n}': {"const": n} for n in range(40)}}
    call = '<cofl:value name="k&amp;&quot;{0}" type="json">{0}</cofl:value>'.format
    constraint = guided.StructuralTag(schema(tool, style="cohere_xml"))
    assert accepts(constraint, call(31) + call(3)) and not accepts(constraint, call(31) * 2)


def test_a_value_that_is_no_object_stands_bare():
    """SGLang writes a string so, within a tag of its own."""
    constraint = guided.StructuralTag(schema({"type": "string", "maxLength": 2}, style="qwen_xml"))
    assert accepts(constraint, 'a"') and accepts(constraint, "") and not accepts(constraint, "abc")


def test_excludes_reach_every_string_and_key():
    constraint = guided.StructuralTag(schema(True, excludes=["ab"]))
    assert accepts(constraint, '{"a": ["b", {"ba": "a"}]}')
    assert not any(accepts(constraint, text) for text in ('[["cab"]]', '{"a": {"ab": 1}}'))
    words, rng = small_vocabulary(), random.Random(0)
    for _ in range(10):
        tokens = random_walk(constraint, words, rng, 40, against_reference=True)
        assert "ab" not in json.dumps(json.loads(text_of(tokens, words)), ensure_ascii=False)


def test_a_key_comes_once_whatever_styles_the_vocabulary_has_served():
    words = guided.Vocabulary([*(bytes([byte]) for byte in range(256)), None], [256])
    starts = {"qwen_xml": "<parameter=a>1</parameter><parameter=a>", "gemma": "{a:1,a:"}
    for style, text in starts.items():
        tag = guided.StructuralTag(schema({"type": "object"}, style=style))
        matcher = guided.compile(tag, words).matcher()
        assert all(map(matcher.advance, text[:-1].encode()))
        assert ord(text[-1]) not in allowed(matcher, words)
