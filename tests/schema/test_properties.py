"""Generated schemas, judged in both directions by `jsonschema`."""

import itertools
import json

import jsonschema
from hypothesis import given, settings
from hypothesis import strategies as st

import guided
from driving import masks_accept, random_tokenisation, random_walk, small_vocabulary, text_of
from random_schemas import random_document, random_schema

RANDOMS = st.randoms(use_true_random=True)
SCHEMAS = RANDOMS.map(random_schema)
STYLES = [{}, {"separators": (",", ":")}, {"indent": 2}, {"indent": "\t", "ensure_ascii": False}]
ORDERS = ["required", "schema", "any"]


def random_options(rng):
    return {"undeclared_keys": rng.random() < 0.4, "property_order": rng.choice(ORDERS)}


def constraint_or_none(schema, **options):
    try:
        return guided.JsonSchema(schema, **options)
    except guided.ConstraintError as error:
        assert "no document satisfies" in str(error)
        return None


def key_orders(document):
    """`document` with its keys in every order, since only one of them need be accepted."""
    if isinstance(document, list):
        yield from map(list, itertools.product(*map(key_orders, document)))
    elif isinstance(document, dict):
        for keys in itertools.permutations(document):
            for values in itertools.product(*(key_orders(document[key]) for key in keys)):
                yield dict(zip(keys, values, strict=True))
    else:
        yield document


def without_duplicates(pairs):
    assert len(dict(pairs)) == len(pairs), f"a key comes twice in {pairs}"
    return dict(pairs)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(SCHEMAS, RANDOMS)
def test_a_document_is_accepted_exactly_when_it_is_valid(schema, rng):
    validator = jsonschema.Draft202012Validator(schema)
    constraint, vocabulary = (
        constraint_or_none(schema, undeclared_keys=True, property_order=rng.choice(ORDERS)),
        small_vocabulary(),
    )
    index = constraint and guided.compile(constraint, vocabulary)
    is_narrowed = "uniqueItems" in json.dumps(schema) if index is None else constraint.notes
    for _ in range(25):
        document = random_document(rng)
        orders = list(itertools.islice(key_orders(document), 25))
        if len(orders) == 25:
            continue
        texts = (json.dumps(order, **rng.choice(STYLES)) for order in orders)
        accepted = index is not None and any(
            masks_accept(index, vocabulary, random_tokenisation(text, rng)) for text in texts
        )
        is_valid = validator.is_valid(document)
        assert accepted == is_valid or (is_valid and is_narrowed), document


@settings(max_examples=300, derandomize=True, deadline=None)
@given(SCHEMAS, RANDOMS)
def test_random_walks_meet_no_dead_end_and_end_in_a_valid_document(schema, rng):
    constraint, vocabulary = constraint_or_none(schema, **random_options(rng)), small_vocabulary()
    for _ in range(5 if constraint else 0):
        tokens = random_walk(constraint, vocabulary, rng)
        if tokens is not None:
            text = text_of(tokens, vocabulary).decode()
            document = json.loads(text, object_pairs_hook=without_duplicates)
            jsonschema.Draft202012Validator(schema).validate(document)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(SCHEMAS, RANDOMS)
def test_masks_equal_the_reference(schema, rng):
    constraint = constraint_or_none(schema, **random_options(rng))
    if constraint:
        random_walk(constraint, small_vocabulary(), rng, steps=40, against_reference=True)
