"""Nothing is dropped silently: what is narrowed is noted, and what is refused is named."""

import json
import re

import jsonschema
import pytest

import guided
from driving import accepts, advances_over

DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT_2020 = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
INTEGER, STRING = {"type": "integer"}, {"type": "string"}
BACKREFERENCE = r"(a)\1"
TEN_CHOICES = [{"properties": {f"a{n}": True}, "required": [f"a{n}"]} for n in range(10)]


def record(**properties):
    return {"type": "object", "properties": properties}


def integers(prefix, count):
    return record(**{f"{prefix}{number}": INTEGER for number in range(count)})


def unique(items, **keywords):
    return {"type": "array", "items": items, "uniqueItems": True, **keywords}


def places(constraint):
    return [(note.pointer, note.keyword) for note in constraint.notes]


@pytest.mark.parametrize(
    ("schema", "keyword", "loss", "kept", "lost", "invalid"),
    [
        (
            unique({"type": "array"}),
            "uniqueItems",
            "at most one item is an array",
            [[1]],
            [[1], [2]],
            [[1], [1]],
        ),
        (
            unique({"type": "object"}),
            "uniqueItems",
            "at most one item is an object",
            [{"a": 1}],
            [{"a": 1}, {}],
            [{}, {}],
        ),
        (
            unique(record(id=INTEGER, done={"type": "boolean"})),
            "uniqueItems",
            "differ in the value of one key, here 'id'",
            [{"id": 1}, {"id": 2}, {}],
            [{"id": 1}, {"id": 1, "done": True}],
            [{"id": 1}, {"id": 1}],
        ),
        (
            unique(False, prefixItems=[{"enum": [1, 2]}, {"const": 1}], minItems=2)
            | {"type": ["array", "null"]},
            "uniqueItems",
            "could run out of values",
            None,
            [2, 1],
            [1, 1],
        ),
        (
            {"oneOf": [integers("a", 30), integers("b", 30)]},
            "oneOf",
            "of which 24 are kept",
            {"b0": "x"},
            {"b29": "x"},
            {},
        ),
        (
            {"format": "date"},
            "format",
            "the year 0000",
            "0001-01-01",
            "0000-01-01",
            "0001-02-29",
        ),
    ],
)
def test_a_narrowed_keyword_says_where_and_what_is_lost(schema, keyword, loss, kept, lost, invalid):
    constraint = guided.JsonSchema(record(**{"a/b": schema}))
    (note,) = constraint.notes
    assert (note.pointer, note.keyword) == ("#/properties/a~1b", keyword)
    assert "narrowed" in note.message and loss in note.message
    texts = [json.dumps({"a/b": each}) for each in (kept, lost, invalid)]
    assert [advances_over(constraint, text) for text in texts] == [True, False, False]
    assert jsonschema.Draft202012Validator(schema).is_valid(lost)


def test_a_wide_negation_is_noted_at_the_schema_that_is_negated():
    constraint = guided.JsonSchema({"type": "object", "not": integers("a", 70)})
    assert places(constraint) == [("#/not", "not")]
    assert advances_over(constraint, '{"a0": "x"}') and not advances_over(constraint, '{"a0": 1}')


@pytest.mark.parametrize(
    ("narrowed", "valid_there"),
    [
        ({"type": "string", "format": "date"}, '"0000-01-01"'),
        (unique({"type": "array"}), "[[1], [2]]"),
        ({"oneOf": [integers("a", 25), integers("b", 25)]}, '{"b24": "x"}'),
    ],
)
def test_what_narrowing_loses_is_not_let_through_by_a_negation(narrowed, valid_there):
    constraint = guided.JsonSchema({"not": narrowed})
    assert advances_over(constraint, "null") and not advances_over(constraint, valid_there)


@pytest.mark.parametrize(
    "items",
    [
        record(payload=True, id=STRING) | {"required": ["id"]},
        record(payload={"type": ["string", "object"]}, id=STRING),
        record(kind={"const": "a"}, id=STRING) | {"required": ["kind"]},
    ],
)
def test_unique_objects_are_told_apart_by_the_key_that_loses_least(items):
    (note,) = guided.JsonSchema(unique(items)).notes
    assert note.message.endswith("here 'id'")


def test_a_note_points_into_the_definition_and_comes_once():
    schema = record(a={"$ref": "#/$defs/day"}, b={"$ref": "#/$defs/day"}, c={"$ref": "urn:other"})
    schema["$defs"] = {"day": {"format": "date"}, "unused": {"pattern": BACKREFERENCE}}
    constraint = guided.JsonSchema(schema, documents={"urn:other": {"items": {"format": "time"}}})
    assert places(constraint) == [("#/$defs/day", "format"), ("urn:other#/items", "format")]


def test_a_schema_that_narrowing_empties_says_so():
    with pytest.raises(guided.ConstraintError, match="#/not: uniqueItems: narrowed"):
        guided.JsonSchema({"type": "array", "not": {"uniqueItems": True}})


@pytest.mark.parametrize(
    ("schema", "keyword", "text"),
    [
        ({"format": "colour"}, "format", '"anything"'),
        ({**DRAFT_4, "const": 1}, "const", "2"),
        ({**DRAFT_2020, "divisibleBy": 2}, "divisibleBy", "3"),
        ({"type": "string", "required": True}, "required", '""'),
    ],
)
def test_a_keyword_that_asserts_nothing_here_is_noted(schema, keyword, text):
    constraint = guided.JsonSchema(schema)
    assert places(constraint) == [("#", keyword)]
    assert accepts(constraint, text)


REFUSED = [
    ({"pattern": BACKREFERENCE}, "pattern", "backreferences"),
    ({"pattern": "(a)?(?(1)b|c)"}, "pattern", "conditional"),
    ({"pattern": r"\h"}, "pattern", "unknown escape"),
    ({"patternProperties": {"(": True}}, "patternProperties", "cannot be enforced"),
    ({"maximum": 10**1001}, "maximum", "1,000 digits"),
    ({"multipleOf": 0}, "multipleOf", "greater than 0"),
    ({"minItems": "2"}, "minItems", "whole number"),
    ({"type": "text"}, "type", "must be among"),
    ({"divisibleBy": 2}, "divisibleBy", "draft 3"),
    ({"$ref": "#/$defs/missing"}, "$ref", "does not exist"),
    ({"$ref": "urn:other"}, "$ref", "nothing is fetched"),
    ({"$ref": "#/properties/x"}, "$ref", "leads back here"),
    ({"anyOf": TEN_CHOICES, "unevaluatedProperties": False}, "unevaluatedProperties", "256 ways"),
]


@pytest.mark.parametrize(("refused", "keyword", "cause"), REFUSED)
def test_a_refusal_names_the_pointer_the_keyword_and_the_cause(refused, keyword, cause):
    with pytest.raises(guided.ConstraintError, match=re.escape(cause)) as caught:
        guided.JsonSchema(record(x=refused))
    assert str(caught.value).startswith(f"schema at #/properties/x: {keyword!r}")


@pytest.mark.parametrize(("refused", "keyword", "cause"), REFUSED)
def test_lenient_lists_what_it_ignores_and_keeps_the_rest(refused, keyword, cause):
    constraint = guided.JsonSchema(record(x={**refused, "maxLength": 1}, y=INTEGER), lenient=True)
    assert places(constraint) == [("#/properties/x", keyword)]
    assert constraint.notes[0].message.startswith("ignored")
    assert cause in constraint.notes[0].message
    assert accepts(constraint, '{"x": "z", "y": 1}')
    assert not accepts(constraint, '{"x": "zz"}') and not accepts(constraint, '{"y": "z"}')


@pytest.mark.parametrize(
    ("schema", "dependant", "text"),
    [
        ({"patternProperties": {BACKREFERENCE: True}}, "additionalProperties", '{"aa": 1}'),
        ({"patternProperties": {BACKREFERENCE: True}}, "unevaluatedProperties", '{"aa": 1}'),
        ({"$ref": "urn:other"}, "unevaluatedProperties", '{"a": 1}'),
        ({"allOf": [{"$ref": "urn:other"}]}, "unevaluatedProperties", '{"a": 1}'),
        ({"$ref": "urn:other"}, "unevaluatedItems", "[1]"),
        ({"prefixItems": {}}, "items", "[1]"),
    ],
)
def test_lenient_does_not_ban_what_an_ignored_keyword_allowed(schema, dependant, text):
    constraint = guided.JsonSchema({**schema, dependant: False}, lenient=True)
    assert ("#", dependant) in places(constraint)
    assert accepts(constraint, text)


def test_lenient_ignores_a_subschema_that_is_not_one():
    constraint = guided.JsonSchema(record(a="string"), lenient=True)
    assert places(constraint) == [("#/properties/a", "schema")]


def test_lenient_changes_nothing_that_can_be_enforced():
    constraint = guided.JsonSchema({"pattern": "^a", "format": "date"}, lenient=True)
    assert places(constraint) == [("#", "format")]
    assert not accepts(constraint, '"2000-01-01"')
    with pytest.raises(guided.ConstraintError, match="no document satisfies"):
        guided.JsonSchema({"type": "string", "const": 1}, lenient=True)
