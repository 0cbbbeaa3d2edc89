import re

import pytest

import guided
from driving import accepts


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ('{"type": "string",}', "line 1, column 1"),
        ([{"type": "string"}], "a schema must be a dict"),
        (re.Scanner, "Pydantic cannot describe"),
        ({"type": "text"}, "at #: 'type' must be among"),
        ({"properties": {"a/b": {"type": 3}}}, "at #/properties/a~1b: 'type'"),
        ({"properties": {"a": "string"}}, "at #/properties/a: expected an object or a boolean"),
        ({"properties": []}, "'properties' must be an object"),
        ({"required": "a"}, "'required' must be an array"),
        ({"items": {"maxLength": -1}}, "at #/items: 'maxLength' must be a whole number"),
        ({"enum": [float("nan")]}, "not a JSON value"),
        ({"$ref": "#/$defs/A"}, "does not exist"),
        ({"$ref": "other.json"}, "other.json"),
        ({"anyOf": [{"$ref": "#"}]}, "before any value is read"),
        ({"items": {"pattern": r"(a)\1"}}, "at #/items: 'pattern' cannot be enforced"),
        (False, "no value is allowed at $"),
        ({"type": "string", "enum": [1]}, "no value is allowed at $"),
        ({"type": "string", "minLength": 3, "maxLength": 2}, "at least 3 and at most 2"),
        ({"type": "object", "required": ["a"], "additionalProperties": False}, "at $['a']"),
        ({"type": "array", "minItems": 1, "items": {"$ref": "#"}}, "without end"),
    ],
)
def test_a_bad_schema_names_the_cause_and_the_place(schema, message):
    with pytest.raises(guided.ConstraintError, match=re.escape(message)):
        guided.JsonSchema(schema)


def test_a_keyword_that_an_old_draft_ignores_is_noted():
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "items": {"$ref": "#", "maxItems": 1},
    }
    assert [note[:2] for note in guided.JsonSchema(schema).notes] == [("#/items", "maxItems")]


def test_a_reference_to_a_document_that_is_no_schema_is_refused():
    documents = {"api.json": {"openapi": "3.1.0", "components": {"schemas": {"A": {"const": 1}}}}}
    with pytest.raises(
        guided.ConstraintError, match=r"#/items: '\$ref' leads to 'api.json'.*OpenAPI"
    ):
        guided.JsonSchema({"items": {"$ref": "api.json"}}, documents=documents)
    inner = {"items": {"$ref": "api.json#/components/schemas/A"}}
    assert accepts(guided.JsonSchema(inner, documents=documents), "[1]")
