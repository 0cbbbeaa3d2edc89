"""How documents may be written: white space, key order, spellings, depth."""

import json
import pickle
from typing import Literal

import pydantic
import pytest

import guided
from driving import accepts, small_vocabulary

DOCUMENT = {"a": [1, {"b": None, "c": []}, "x"], "d": {}}
ORDERED = {"properties": {"b": {"type": "integer"}, "a": {}}, "required": ["z"]}


@pytest.mark.parametrize(
    "style", [{}, {"separators": (",", ":")}, *({"indent": n} for n in [0, 1, 4, 8, "\t"])]
)
def test_whatever_json_dumps_writes_is_admitted_at_any_depth(style):
    document = DOCUMENT
    for _ in range(12):
        document = {"k": [document]}
    assert accepts(guided.JsonSchema(True), json.dumps(document, **style))


@pytest.mark.parametrize(
    "text", [" 1", "1\n", "[  1]", "[\n\n1]", "[\n" + " " * 65 + "1]", "[1 ,2]"]
)
def test_white_space_is_bounded(text):
    assert not accepts(guided.JsonSchema(True), text)


def test_a_model_that_starts_a_number_can_still_open_a_string_with_its_usual_token():
    constraint = guided.JsonSchema({"properties": {"a": {"type": "string"}, "b": {}}})
    assert accepts(constraint, '{"a":  "25"}')
    assert not any(accepts(constraint, text) for text in ['{"a":   "25"}', '{"b":  25}'])


def test_compact_output():
    constraint = pickle.loads(pickle.dumps(guided.JsonSchema(True, whitespace="")))
    assert accepts(constraint, json.dumps(DOCUMENT, separators=(",", ":")))
    assert not any(accepts(constraint, text) for text in ["[1, 2]", '{"a": 1}', "[ ]"])


def test_a_white_space_pattern_holds_between_any_two_tokens():
    constraint = guided.JsonSchema(True, whitespace=" {1,2}")
    assert accepts(constraint, '{ "a" :  [ 1 , [  ] ] }')
    assert not any(accepts(constraint, text) for text in ["[1 ]", "[   ]", '{ "a": 1 }'])


@pytest.mark.parametrize("pattern", [r"\s*", "x?", "(", 3])
def test_a_pattern_that_is_not_white_space_is_refused(pattern):
    with pytest.raises(guided.ConstraintError):
        guided.JsonSchema(True, whitespace=pattern)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"b": 1, "a": 2, "z": 3, "y": 4, "x": 5}', True),
        ('{"z": 3, "ab": 1, "": 2}', True),
        ('{"a": 2, "b": 1, "z": 3}', False),
        ('{"y": 4, "z": 3}', False),
        ('{"z": 3, "b": 1}', False),
        ('{"z": 3, "\\u0062": "x"}', False),
        ('{"z": 3, "z": 3}', False),
        ('{"z":3,"c":1,"c":2}', False),
        ('{"z":3,"c":1,"d":2}', True),
        ('{"z": 3, "é🦊": 1, "\\u00E9\\ud83e\\udd8a": 2}', False),
        ('{"z": 3, "c": {"c": 1}}', True),
    ],
)
def test_keys_come_in_order_and_once(text, expected):
    constraint = guided.JsonSchema(ORDERED, undeclared_keys=True, property_order="schema")
    assert accepts(constraint, text) == expected


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({"const": "é"}, ['"é"', '"\\u00e9"'], ['"e"']),
        ({"enum": [1.0, 1e-7]}, ["1", "1.0", "1e-07", "0.0000001"], ["true", "0"]),
        ({"enum": [True, 1], "type": "integer"}, ["1"], ["true"]),
        ('{"const": 0.10000000000000000001}', ["0.10000000000000000001"], ["0.1"]),
        ({"const": {"a": [1]}}, ['{"a": [1]}', '{"a":[1]}'], ['{"a": [1, 1]}', "{}"]),
        ({"maxLength": 1}, ['"\\ud83e\\udd8a"', '"\\/"'], ['"\\ud83e"', '"\\udd8a"', '"\\n\\n"']),
        ({"type": "number"}, ["-0", "1.5E+3"], ["01", "1.", ".5", "+1", "NaN"]),
    ],
)
def test_spellings(schema, valid, invalid):
    constraint = guided.JsonSchema(schema)
    assert [text for text in valid + invalid if accepts(constraint, text)] == valid


class Task(pydantic.BaseModel):
    title: str = pydantic.Field(max_length=5)
    state: Literal["open", "done"] = "open"
    parent: "Task | None" = None


def test_a_pydantic_model():
    constraint = guided.JsonSchema(Task)
    assert accepts(constraint, Task(title="a", parent=Task(title="b")).model_dump_json())
    assert not accepts(constraint, '{"title": "a", "parent": {"title": "too long"}}')
    assert not accepts(constraint, '{"title": "a", "state": "lost"}')


def test_nesting_is_not_limited_by_the_stack():
    schema = {"type": "integer"}
    for _ in range(2000):
        schema = {"type": "array", "minItems": 1, "items": schema}
    assert accepts(guided.JsonSchema(schema), "[" * 2000 + "1" + "]" * 2000)


@pytest.mark.parametrize("rest", [True, False])
def test_nested_ambiguity_does_not_multiply_threads(rest):
    def operation(name):
        properties = {"left": {"$ref": "#"}, "op": {"const": name}}
        return {"type": "object", "properties": properties, "additionalProperties": rest}

    schema = {"anyOf": [{"type": "integer"}, *map(operation, "+-*")]}
    text = '{"left":' * 40 + "1" + ',"op":"+"},"op":"*"}' * 20
    matcher = guided.compile(guided.JsonSchema(schema), small_vocabulary()).matcher()
    for byte in text.encode():
        assert matcher.advance(byte)
        assert len(matcher._state.threads) < 100
    assert matcher.can_end


def test_changing_the_dict_later_changes_nothing():
    schema = {"properties": {"a": {"enum": [1]}}, "required": ["a"]}
    constraint = guided.JsonSchema(schema)
    schema["properties"]["a"]["enum"][0] = 2
    assert accepts(constraint, '{"a": 1}')
