import json
import random
import re

import jsonschema
import pytest

import guided
from driving import random_walk, text_of
from tag_cases import form, judge, schema, tag, vocabulary


def arguments(properties, **keywords):
    document = {"type": "object", "properties": properties, **keywords}
    return schema(document, style="qwen_xml")


def parameter(name, value):
    return f"<parameter={name}>{value}</parameter>"


@pytest.mark.parametrize(
    ("value", "good", "bad"),
    [
        ({"type": "string"}, ["", '\na "b" <c>\n\n', "</parameter"], ["a</parameter>b"]),
        ({"type": "string", "maxLength": 2}, ["éé", "\nab\n", "\n\na\n"], ["abc", "\n\nab", " ab"]),
        ({"type": "string", "minLength": 1}, ["a", "\n\n\n"], ["", "\n", "\n\n"]),
        ({"type": "string", "pattern": "^a+$"}, ["aa", "\na", "a\n"], ['"a"', "a\n\n", ""]),
        ({"enum": ["a", "\nb", 1, None]}, ["\na\n", "\n\nb", " 1\n", "null"], ['"a"', "\nb"]),
        ({"type": "integer", "maximum": 5}, ["5", "\n-1\n"], ["6", "", "a"]),
        ({"type": "array", "items": {"type": "string"}}, ['\n["a", "b"]\n'], ["[a]", "a"]),
        ({"type": "object", "required": ["k"]}, ['{"k": 1}'], ["{}", parameter("k", 1)]),
        ({"$ref": "#/$defs/flag"}, ["true"], ["True"]),
    ],
)
def test_values(value, good, bad):
    allows = judge(arguments({"a": value}, **{"$defs": {"flag": {"type": "boolean"}}}))
    assert [text for text in good + bad if allows(parameter("a", text))] == good


def test_keys_come_once_and_in_order():
    properties = {"a": {"type": "integer"}, "b c": {"type": "null"}}
    a, b, other = parameter("a", 1), parameter("b c", "null"), parameter("ab", "x")
    allows = judge(arguments(properties, required=["a"]))
    assert all(map(allows, [a, a + b, b + a]))
    assert not any(map(allows, ["", b, a + a, b + a + b, a + other]))
    allows = judge(
        arguments(properties, required=["a"]), undeclared_keys=True, property_order="schema"
    )
    assert all(map(allows, [a, f"\n{a}\n{b}\n", a + b + other]))
    assert not any(map(allows, ["", b, b + a, a + a, a + parameter("a", "x"), a + other + other]))
    allows = judge(
        {**arguments(properties, required=["a"]), "any_order": True}, undeclared_keys=True
    )
    assert allows(other + b + a)
    assert not any(map(allows, [b, a + b + a]))


def test_the_older_name_and_a_limit_on_white_space():
    assert judge(form("qwen_xml_parameter", json_schema=True))(parameter("a", "b"))
    allows = judge({**arguments({"a": {"type": "array"}}), "max_whitespace_cnt": 1})
    assert allows(" " + parameter("a", " [ 1 , 2 ] "))
    assert not any(map(allows, ["  " + parameter("a", "[]"), parameter("a", "[  ]")]))


def test_what_cannot_be_written_is_never_offered():
    properties = {"a>": {}, "b": {"const": "</parameter>"}}
    closed = arguments(properties, additionalProperties=False)
    assert "'a>' cannot name a parameter" in str(guided.StructuralTag(closed).notes[0])
    matcher = guided.compile(guided.StructuralTag(closed), vocabulary()).matcher()
    assert not matcher.advance(ord("<"))
    with pytest.raises(guided.ConstraintError, match="can be written as parameters"):
        guided.StructuralTag(arguments(properties, required=["b"]))
    with pytest.raises(guided.ConstraintError, match="lone surrogate"):
        guided.StructuralTag(arguments({"a": {"const": "\ud800"}}, required=["a"]))


SHORT = {"type": "string", "minLength": 1, "maxLength": 3}
NUMBER = {"type": "integer"}


@pytest.mark.parametrize(
    "keywords",
    [
        {"properties": {"a": SHORT}, "additionalProperties": NUMBER, "minProperties": 2},
        {"patternProperties": {"^a-?a*$": SHORT}, "additionalProperties": False},
        {
            "properties": {"a": SHORT, "city": NUMBER},
            "additionalProperties": False,
            "oneOf": [{"required": ["a"]}, {"required": ["city"]}],
        },
    ],
)
def test_walks_parse_to_valid_arguments(keywords):
    document = {"type": "object", **keywords}
    constraint = guided.StructuralTag(tag("", schema(document, style="qwen_xml"), "."))
    rng = random.Random(0)
    for number in range(10):
        tokens = random_walk(constraint, vocabulary(), rng, 150, against_reference=number == 0)
        text = text_of(tokens, vocabulary()).decode()
        pairs = re.findall(r"<parameter=([^>]*)>\n?(.*?)\n?</parameter>", text, re.DOTALL)
        found = {key: raw if re.fullmatch("a-?a*", key) else None for key, raw in pairs}
        if "patternProperties" not in keywords:
            found = {key: raw if key == "a" else json.loads(raw) for key, raw in pairs}
        assert len(found) == len(pairs)
        jsonschema.validate(found, document)


def test_a_vocabulary_with_gaps_meets_no_dead_end():
    tokens = [None if text == b"z" else text for text in vocabulary().tokens]
    words = guided.Vocabulary(tokens, vocabulary().eos_token_ids)
    constraint = guided.StructuralTag(arguments({"a": SHORT, "z": NUMBER}, required=["a"]))
    for seed in range(2):
        assert b"<parameter=a>" in text_of(
            random_walk(constraint, words, random.Random(seed), 60), words
        )
