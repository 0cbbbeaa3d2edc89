"""Which keys an object takes by default, and in what order."""

import itertools
import json
import math
import pickle

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import guided
from driving import accepts, advances_over, random_walk, small_vocabulary, text_of
from guided.fsm.language.lengths import distance_of
from random_schemas import random_schema

INTEGER = {"type": "integer"}


def has(keys, required="", **keywords):
    """An object whose keys are letters, and whose values are integers."""
    properties = dict.fromkeys(keys, INTEGER)
    return {"type": "object", "properties": properties, "required": list(required), **keywords}


def kind(name, schema):
    properties = {"k": {"const": name}, **schema["properties"]}
    return {**schema, "properties": properties, "required": ["k", *schema["required"]]}


def text(keys):
    return "{" + ", ".join(f'"{key}": 1' for key in keys.strip("-")) + "}"


IF_ONE = {"properties": {"k": {"const": 1}}, "required": ["k"]}
# A schema, and the keys of objects to accept and to reject. A dash is the empty object.
CASES = {
    "plain": (has("ab"), "- a ba", "z az"),
    "no arguments": (has(""), "-", "a"),
    "required alone names one": (has("a", "c"), "c ac ca", "cz"),
    "a pattern": (has("a", patternProperties={"^[xy]": True}), "x ayx", "z az"),
    "allOf": ({"allOf": [has("a"), has("b")]}, "ab ba", "abz"),
    "a reference": ({"$ref": "#/$defs/A", "$defs": {"A": has("a")}, **has("b")}, "ab", "z"),
    "no properties": ({"type": "object", "required": ["a"]}, "az za", "z"),
    "only a condition has properties": (
        {"type": "object", "if": IF_ONE, "then": {"required": ["a"]}},
        "z kaz zka",
        "k kz",
    ),
    "patterns alone": ({"patternProperties": {"^x": INTEGER}}, "xz", ""),
    "asked to be open": (has("a", "a", additionalProperties=True), "az za", "z"),
    "a required key is not put off": (
        has("a", "a", additionalProperties=True),
        "mnopqrstauvw",
        "mnopqrstua",
    ),
    "a schema for others": (has("a", additionalProperties=INTEGER), "az", ""),
    "one part is open": ({"allOf": [has("a", additionalProperties={}), has("b")]}, "abz", ""),
    "unevaluated": (has("a", unevaluatedProperties=True), "az", ""),
    "names for others": (has("a", propertyNames={"enum": ["a", "b"]}), "ab", "z"),
    "a constant": (has("a", const={"a": 1, "z": 1}), "az", "a"),
    "anyOf": ({"anyOf": [has("a", "a"), has("bc", "b")]}, "a bc ab ba abc", "ac z"),
    "anyOf of three": ({"anyOf": [has("a"), has("b"), has("c")]}, "ac bc cba", "z"),
    "an option that rules out nothing": (has("a", anyOf=[{}, has("b")]), "ab", "z"),
    "an option that is met": (has("a", "a", anyOf=[{"required": ["a"]}, has("b")]), "ab", "az"),
    "tagged": ({"anyOf": [kind(1, has("a")), kind(2, has("b"))]}, "ka", "kb"),
    "oneOf": ({"oneOf": [has("a", "a"), has("b", "b")]}, "a b", "ab az"),
    "then": (has("k", **{"if": IF_ONE, "then": has("a"), "else": has("b")}), "ka b", "kb a"),
    "a key that only if names": (has("a", **{"if": IF_ONE, "then": has("b")}), "a kb", "b"),
    "dependencies": (has("a", dependentRequired={"x": ["y"]}), "a xy", "x z"),
    "dependent schemas": (has("a", dependentSchemas={"a": has("b")}), "ab", "b"),
    "not": (has("ab", **{"not": has("a", "a")}), "- b", "a z"),
    "enough keys": (has("ab", minProperties=2), "ab", "az abz"),
    "too few keys": (has("a", minProperties=2), "az yz", "a"),
    "must have another": (has("a", **{"not": has("a", additionalProperties=False)}), "z", "a"),
    "may differ by another": (
        {"oneOf": [has("ab"), has("ab", "b", additionalProperties=False)]},
        "- a",
        "b bz",
    ),
    "only another key ends it": (
        {"type": "object", "properties": {"a": {"$ref": "#"}}, "minProperties": 1},
        "z",
        "-",
    ),
    "order": (has("abcd", "db"), "bd abcd cbda bdca", "db bdb abad"),
    "order across allOf": ({"allOf": [has("ab"), {"required": ["b", "a"]}]}, "ab", "ba"),
    "order within an option": ({"anyOf": [has("ab", "ab"), has("c", "c")]}, "ab", "ba"),
    "a key that a branch requires is free": (
        has("ak", "k", **{"if": IF_ONE, "then": {"required": ["a"]}}),
        "ak ka",
        "k",
    ),
    "a branch that is written first": (
        {"if": IF_ONE, "then": has("b", "b"), **has("ak", "ak")},
        "akb",
        "kab",
    ),
    "sorted by a serialiser": (
        dict(sorted(has("abcd", "bad").items())),
        "abd bad cbad",
        "adb dab",
    ),
    "at most two": (has("abc", "b", maxProperties=2), "ab ba bc", "ac abc"),
}


@pytest.mark.parametrize(("schema", "good", "bad"), CASES.values(), ids=CASES)
def test_keys(schema, good, bad):
    constraint = guided.JsonSchema(schema)
    assert [keys for keys in f"{good} {bad}".split() if accepts(constraint, text(keys))] == (
        good.split()
    )
    for keys in good.split():
        jsonschema.validate(json.loads(text(keys)), schema)


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        # The other option's key would be valid, but only with a value of the wrong type.
        ({"oneOf": [has("a", "a"), has("b", "b")]}, '{"a": 1}', '{"a": 1, "b": "x"}'),
        (has("a", **{"not": has("b")}), '{"b": "x"}', '{"b": "x", "z": 1}'),
        (has("a", **{"if": IF_ONE, "then": has("b")}), '{"k": 2}', '{"k": 2, "z": 1}'),
        ({"items": has("a")}, '[{"a": 1}]', '[{"z": 1}]'),
        ({"items": has("a"), "uniqueItems": True}, '[{"a": 1}, {"a": 2}]', '[{"a": 1, "z": 1}]'),
        ({"prefixItems": [has("a")], "uniqueItems": True}, '[{"a": 1}]', '[{"z": 1}]'),
        ({"additionalProperties": has("a")}, '{"z": {"a": 1}}', '{"z": {"z": 1}}'),
        (
            {"allOf": [{"properties": {"p": has("a")}}, {"properties": {"p": has("b")}}]},
            '{"p": {"a": 1, "b": 1}}',
            '{"p": {"z": 1}}',
        ),
    ],
)
def test_values(schema, good, bad):
    constraint = guided.JsonSchema(schema)
    assert accepts(constraint, good) and not accepts(constraint, bad)
    assert accepts(guided.JsonSchema(schema, undeclared_keys=True), bad)


def test_many_options_may_all_hold_and_a_note_says_what_is_left_out():
    constraint = guided.JsonSchema({"anyOf": [has(key) for key in "abcdefgh"]})
    assert all(advances_over(constraint, text(keys)) for keys in ["h", "bd", "abcdefgh"])
    assert [note.keyword for note in constraint.notes] == ["anyOf"]


@settings(max_examples=250, derandomize=True, deadline=None)
@given(st.randoms(use_true_random=True))
def test_closing_leaves_a_document_that_ends_and_is_valid(rng):
    schema = random_schema(rng)
    if isinstance(schema, dict):
        schema = {"properties": {"a": {"$ref": "#"}}, **schema, "type": "object"}
    try:
        guided.JsonSchema(schema, undeclared_keys=True)
    except guided.ConstraintError:
        return
    closed, vocabulary = guided.JsonSchema(schema), small_vocabulary()
    assert distance_of(closed.start()) < math.inf
    tokens = random_walk(closed, vocabulary, rng, steps=60)
    jsonschema.Draft202012Validator(schema).validate(json.loads(text_of(tokens, vocabulary)))


def test_every_order_is_accepted_that_keeps_the_required_keys_in_theirs():
    for undeclared_keys, keys in [(False, "abcde"), (True, "abcdz")]:
        constraint = guided.JsonSchema(has("abcde", "db"), undeclared_keys=undeclared_keys)
        for order in map("".join, itertools.permutations(keys)):
            assert advances_over(constraint, text(order)) == (order.find("b") < order.find("d"))


@pytest.mark.parametrize(
    "make",
    [
        guided.JsonSchema,
        lambda schema, **options: guided.StructuralTag(
            {"type": "json_schema", "json_schema": schema}, **options
        ),
    ],
)
def test_the_options_tell_constraints_apart_and_survive_a_pickle(make):
    schema = has("ab", "b")
    for options, accepted in [
        ({}, ["ba"]),
        ({"undeclared_keys": True}, ["ba", "bz"]),
        ({"undeclared_keys": True, "property_order": "schema"}, ["bz"]),
    ]:
        constraint = pickle.loads(pickle.dumps(make(schema, **options)))
        assert [keys for keys in ["ba", "bz"] if accepts(constraint, text(keys))] == accepted
    for wrong in [{"undeclared_keys": "no"}, {"property_order": "sorted"}]:
        with pytest.raises(guided.ConstraintError, match=next(iter(wrong))):
            make(schema, **wrong)


@pytest.mark.parametrize(
    "keyword", ["required", "type", "enum", "properties", "items", "anyOf", "$ref", "maximum"]
)
def test_a_null_keyword_is_absent(keyword):
    constraint = guided.JsonSchema({"properties": {"a": {"minLength": 2, keyword: None}}})
    assert accepts(constraint, '{"a": "xy"}') and accepts(constraint, '{"a": {"z": 1}}')
    assert not accepts(constraint, '{"a": "x"}')
    assert [note.keyword for note in constraint.notes] == ["type"] * (keyword == "type")


def test_a_null_constant_is_null():
    constraint = guided.JsonSchema({"const": None, "enum": None})
    assert accepts(constraint, "null") and not accepts(constraint, "1")


@pytest.mark.parametrize(
    "schema", [{"pattern": '^[a/"é\n]+$'}, {"items": {"pattern": "."}, "uniqueItems": True}]
)
def test_a_pattern_takes_only_the_escapes_that_json_dumps_needs(schema):
    constraint = guided.JsonSchema({**schema, "items": schema.get("items", schema)})
    assert accepts(constraint, json.dumps(['a/"é\n'])) and accepts(constraint, r'["\/"]')
    assert not any(accepts(constraint, f'["\\u00{code}"]') for code in ["61", "22", "2f"])


@pytest.mark.parametrize(
    "schema, value",
    [
        ({"contains": IF_ONE}, [{"k": 1, "z": 1}]),
        ({"contains": {"$ref": "#/$defs/A"}, "$defs": {"A": IF_ONE}}, [{"k": 1, "z": 1}]),
        ({"if": {"properties": {"o": IF_ONE}}, "else": False}, {"o": {"k": 1, "z": 1}, "y": 1}),
    ],
)
def test_what_only_tests_a_value_closes_nothing(schema, value):
    assert accepts(guided.JsonSchema(schema), json.dumps(value))


def test_a_definition_that_is_also_a_condition_still_closes():
    one = {"$ref": "#/$defs/A"}
    schema = guided.JsonSchema({"contains": one, "items": one, "$defs": {"A": IF_ONE}})
    assert accepts(schema, '[{"k": 1}]') and not accepts(schema, '[{"k": 1, "z": 1}]')


@pytest.mark.parametrize("keyword", ["anyOf", "oneOf"])
def test_a_discriminator_may_come_as_early_as_in_any_option(keyword):
    def option(keys, tag):
        schema = has(keys, keys)
        return {**schema, "properties": {**schema["properties"], "k": {"const": tag}}}

    schema = guided.JsonSchema({keyword: [option("rka", 0), option("rbk", 1)]})
    assert accepts(schema, text("rkb")) and accepts(schema, text("rbk"))
    assert not accepts(schema, text("krb"))
