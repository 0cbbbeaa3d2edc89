"""Schemas as people save them, wrap them and declare them."""

import dataclasses
import enum
import json
import re
import sys
from decimal import Decimal
from typing import Annotated, Literal

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typing_extensions import TypedDict

import guided
from driving import accepts
from guided.schema.load.source import load_document, load_text, parse_text

SCHEMA = {"type": "object", "properties": {"café": {"enum": ["🦊", 1]}}, "required": ["café"]}
AS_JSON = json.dumps(SCHEMA, indent=2, ensure_ascii=False)
AS_YAML = "# Pets\ntype: object\nproperties:\n  café:\n    enum: [🦊, 1]\nrequired:\n- café\n"
NO_ARGUMENTS = {"type": "object", "additionalProperties": False}


def assert_refused(source, message):
    with pytest.raises(guided.ConstraintError, match=re.escape(message)):
        load_document(source)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("text", [AS_JSON, AS_YAML], ids=["json", "yaml"])
def test_encodings_and_line_breaks(text, encoding):
    for mark in ["", "\ufeff"]:
        for line_break in ["\n", "\r\n", "\r"]:
            saved = mark + text.replace("\n", line_break)
            assert load_document(saved) == load_document(saved.encode(encoding)) == SCHEMA


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "line 1, column 1: the text is empty"),
        ('{\r\n "a": 1,\r\n}', "line 2, column 8: JSON allows no trailing comma"),
        ('{"a": [1, ]}', "column 9: JSON allows no trailing comma"),
        ('{\n  // type: x\n  "a": 1}', "line 2, column 3: JSON allows no comments"),
        ('# note: x\n{"a": 1}', "line 1, column 1: JSON allows no comments"),
        ("{'a': 1}", "column 2: JSON strings take straight double quotes"),
        ("{“a”: 1}", "column 2: JSON strings take straight double quotes"),
        ("{a: 1}", "column 2: expecting property name enclosed in double quotes, at 'a: 1}'"),
        ('{"a": NaN}', "column 7: NaN is not a JSON number"),
        ('{"a": -Infinity}', "column 7: -Infinity is not a JSON number"),
        ('{"a": None}', "column 7: JSON's words are true, false and null"),
        ('{"a": 01}', "column 8: expecting ',' delimiter"),
        ('{"a": 1e99999999999999999999}', "column 7: the exponent"),
        ('{"a": 1,\n"\\u0061": 2}', "line 2, column 1: the key 'a' appears twice, first on line 1"),
        ('{"a": "\\d"}', "column 8: this is not a JSON escape"),
        ('{"a": "b\n"}', "column 9: this string is not closed"),
        ('{"a": "\t"}', "column 8: invalid control character, at '\\t"),
        ('{"a": 1\n "b": 2}', "line 2, column 2: expecting ',' delimiter"),
        ('{"a":\xa01}', "column 6: expecting value, at '\\xa0"),
        ('{"a":\n[1', "line 2, column 3: the text ends before the document does"),
        ("{}\n{}", "line 2, column 1: extra data"),
        ("```json\n{}\n```", "code fence"),
        ('{\n"é": 1}'.encode("latin-1"), "line 2, column 2: byte 0xE9 is not UTF-8"),
        ('"{}"', "this is a string"),
        ("[{}]", "this is an array"),
        ("schemas/pet.json", "looks like a file name"),
        ("error: not found", "no schema keyword"),
        ("type: a\ntype: b", "line 2, column 1: the key 'type' appears twice"),
        ("items:\n\ttype: a", "line 2, column 1: YAML is indented with spaces"),
        ("title: 🦊é\nenum: [a, b\nx: 1", "line 3, column 2"),
        ("type: a\nitems:\xa0b\nnot: c", "line 2, column 7: YAML needs an ordinary space"),
        ("---\ntitle:\xa0a\ntype: b", "line 2, column 7: YAML needs an ordinary space"),
        ("items:\n\xa0\xa0type: a", "line 2, column 1: YAML needs an ordinary space"),
        ("items: {type:string}", "column 9: 'type:string' is read as one key"),
        ("anyOf:\n- type: null\n- type: string", 'write "null" in quotes'),
        ("const: .inf", "column 8: .inf is not a JSON number"),
        ("const: 010", "could be octal"),
        ("const: !!python/name:len", "the tag !!python/name:len"),
        ("const: a\x01", "column 9: YAML allows no U+0001"),
        ("const:\n  [a]: 1", "line 2, column 3: a key must be a string"),
        ("items: &a\n  items: *a", "line 2, column 10: the alias *a is inside its own value"),
        ("items: *a", "column 8: found undefined alias 'a'"),
        ("a: &a {b: 1}\nc: {<<: *a, d: 1, d: 2}", "line 2, column 19: the key 'd' appears twice"),
        ("200: a\n'200': b", "line 2, column 1: the key '200' appears twice"),
        ("type: a\n<<: 1", "line 2, column 5: only mappings can be merged"),
        ("const: !!binary YQ==", "the tag !!binary"),
        ('type: a\nconst: "\\UFFFFFFFF"', "line 2, column 11: found invalid Unicode"),
        ("%YAML 1.3\n---\ntype: a", "line 1, column 1: found incompatible"),
        ('{"a": "NaN", "b": {"a": 1},\n"c": [NaN]}', "line 2, column 7: NaN is not"),
        ('{"a": {"b": 1}, "c": {"b": "b",\n"b": 2}, "d": "', "line 2, column 1: the key 'b'"),
        ("type: a\n---\ntype: b", "a second document"),
    ],
)
def test_a_fault_has_a_place_and_a_cause(text, message):
    assert_refused(text, message)


def test_limits():
    assert_refused("[" * 20_000 + "]" * 20_000, "more levels of nesting than")
    assert_refused("enum: " + "[" * 600 + "]" * 600, "levels of nesting")
    doubling = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
    assert_refused("const: &a0 1\n" + doubling, "aliases expand")


@settings(max_examples=200, deadline=None)
@given(st.integers(1, len(AS_JSON)), st.integers(0, 3), st.text('{}[]",:\\0-e. \n', max_size=2))
def test_an_edited_text_is_read_as_python_reads_it_or_is_diagnosed(at, removed, added):
    text = AS_JSON[:at] + added + AS_JSON[at + removed :]
    try:
        expected = json.loads(text, parse_float=Decimal)
    except ValueError:
        with pytest.raises(
            guided.ConstraintError, match=r"line \d+, column \d+: (?!there are more levels)"
        ):
            parse_text(text)
    else:
        assert parse_text(text) == expected


@pytest.mark.parametrize("template", ['{"const": %s}', "const: %s"])
@pytest.mark.parametrize(
    "number", ["0.10000000000000000001", "1e3", "-1E+400", "9" * 5000], ids=len
)
def test_numbers_stay_exact(template, number):
    assert load_document(template % number) == {"const": Decimal(number)}


def test_yaml_means_what_its_version_1_2_says():
    text = "enum: [yes, No, on, 2024-01-01, 1:30, 1_0, '1', !!str 2, 0x10, .5, True, ~]\n200: a"
    words = ["yes", "No", "on", "2024-01-01", "1:30", "1_0", "1", "2"]
    assert load_document(text) == {"enum": [*words, 16, 0.5, True, None], "200": "a"}


@pytest.mark.parametrize(
    ("written", "value"),
    [
        (
            "[http://a.example/b?c, =, <<, 0b1, -0x1, .5e3]",
            ["http://a.example/b?c", "=", "<<", "0b1", "-0x1", 500],
        ),
        ("[! 1, !!int '2', !!bool no, !!float 3]", ["1", 2, "no", 3]),
        ("\t[a\tb,\t'c\td']\t# a note", ["a\tb", "c\td"]),
        ("|\n  a\tb\n  \tc", "a\tb\n\tc"),
        ("[&a 1, {*a : 2}, *a, &a no, *a]", [1, {"1": 2}, 1, "no", "no"]),
    ],
)
@pytest.mark.parametrize("head", ["", "%YAML 1.1\n---\n"])
@pytest.mark.filterwarnings("error")
def test_yaml_in_which_libraries_differ(head, written, value):
    assert load_document(f"{head}const: {written}") == {"const": value}


def test_a_line_of_yaml_is_not_taken_for_a_file_name():
    assert load_document("$ref: pet.json") == {"$ref": "pet.json"}


def test_yaml_aliases_and_merges():
    text = "---\nitems: &base {type: string, title: a}\nnot: {title: b, <<: *base}\n---\n"
    assert load_document(text)["not"] == {"type": "string", "title": "b"}


def test_merged_keys_stand_where_they_are_merged():
    text = "$defs: {a: &a {x: 1, y: 1, z: 1}}\nconst: {y: 2, w: 2, <<: *a, x: 2}"
    assert list(load_document(text)["const"].items()) == [("y", 2), ("w", 2), ("x", 2), ("z", 1)]


def test_a_file_name_says_that_braces_are_yaml():
    assert load_text("{type: string,}", "a.YML") == {"type": "string"}
    assert load_text('{"const": "\\ud83e\\udd8a"}', "a.yaml") == {"const": "🦊"}


def test_optional_libraries_are_named_when_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "yaml", None)
    monkeypatch.delitem(sys.modules, "guided.schema.load.yaml_text", raising=False)
    monkeypatch.setitem(sys.modules, "pydantic", None)
    assert load_document(AS_JSON) == SCHEMA
    assert_refused(AS_YAML, "needs PyYAML: pip install")
    assert_refused(list[int], "needs pydantic 2")


FORMAT = {"name": "pet", "strict": True, "schema": SCHEMA}
FUNCTION = {"name": "pet", "description": "A pet.", "parameters": SCHEMA}
TOOL = {"type": "function", "function": FUNCTION}


@pytest.mark.parametrize(
    "wrapper",
    [
        FORMAT,
        {"type": "json_schema", "json_schema": FORMAT},
        {"model": "m", "response_format": {"type": "json_schema", "json_schema": FORMAT}},
        {"text": {"format": {"type": "json_schema", **FORMAT}}},
        {"type": "json_object", "schema": SCHEMA},
        FUNCTION,
        TOOL,
        [TOOL],
        {"tools": [TOOL]},
        {"type": "function", **FUNCTION},
        {"name": "pet", "input_schema": SCHEMA},
        {"name": "pet", "inputSchema": SCHEMA},
        {"toolSpec": {"name": "pet", "inputSchema": {"json": SCHEMA}}},
    ],
)
def test_wrappers_are_removed(wrapper):
    assert load_document(wrapper) == load_document(json.dumps(wrapper)) == SCHEMA


def test_a_wrapped_schema_is_enforced():
    constraint = guided.JsonSchema(FUNCTION)
    assert accepts(constraint, '{"café": 1}')
    assert not accepts(constraint, "{}")


def test_wrappers_without_one_schema():
    assert load_document({"type": "json_object"}) == {"type": "object"}
    assert load_document({"type": "function", "function": {"name": "now"}}) == NO_ARGUMENTS
    assert load_document({"name": "now", "parameters": {}}) == NO_ARGUMENTS
    assert_refused({"tools": [TOOL, TOOL]}, "there are 2 tools")
    assert_refused({"type": "json_schema", "json_schema": {"name": "a"}}, "has no 'schema'")
    assert_refused({"name": "a", "parameters": {"city": "string"}}, "is not a JSON Schema")


@pytest.mark.parametrize(
    "schema",
    [
        {},
        {"title": "a", "description": "anything"},
        {"type": ["object", "null"], **FUNCTION},
        {"$ref": "#/schema", **FORMAT},
        {"type": "string", "format": "date", **FORMAT},
        {"properties": {"type": {"const": "function"}, "parameters": SCHEMA}},
        {"const": TOOL},
    ],
)
def test_a_schema_is_not_taken_for_a_wrapper(schema):
    assert load_document(schema) is schema


class Size(enum.Enum):
    SMALL = "s"


@dataclasses.dataclass
class Box:
    size: Size


class Label(TypedDict):
    text: str


class Cat(pydantic.BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int


class Dog(pydantic.BaseModel):
    kind: Literal["dog"] = "dog"
    tricks: int


@pytest.mark.parametrize(
    ("type_", "valid", "invalid"),
    [
        (Size, '"s"', '"SMALL"'),
        (Box, '{"size": "s"}', '{"size": 1}'),
        (Label, '{"text": ""}', "{}"),
        (int | None, "null", "1.5"),
        (list[Cat], '[{"lives": 9}]', "[{}]"),
        (pydantic.TypeAdapter(tuple[int, str]), '[1, "a"]', "[1]"),
        (
            Annotated[Cat | Dog, pydantic.Field(discriminator="kind")],
            '{"kind": "cat", "lives": 9}',
            '{"lives": 9}',
        ),
    ],
)
def test_python_types(type_, valid, invalid):
    constraint = guided.JsonSchema(type_)
    assert accepts(constraint, valid)
    assert not accepts(constraint, invalid)
