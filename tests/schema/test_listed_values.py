"""Unique items from a list that is long enough to be grouped."""

import itertools
import json
import random

import jsonschema
import pytest

import guided
from budgets import budgeted_walk, needed
from driving import allowed, small_vocabulary, text_of

WORDS = ["".join(each) for size in range(5) for each in itertools.product("ab", repeat=size)]
VALUES = [*WORDS, "c", 1, 10, 100, 101, 1000, 12, 120, True, None]
SPELLINGS = {json.dumps(value).encode() for value in VALUES}


def unique(items, **keywords):
    return {"type": "array", "items": items, "uniqueItems": True, **keywords}


def can_begin_a_document(text):
    """With no white space, and no comma or bracket in any value."""
    if not text.startswith(b"["):
        return False
    inside, closer, beyond = text[1:].partition(b"]")
    *items, last = inside.split(b",")
    free = SPELLINGS.difference(items)
    if beyond or len(free) + len(items) != len(SPELLINGS):
        return False
    if closer:
        return last in free or not inside
    return any(spelling.startswith(last) for spelling in free)


@pytest.mark.parametrize("seed", range(3))
def test_masks_allow_just_the_values_that_are_left(seed):
    rng, vocabulary = random.Random(seed), small_vocabulary()
    constraint = guided.JsonSchema(unique({"enum": VALUES}), whitespace="")
    matcher, text = guided.compile(constraint, vocabulary).matcher(), b""
    while not matcher.can_end:
        choices = allowed(matcher, vocabulary)
        assert choices == {
            token
            for token, more in enumerate(vocabulary.tokens)
            if more and can_begin_a_document(text + more)
        }, text
        going_on = [token for token in choices if b"]" not in vocabulary.tokens[token]]
        token = rng.choice(sorted(going_on or choices))
        assert matcher.advance(token)
        text += vocabulary.tokens[token]
    assert set(text[1:-1].split(b",")) == SPELLINGS


@pytest.mark.parametrize(
    "items",
    [
        {"enum": VALUES},
        {"type": "string", "pattern": "^[ab]{1,5}$"},
        {"type": "object", "properties": {"id": {"enum": VALUES}}, "required": ["id"]},
    ],
    ids=["enum", "pattern", "objects"],
)
def test_a_tight_budget_is_kept(items):
    schema, vocabulary = unique(items, minItems=4), small_vocabulary()
    index, rng = guided.compile(guided.JsonSchema(schema), vocabulary), random.Random(0)
    for spare in (0, 3, 30):
        tokens = budgeted_walk(index, vocabulary, needed(index) + spare, rng)
        jsonschema.validate(json.loads(text_of(tokens, vocabulary)), schema)
