"""Unique numbers, and unique items from a list that is long enough to be grouped."""

import dataclasses
import itertools
import json
import random

import jsonschema
import pytest

import guided
from budgets import budgeted_walk, needed
from driving import accepts, allowed, llama3, small_vocabulary, text_of

WORDS = ["".join(each) for size in range(5) for each in itertools.product("ab", repeat=size)]
VALUES = [*WORDS, "c", 1, 10, 100, 101, 1000, 12, 120, True, None]

# Many of these end one item and go on into the next, where they may repeat it.
TOKENS = [
    *(bytes([byte]) for byte in range(256)),
    *(f'{word}","{again}'.encode() for word in WORDS[:7] for again in ("a", 'ab"', 'aaa"')),
    *b'"a "ab" aa ab aaa" "] ", 10 00 01 99 100 101 0, 1] 0,100, 00,100] 1,101, 2,12 0,"a'.split(),
]
VOCABULARY = guided.Vocabulary([*TOKENS, None], eos_token_ids=[len(TOKENS)])


def unique(items, **keywords):
    return {"type": "array", "items": items, "uniqueItems": True, **keywords}


def can_begin_a_document(text, spellings):
    """With no white space, and no comma or bracket in any value."""
    inside, closer, beyond = text[1:].partition(b"]")
    *items, last = inside.split(b",")
    free = spellings.difference(items)
    if text[:1] != b"[" or beyond or len(free) + len(items) != len(spellings):
        return False
    if closer:
        return last in free or not inside
    return any(spelling.startswith(last) for spelling in free)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("items", "values"),
    [
        ({"enum": VALUES}, VALUES),
        ({"type": "integer", "minimum": 90, "maximum": 125}, range(90, 126)),
    ],
    ids=["enum", "integers"],
)
def test_masks_allow_just_the_values_that_are_left(items, values, seed):
    rng, spellings = random.Random(seed), {json.dumps(value).encode() for value in values}
    constraint = guided.JsonSchema(unique(items), whitespace="")
    matcher, text = guided.compile(constraint, VOCABULARY).matcher(), b""
    while not matcher.can_end:
        choices = allowed(matcher, VOCABULARY)
        assert choices == {
            token
            for token, more in enumerate(TOKENS)
            if can_begin_a_document(text + more, spellings)
        }, text
        going_on = [token for token in choices if b"]" not in TOKENS[token]]
        token = rng.choice(sorted(going_on or choices))
        assert matcher.advance(token)
        text += TOKENS[token]
    assert set(text[1:-1].split(b",")) == spellings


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
    for spare in (0, 3, 12):
        tokens = budgeted_walk(index, vocabulary, needed(index) + spare, rng)
        jsonschema.validate(json.loads(text_of(tokens, vocabulary)), schema)


def lists(count):
    rng = random.Random(0)
    return {
        "labels": [f"label{number}" for number in range(count)],
        "words": sorted(
            {"".join(rng.choices('abcdé"', k=rng.randint(1, 9))) for _ in range(count)}
        ),
        "integers": list(range(-5, count)),
        "mixed": [None, True, 1.5, 1, 10, *[f"a{number}" for number in range(count)]],
    }


def within_object(array):
    properties = {"tags": array, "label1": {"type": "integer"}}
    return {"type": "object", "properties": properties, "required": list(properties)}


@pytest.mark.parametrize("least", [0, 3, 12, 45])
@pytest.mark.parametrize("kind", lists(0))
def test_a_long_list_fits_its_budget(kind, least):
    array = unique({"enum": lists(50)[kind]}, minItems=least, maxItems=least + 2)
    schema, vocabulary, rng = within_object(array), small_vocabulary(), random.Random(0)
    index = guided.compile(guided.JsonSchema(schema), vocabulary)
    for spare in (0, 7):
        tokens = budgeted_walk(index, vocabulary, needed(index) + spare, rng)
        jsonschema.validate(json.loads(text_of(tokens, vocabulary)), schema)


@pytest.mark.parametrize("spare", [1, 50_000])
@pytest.mark.parametrize("least", [40, 990])
@pytest.mark.parametrize("kind", ["labels", "integers"])
def test_no_step_in_a_long_list_builds_much(kind, least, spare):
    (encoding, vocabulary), values = llama3(), lists(1000)[kind][5:]
    schema = within_object(unique({"enum": values}, minItems=least))
    document = {"tags": random.Random(0).sample(values, least), "label1": 0}
    tokens = encoding.encode(json.dumps(document, separators=(",", ":")))
    index = guided.compile(guided.JsonSchema(schema), vocabulary)
    bitmask, usual = guided.allocate_bitmask(1, vocabulary.size), guided.get_limits()
    guided.set_limits(dataclasses.replace(usual, work_bytes=2 << 20, step_seconds=60))
    try:
        matcher = index.matcher(len(tokens) + spare)
        for token in tokens[:130]:
            matcher.fill_bitmask(bitmask)
            assert matcher.advance(token)
    finally:
        guided.set_limits(usual)


def test_an_array_that_needs_no_item_cannot_run_out_of_values():
    schema = {
        "prefixItems": [{"type": "object"}],
        "oneOf": [{"maxItems": 1, "oneOf": [{"uniqueItems": True}]}],
        "not": {"prefixItems": [False], "contains": True},
    }
    constraint = guided.JsonSchema(schema)
    assert [accepts(constraint, text) for text in ("[]", "[{}]", "[1]")] == [True, True, False]
