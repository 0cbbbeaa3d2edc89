"""One thread for many keys gives the masks that a thread for each key gives."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import guided
from driving import allowed, llama3, random_walk, small_vocabulary
from guided.fsm.budget.filter import BudgetFilter
from guided.fsm.scan import entries
from guided.schema.json import named_keys
from random_schemas import KEYS, random_schema

WORDS = [*KEYS, "aa", "abc", "aaaa", "ba", "c", "道", 'a"', "a b", "true"]


def many_keys(rng):
    keys = rng.sample(WORDS, rng.randint(2, len(WORDS)))
    properties = {key: random_schema(rng, rng.randint(0, 1), may_recurse=True) for key in keys}
    schema = {"type": "object", "properties": properties, "required": keys[: rng.randint(0, 2)]}
    extras = [{"minProperties": 3}, {"maxProperties": 3}, {"patternProperties": {"^b": {}}}]
    extras += [{"not": {"additionalProperties": {"type": "null"}}}, {"anyOf": [{}, has_c(rng)]}]
    return schema | rng.choice([{}, {}, {}, *extras])


def has_c(rng):
    return {"properties": {"cc": random_schema(rng, 0)}}


def wrapped(schema, style, order, title):
    """`title` keeps the two from sharing an index."""
    leaf = {"type": "json_schema", "json_schema": {**schema, "title": title}}
    formats = {
        "json": leaf,
        "xml": {**leaf, "style": "qwen_xml"},
        "loop": {"type": "star", "content": {"type": "optional", "content": leaf}},
    }
    return guided.StructuralTag(formats[style], property_order=order)


def masks_of_walk(constraint, seed, max_tokens, vocabulary):
    rng, masks = random.Random(seed), []
    try:
        matcher = guided.compile(constraint, vocabulary).matcher(max_tokens)
    except guided.BudgetError as error:
        return error.needed
    while not matcher.is_finished and len(masks) < 40:
        masks.append(allowed(matcher, vocabulary))
        ends = [each for each in masks[-1] if set(vocabulary.tokens[each] or b"") & set(b'",>')]
        assert matcher.advance(rng.choice(sorted(rng.choice([ends or masks[-1], masks[-1]]))))
    return masks


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.randoms(use_true_random=True))
def test_masks_equal_those_of_literals_and_the_reference(rng):
    schema, style = many_keys(rng), rng.choice(["json", "json", "xml", "loop"])
    order, vocabulary = rng.choice(["required", "required", "schema", "any"]), small_vocabulary()
    walk = rng.random(), rng.choice([None, None, 1000]), vocabulary
    try:
        expected = masks_of_walk(wrapped(schema, style, order, "literals"), *walk)
    except guided.ConstraintError:
        return
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(named_keys, "MAX_LITERAL_KEYS", 0)
        patch.setattr(entries, "_MAX_LISTED", rng.choice([0, 48]))
        constraint = wrapped(schema, style, order, "lookups")
        assert masks_of_walk(constraint, *walk) == expected
        random_walk(constraint, vocabulary, rng, steps=15, against_reference=True)
        tight = masks_of_walk(constraint, rng.random(), 30, vocabulary)
        assert not isinstance(tight, list) or len(tight) <= 30


def test_a_vocabulary_with_gaps_is_offered_only_the_keys_that_it_can_spell():
    tokens = [bytes([byte]) for byte in b'{}":,0abcdefghijklmnopqrstuvwxy']
    vocabulary = guided.Vocabulary([*tokens, None], [len(tokens)])
    keys = [letter + "z" * (letter in "aeiou") for letter in "abcdefghijklmnopqrstu"]
    schema = {"type": "object", "properties": dict.fromkeys(keys, True)}
    matcher = guided.compile(guided.JsonSchema(schema), vocabulary).matcher()
    assert all(matcher.advance(tokens.index(bytes([byte]))) for byte in b'{"b":0,"')
    offered = sorted(tokens[token] for token in allowed(matcher, vocabulary))
    assert b"".join(offered) == b"cdfghjklmnpqrst"


@pytest.mark.parametrize("order", ["required", "schema", "any"])
@pytest.mark.parametrize("max_tokens", [None, 10_000])
def test_threads_do_not_grow_with_the_keys(order, max_tokens, monkeypatch):
    encoding, vocabulary = llama3()
    monkeypatch.delattr(BudgetFilter, "_find_budget_mask")  # it would weigh each key
    keys = [encoding.decode([token]).strip() + "_id" for token in range(1000, 3000)]
    schema = {
        "type": "object",
        "properties": {key: {"type": "integer"} for key in keys if key.isascii()},
    }
    index = guided.compile(guided.JsonSchema(schema, property_order=order), vocabulary)
    matcher = index.matcher(max_tokens)
    for token in encoding.encode(json.dumps(dict.fromkeys(list(schema["properties"])[::100], 1))):
        assert token in allowed(matcher, vocabulary) and matcher.advance(token)
        assert len(matcher._state.threads) <= 4
    assert matcher.can_end
