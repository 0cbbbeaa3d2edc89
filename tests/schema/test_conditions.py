"""Many conditions on one object are kept apart, and mean what their product does."""

import json
import random

import jsonschema
import pytest

import guided
from driving import advances_over, allowed, random_walk, small_vocabulary, text_of
from guided.schema.algebra import normal_form

FLAG, TEXT = {"type": "boolean"}, {"type": "string", "maxLength": 2}
VALUES = [True, False, 0, 3, "", "ab"]


def random_condition(rng, first, second):
    test = {"properties": {first: rng.choice([{"const": True}, {"enum": [0, ""]}, TEXT])}}
    test |= rng.choice([{}, {"required": [first]}])
    then = rng.choice(
        [
            {"required": [second]},
            {"properties": {second: {"type": "integer", "minimum": 1}}},
            {"properties": {second: TEXT}, "required": [second]},
            {"properties": {second: False}},
        ]
    )
    return rng.choice(
        [
            {"if": test, "then": then},
            {"if": test, "then": then, "else": {"required": [first]}},
            {"dependentRequired": {first: [second]}},
            {"dependentSchemas": {first: then}},
        ]
    )


def random_case(rng):
    keys = rng.sample("abcdefg", 7)
    pairs = [keys[0:2], keys[2:4], keys[4:6], rng.sample(keys, 2)][: rng.randint(2, 4)]
    declared = sorted(rng.sample(keys, rng.choice([7, 7, 4])))
    schema = {
        "properties": {key: rng.choice([{}, {}, FLAG, TEXT]) for key in declared},
        "required": rng.sample(declared, rng.randint(0, 2)),
        "allOf": [random_condition(rng, *pair) for pair in pairs],
        **rng.choice([{"type": "object"}] * 4 + [{}, {"type": "object", "maxProperties": 5}]),
    }
    options = {"undeclared_keys": rng.random() < 0.3, "whitespace": ""}
    orders = ["any", "required", "schema"] if len(declared) == 7 else ["any"]
    return schema, options | {"property_order": rng.choice(orders)}


@pytest.mark.parametrize("seed", range(60))
def test_masks_equal_those_of_the_product_and_outputs_are_valid(seed, monkeypatch):
    rng, vocabulary = random.Random(seed), small_vocabulary()
    schema, options = random_case(rng)
    built = []
    for few in (100, 1):
        monkeypatch.setattr(normal_form, "_FEW_CHOICES", few)
        try:
            built.append(guided.JsonSchema({**schema, "title": str(few)}, **options))
        except guided.ConstraintError:
            built.append(None)
    product, apart = built
    assert (product is None) == (apart is None)
    validator = jsonschema.Draft202012Validator(schema)
    for _ in range(0 if apart is None else 3):
        tokens = random_walk(apart, vocabulary, rng, steps=120)
        assert tokens is None or validator.is_valid(json.loads(text_of(tokens, vocabulary)))
        matchers = [guided.compile(each, vocabulary).matcher() for each in built]
        for token in (tokens or ())[:40]:
            # Only some open objects take an escaped spelling of a declared key.
            if b"\\" in vocabulary.tokens[token]:
                break
            differences = allowed(matchers[0], vocabulary) ^ allowed(matchers[1], vocabulary)
            assert all(b"\\" in vocabulary.tokens[each] for each in differences)
            assert all(matcher.advance(token) for matcher in matchers)
    for _ in range(0 if apart is None else 30):
        document = {key: rng.choice(VALUES) for key in "abcdefg" if rng.random() < 0.5}
        text = json.dumps(document, separators=(",", ":"))
        assert advances_over(apart, text) == advances_over(product, text)


def survey(count, **more):
    """For each question: if `has`, then `why` is needed, and only then allowed."""
    conditions = [
        {
            "if": {"properties": {f"has{n}": {"const": True}}, "required": [f"has{n}"]},
            "then": {"properties": {f"why{n}": TEXT}, "required": [f"why{n}"]},
        }
        for n in range(count)
    ]
    properties = {f"has{n}": FLAG for n in range(count)}
    return {"type": "object", "properties": properties, "allOf": conditions, **more}


def test_thirty_conditions():
    constraint = guided.JsonSchema(survey(30))
    whole = {f"{key}{n}": value for n in range(30) for key, value in [("has", True), ("why", "x")]}
    assert advances_over(constraint, json.dumps(whole))
    assert not advances_over(constraint, json.dumps(whole | {"has17": False}))
    del whole["why17"]
    assert not advances_over(constraint, json.dumps(whole))
    assert advances_over(constraint, json.dumps(whole | {"has17": False}))


@pytest.mark.parametrize("seed", range(5))
def test_a_budget_leaves_room_for_what_a_condition_asks(seed):
    schema, rng, vocabulary = survey(8, required=["has3"]), random.Random(seed), small_vocabulary()
    matcher, tokens = guided.compile(guided.JsonSchema(schema), vocabulary).matcher(40), []
    while not matcher.is_finished:
        tokens.append(rng.choice(sorted(allowed(matcher, vocabulary))))
        assert matcher.advance(tokens[-1])
    assert len(tokens) <= 40
    jsonschema.validate(json.loads(vocabulary.decode(tokens)), schema)
