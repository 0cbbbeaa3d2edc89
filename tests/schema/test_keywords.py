"""Each family of keywords, judged in both directions by `jsonschema`.

These are the cases that generated schemas seldom or never reach: older drafts, references beside
other keywords, and keywords that work on each other. All are exact, so no note excuses a miss.
"""

import itertools
import json
import random

import jsonschema
import pytest

import guided
from benchmarks.common.oracle import find_fault
from driving import accepts, advances_over, random_walk, small_vocabulary, text_of

DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT_6 = {"$schema": "http://json-schema.org/draft-06/schema#"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
DRAFT_2019 = {"$schema": "https://json-schema.org/draft/2019-09/schema"}
DRAFT_2020 = {"$schema": "https://json-schema.org/draft/2020-12/schema"}

INTEGER, STRING, NULL = ({"type": name} for name in ("integer", "string", "null"))
END = r"(?![\s\S])"  # Python's `$` also matches before a final line feed

NUMBERS = [-3, -0.5, 0, 0.25, 1, 1.5, 2, 3, 6, 10, 2**64 - 1, 2**64, 2**64 + 1]
STRINGS = ["", "a", "b", "ab", "ba", "abc", "a1", "a\n", '"\\', "é", "e\u0301", "🦊", "🦊🦊🦊"]
SCALARS = [None, True, False, *NUMBERS, *STRINGS]
ARRAYS = [list(items) for n in range(4) for items in itertools.product([1, 2, "a"], repeat=n)]
ARRAYS += [[1, 1, 1, 1], [1, "a", 2, None], [None, None], [1, True], [0, False], [1.5, 1.5]]
OBJECTS = [
    {key: value for key, value in zip(["a", "b", "ab"], values, strict=True) if value is not None}
    for values in itertools.product([None, 1, "a"], repeat=3)
]
OBJECTS += [{"c": 1}, {"": None}, {"a": 2, "c": 1}, {"a": 1, "b": 1, "ab": 1, "c": 1}]
NESTED = [[[]], [[1], 1], [[["a"]]], [{}], [{"a": [1]}], {"a": {}}, {"a": []}, {"a": {"b": 1}}]
NESTED += [{"a": {"a": {}}}, {"a": {"a": 1}}, {"a": {"a": {"c": 1}}}, {"a": [{"a": 1}]}]
DOCUMENTS = [*SCALARS, *ARRAYS, *OBJECTS, *NESTED]


def has(key, schema=True):
    return {"properties": {key: schema}, "required": [key]}


def defined(name):
    return {"$ref": f"#/$defs/{name}"}


VALUES = [
    {"type": ["integer", "string", "null"]},
    {"enum": [1, "a", None, [1, "a"], {"a": 1}, {}]},
    {"enum": [0, 1, "a", "abc", [1], [1, 1]], "minimum": 1, "maxLength": 1, "maxItems": 1},
    {"const": False},
    {"const": {"a": 1, "b": "a"}},
    {"not": {"enum": [1, "a", False, [1, 2], {"a": 1}]}},
    {"minimum": 2, "maxLength": 1, "minItems": 3, "required": ["b"]},
    {"type": "string", "title": 1, "default": 1, "x-rule": False, "contentEncoding": "base64"},
]
COMBINATIONS = [
    {"allOf": [has("a", INTEGER), {"properties": {"b": STRING}}], "maxProperties": 2},
    {"allOf": [{"properties": {"a": True}, "additionalProperties": False}, has("b")]},
    {"anyOf": [{"required": ["a"]}, {"required": ["b"]}], "additionalProperties": INTEGER},
    {"oneOf": [{"required": ["a"]}, {"required": ["b"]}, {"required": ["ab"]}]},
    {"oneOf": [has("a", {"const": 1}), has("a", {"const": "a"}), has("b")], "type": "object"},
    {"oneOf": [INTEGER, {"type": "number", "minimum": 1}]},
    {"oneOf": [{"const": 1}, {"const": 1}, {"enum": [2, "a"]}, {"const": "a"}]},
    {"oneOf": [{"items": INTEGER}, {"items": STRING}], "type": "array"},
    {"oneOf": [{"oneOf": [{"pattern": "a"}, {"pattern": "b"}]}, {"minLength": 2}]},
    {"not": {"oneOf": [{"multipleOf": 2}, {"multipleOf": 3}]}},
    {"not": {"not": has("a", INTEGER)}},
    {"not": {"properties": {"a": True}, "additionalProperties": INTEGER}},
    {"not": {"prefixItems": [INTEGER], "items": STRING}},
    {"if": has("a", INTEGER), "then": {"required": ["b"]}, "else": {"maxProperties": 1}},
    {"if": {"minimum": 2}, "then": {"multipleOf": 3}},
    {"if": STRING, "else": NULL},
    {"then": False, "else": False, "type": "array"},
]
REFERENCES = [
    {"$defs": {"a": {"minimum": 1}}, **defined("a"), "maximum": 3},
    {"$defs": {"a": {"$anchor": "here", **STRING}}, "items": {"$ref": "#here"}},
    {"$defs": {"a": {"$id": "urn:example:a", **INTEGER}}, "items": {"$ref": "urn:example:a"}},
    {"type": ["array", "integer"], "items": {"$ref": "#"}},
    {"type": "object", "additionalProperties": {"not": {"$ref": "#"}}},
    {"oneOf": [{"type": "array", "items": {"$ref": "#"}}, {"maxItems": 0}]},
    {
        "$defs": {
            "list": {"type": "array", "items": defined("map")},
            "map": {"type": "object", "additionalProperties": defined("list")},
        },
        "anyOf": [defined("list"), defined("map")],
    },
    {
        "$id": "https://example.com/strict",
        "$dynamicAnchor": "node",
        "$ref": "tree",
        "unevaluatedProperties": False,
        "$defs": {
            "tree": {
                "$id": "tree",
                "$dynamicAnchor": "node",
                "properties": {"a": {"$dynamicRef": "#node"}},
            }
        },
    },
    {**DRAFT_2019, "$recursiveAnchor": True, "type": "array", "items": {"$recursiveRef": "#"}},
]
MEMBERS = [
    {"properties": {"a": False, "b": INTEGER}, "required": ["ab"]},
    {"patternProperties": {"^a": {"type": ["integer", "null"]}, "b": {"enum": [1, "a"]}}},
    {"patternProperties": {"^a": INTEGER, "b": STRING}, "additionalProperties": False},
    {"properties": {"ab": {"minimum": 2}}, "patternProperties": {"a": INTEGER}},
    {"propertyNames": {"maxLength": 1}, "minProperties": 1},
    {"propertyNames": {"enum": ["a", "b"]}, "minProperties": 2},
    {"propertyNames": False},
    {"properties": {"b": INTEGER}, "required": ["ab", "a"], "maxProperties": 3},
    {"not": {"propertyNames": {"pattern": "^a"}}},
    {"properties": {"a": True, "b": True}, "required": ["ab"], "maxProperties": 2},
    {"properties": {"a": True, "b": True}, "additionalProperties": False, "minProperties": 2},
    {"dependentRequired": {"b": ["a"], "a": ["ab"]}},
    {"dependentSchemas": {"b": {"properties": {"a": STRING}}, "ab": False}},
    {**DRAFT_4, "dependencies": {"a": ["b"], "ab": {"maxProperties": 1}}},
]
ITEMS = [
    {"prefixItems": [INTEGER, STRING], "items": False},
    {"prefixItems": [STRING], "items": INTEGER, "minItems": 2, "maxItems": 3},
    {"prefixItems": [True, False]},
    {**DRAFT_4, "items": [INTEGER, STRING], "additionalItems": False},
    {**DRAFT_2019, "items": [STRING], "additionalItems": INTEGER},
    {**DRAFT_7, "items": INTEGER, "additionalItems": False},
    {**DRAFT_6, "contains": STRING, "maxItems": 2},
    {"contains": {"const": 1}, "minContains": 2, "maxContains": 3},
    {"contains": INTEGER, "minContains": 0, "maxContains": 1},
    {"allOf": [{"contains": INTEGER}, {"contains": {"enum": [2, "a"]}}], "maxItems": 2},
    {"not": {"contains": STRING, "maxContains": 1}},
    {"items": {"type": ["number", "string", "boolean", "null"]}, "uniqueItems": True},
    {"items": {"enum": [1, 2, "a"]}, "uniqueItems": True, "minItems": 3},
]
UNEVALUATED = [
    {"allOf": [has("a")], "properties": {"b": True}, "unevaluatedProperties": False},
    {"anyOf": [has("a", INTEGER), has("b", INTEGER)], "unevaluatedProperties": False},
    {"oneOf": [has("a"), has("b")], "unevaluatedProperties": STRING},
    {"if": has("a", INTEGER), "then": has("b"), "else": has("ab"), "unevaluatedProperties": False},
    {"dependentSchemas": {"a": has("b")}, "unevaluatedProperties": INTEGER},
    {"patternProperties": {"^a": True}, "unevaluatedProperties": False},
    {"allOf": [has("a"), {"unevaluatedProperties": INTEGER}], "unevaluatedProperties": False},
    {"not": {"not": has("a")}, "unevaluatedProperties": INTEGER},
    {"not": {"anyOf": [has("a"), has("b")], "unevaluatedProperties": False}},
    {"allOf": [{"prefixItems": [INTEGER]}], "unevaluatedItems": STRING},
    {"anyOf": [{"prefixItems": [INTEGER, True]}, {"minItems": 1}], "unevaluatedItems": STRING},
    {"contains": STRING, "unevaluatedItems": {"const": 1}},
    {**DRAFT_2019, "items": [INTEGER], "unevaluatedItems": False},
]
STRINGS_AND_NUMBERS = [
    {"minLength": 2, "maxLength": 2},
    {"pattern": "b"},
    {"pattern": f"^[a-z]+{END}", "minLength": 2, "maxLength": 2},
    {"pattern": "^(?=.*a)(?!.*c)", "minLength": 2},
    {"pattern": "(?<!a)b"},
    {"pattern": r'\n|"\\|🦊'},
    {"allOf": [{"pattern": "a"}, {"pattern": "b"}], "not": {"pattern": "^a"}},
    {"exclusiveMinimum": 0, "exclusiveMaximum": 2},
    {**DRAFT_4, "minimum": 0, "exclusiveMinimum": True, "maximum": 2, "exclusiveMaximum": False},
    {**DRAFT_4, "maximum": 2, "exclusiveMaximum": True, **INTEGER},
    {"minimum": 2**64, "maximum": 2**64, **INTEGER},
    {"multipleOf": 1.5, "minimum": -3, "maximum": 10},
    {"multipleOf": 1.5, "minimum": -3, "maximum": 10, **INTEGER},
]
FAMILIES = {
    "values": VALUES,
    "combinations": COMBINATIONS,
    "references": REFERENCES,
    "members": MEMBERS,
    "items": ITEMS,
    "unevaluated": UNEVALUATED,
    "strings-and-numbers": STRINGS_AND_NUMBERS,
}
every_schema = pytest.mark.parametrize(
    "schema",
    [
        pytest.param(schema, id=f"{family}-{number}")
        for family, schemas in FAMILIES.items()
        for number, schema in enumerate(schemas)
    ],
)


def texts_accepted(constraint, texts):
    return [text for text in texts if advances_over(constraint, text)]


def in_schema_order(schema):
    return guided.JsonSchema(schema, undeclared_keys=True, property_order="schema")


def key_orders(document):
    if not isinstance(document, dict):
        return [json.dumps(document)]
    return [json.dumps(dict(members)) for members in itertools.permutations(document.items())]


@every_schema
def test_a_document_is_accepted_exactly_when_it_is_valid(schema):
    validator = jsonschema.validators.validator_for(schema)(schema)
    valid = [document for document in DOCUMENTS if validator.is_valid(document)]
    assert 0 < len(valid) < len(DOCUMENTS)

    free = guided.JsonSchema(schema, undeclared_keys=True, property_order="any")
    texts = [text for document in DOCUMENTS for text in key_orders(document)]
    expected = [text for document in valid for text in key_orders(document)]
    assert texts_accepted(free, texts) == expected

    # In the other orders, at least one order of the keys gets through.
    for order in ["required", "schema"]:
        ordered = guided.JsonSchema(schema, undeclared_keys=True, property_order=order)
        accepted = set(texts_accepted(ordered, texts))
        assert accepted <= set(expected)
        assert [each for each in valid if accepted.isdisjoint(key_orders(each))] == []
        assert free.notes == ordered.notes == ()

    assert set() < set(texts_accepted(guided.JsonSchema(schema), texts)) <= set(expected)


@every_schema
def test_what_the_masks_let_through_is_valid(schema):
    vocabulary, rng = small_vocabulary(), random.Random(0)
    for order, undeclared_keys in [("required", False), ("schema", True), ("any", True)]:
        constraint = guided.JsonSchema(
            schema, undeclared_keys=undeclared_keys, property_order=order
        )
        for _ in range(2):
            text = text_of(random_walk(constraint, vocabulary, rng, steps=60), vocabulary)
            assert find_fault(json.dumps(schema), text) is None, text


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({**STRING, "nullable": True, "minLength": 1}, ["null", '"a"'], ['""', "1"]),
        ({**STRING, "nullable": False}, ['"a"'], ["null"]),
        ({**STRING, "nullable": True, "enum": ["a"]}, ['"a"'], ["null"]),
        ({**STRING, "nullable": True, **DRAFT_2020}, ['"a"'], ["null"]),
    ],
)
def test_nullable_adds_null_to_the_type_and_to_nothing_else(schema, valid, invalid):
    constraint = guided.JsonSchema(schema)
    assert [text for text in valid + invalid if accepts(constraint, text)] == valid


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({"pattern": "^é\n$"}, [r'"\u00e9\u000A"', r'"é\n"'], [r'"é\\n"']),
        ({"not": {"const": "a"}}, [r'"\u0062"'], [r'"\u0061"']),
        ({"patternProperties": {"^é": NULL}}, [r'{"\u00e9":null}'], [r'{"\u00e9":1}']),
        ({"propertyNames": {"not": {"const": "a"}}}, [r'{"\u0062":1}'], [r'{"\u0061":1}']),
        ({"dependentRequired": {"a": ["b"]}}, [r'{"\u0063":1}'], [r'{"\u0061":1}']),
        ({"uniqueItems": True}, [r'["a","\u0062"]'], [r'["a","\u0061"]', r'["/","\/"]']),
        ({"uniqueItems": True}, ["[1,1.5]", "[1,10]"], ["[1,1.0]", "[10,1e1]", "[0,-0]"]),
        ({"not": INTEGER}, ["1.5", "1.01"], ["1.0", "1e2", "10e-1"]),
        ({"oneOf": [INTEGER, {"type": "number"}]}, ["0.5"], ["1", "1.0", "1e0"]),
    ],
)
def test_another_spelling_is_the_same_value(schema, valid, invalid):
    validator = jsonschema.Draft202012Validator(schema)
    assert [text for text in valid + invalid if validator.is_valid(json.loads(text))] == valid
    constraint = guided.JsonSchema(schema)
    assert [text for text in valid + invalid if accepts(constraint, text)] == valid


def test_keys_merge_left_to_right_and_required_ones_follow():
    schema = {
        "$defs": {"base": has("c")},
        "allOf": [defined("base"), {"properties": {"b": True}, "required": ["z"]}],
        "properties": {"a": True},
    }
    texts = key_orders(dict.fromkeys("abcyz", 1))
    assert texts_accepted(in_schema_order(schema), texts) == [json.dumps(dict.fromkeys("cbazy", 1))]


@pytest.mark.parametrize(
    "beside", [{}, {"not": has("c", NULL)}, {"dependentRequired": {"a": ["c"]}}]
)
def test_keys_that_are_only_required_come_in_any_order_before_the_rest(beside):
    schema = {"properties": {"a": True}, "required": ["y", "z"], **beside}
    accepted = texts_accepted(in_schema_order(schema), key_orders(dict.fromkeys("ayzc", 1)))
    assert ["".join(json.loads(text)) for text in accepted] == ["ayzc", "azyc"]


def test_a_required_key_keeps_its_place_though_a_dependency_named_it_first():
    schema = {"dependentSchemas": {"y": {"required": ["z"]}}, "required": ["y"]}
    accepted = texts_accepted(in_schema_order(schema), key_orders(dict.fromkeys("yzc", 1)))
    assert ["".join(json.loads(text)) for text in accepted] == ["yzc", "zyc"]


@pytest.mark.parametrize(
    "text", ['{"b":1}', '{"a":1,"a":1}', '{"b":1,"a":1,"b":1}', r'{"c":1,"a":1,"\u0063":1}']
)
def test_any_order_still_checks_required_and_repeated_keys(text):
    schema = {"properties": {"a": True, "b": True}, "required": ["a"]}
    assert not accepts(guided.JsonSchema(schema, undeclared_keys=True, property_order="any"), text)
