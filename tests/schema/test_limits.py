"""Schemas that multiply meet a stated limit; schemas that are merely large work."""

import json

import pytest

import guided
from benchmarks.masks.large_schemas import LARGE_SCHEMAS
from driving import accepts, advances_over
from guided.schema.read.precheck import MAX_DROPPED

ALTERNATIVES = "more than 1,024 alternatives for one value"


def has(key, schema=True):
    return {"properties": {key: schema}, "required": [key]}


def choices(keyword, count):
    return [{keyword: [has(f"a{number}"), has(f"b{number}")]} for number in range(count)]


def nested(wrap, depth):
    schema = {"type": "object"}
    for level in range(depth):
        schema = wrap(schema, level)
    return schema


def dependencies(count):
    """Every key is linked to keys far and wide, so that no diagram stays small."""
    needs = {f"a{n}": [f"b{n * step % count}" for step in (1, 7, 23)] for n in range(count)}
    return {"dependentRequired": needs}


TOO_COSTLY = {
    "allOf of oneOf": ({"allOf": choices("oneOf", 40)}, "allOf", ALTERNATIVES),
    "allOf of anyOf": ({"allOf": choices("anyOf", 40)}, "allOf", ALTERNATIVES),
    "conditions": (
        {"allOf": [{"if": has(f"a{n}"), "then": {"minProperties": n + 2}} for n in range(40)]},
        "allOf",
        ALTERNATIVES,
    ),
    "dependencies": (dependencies(101), "dependentRequired", ALTERNATIVES),
    "overlapping patterns": (
        {"patternProperties": {letter: {"minimum": n} for n, letter in enumerate("abcdefghi")}},
        "patternProperties",
        "more than 256 ways",
    ),
    "contains": (
        {"allOf": [{"contains": {"const": n}} for n in range(9)]},
        "allOf",
        "more than 8 'contains'",
    ),
}


@pytest.mark.parametrize("name", TOO_COSTLY)
def test_a_limit_is_met_when_the_constraint_is_built_and_lenient_ignores_the_cause(name):
    costly, keyword, limit = TOO_COSTLY[name]
    schema = {"properties": {"x": {**costly, "maxLength": 1}}}
    with pytest.raises(guided.LimitError, match=f"at #/properties/x: '{keyword}': .*{limit}"):
        guided.JsonSchema(schema)

    constraint = guided.JsonSchema(schema, lenient=True)
    (note,) = constraint.notes
    assert (note.pointer, note.keyword) == ("#/properties/x", keyword)
    assert note.message.startswith("ignored") and limit in note.message
    assert accepts(constraint, '{"x": {"a0": -1}}') and not accepts(constraint, '{"x": "zz"}')


def test_lenient_gives_up_after_so_many_costly_keywords():
    def schema(count):
        costly = TOO_COSTLY["contains"][0]
        return json.dumps({"properties": {f"x{number}": costly for number in range(count)}})

    assert len(guided.JsonSchema(schema(MAX_DROPPED), lenient=True).notes) == MAX_DROPPED
    with pytest.raises(guided.LimitError):
        guided.JsonSchema(schema(MAX_DROPPED + 1), lenient=True)


def test_a_nest_of_oneof_meets_the_limit_at_the_level_that_passes_it():
    schema = nested(lambda inner, level: {"oneOf": [inner, has(f"a{level}")]}, 30)
    with pytest.raises(guided.LimitError, match=f"at #(/oneOf/0)+: 'oneOf': .*{ALTERNATIVES}"):
        guided.JsonSchema(schema)


def test_choices_that_meet_only_on_a_property_are_foreseen():
    schema = {"allOf": [{"properties": {"x": choice}} for choice in choices("anyOf", 12)]}
    with pytest.raises(guided.LimitError, match=f"at #: 'allOf': .*{ALTERNATIVES}"):
        guided.JsonSchema(schema)


def test_few_alternatives_that_take_long_to_find_meet_the_limit_on_steps():
    schema = {"oneOf": [{"type": "integer", "minimum": n, "maximum": n} for n in range(900)]}
    with pytest.raises(guided.LimitError, match=r"at #: 'oneOf': .* over 1,000,000 steps"):
        guided.JsonSchema(schema)


def test_the_depth_of_combinations_is_limited():
    def schema(depth):
        return nested(lambda inner, _: {"allOf": [inner]}, depth)

    assert not accepts(guided.JsonSchema(schema(64)), "1")
    with pytest.raises(guided.LimitError, match="more than 64 references and combinations"):
        guided.JsonSchema(schema(65))
    (note,) = guided.JsonSchema(schema(65), lenient=True).notes
    assert note.pointer == "#" + "/allOf/0" * 64


def test_the_last_nest_within_the_limit_is_exact():
    constraint = guided.JsonSchema({"type": "object", "allOf": choices("oneOf", 10)})
    document = {f"{'ab'[number % 2]}{number}": 1 for number in range(10)}
    assert advances_over(constraint, json.dumps(document))
    assert not advances_over(constraint, json.dumps({**document, "a9": 1}))


def test_references_that_double_at_each_level_cost_nothing():
    definitions = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(30)}
    schema = {"$ref": "#/$defs/d0", "$defs": {**definitions, "d30": {"type": "integer"}}}
    constraint = guided.JsonSchema(schema)
    assert accepts(constraint, "1") and not accepts(constraint, "1.5")


# Thousands of patterns would only keep the regex parser busy.
@pytest.mark.parametrize("name", [name for name in LARGE_SCHEMAS if "patterns" not in name])
def test_a_schema_of_a_megabyte_is_enforced(name):
    schema, valid, invalid = LARGE_SCHEMAS[name]()
    assert len(json.dumps(schema)) >= 1_000_000
    constraint = guided.JsonSchema(schema)
    assert advances_over(constraint, json.dumps(valid))
    assert not advances_over(constraint, json.dumps(invalid))
