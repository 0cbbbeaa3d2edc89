"""Generated schemas, judged in both directions by `jsonschema`."""

import itertools
import json
import random
import re

import jsonschema
from hypothesis import given, settings
from hypothesis import strategies as st

import guided
from driving import masks_accept, random_tokenisation, random_walk, small_vocabulary, text_of
from narrowings import explains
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


def judge_documents(schema, rng):
    """For each valid one of some documents, whether it was lost. A note must explain each loss."""
    validator, vocabulary = jsonschema.Draft202012Validator(schema), small_vocabulary()
    try:
        constraint = guided.JsonSchema(
            schema, undeclared_keys=True, property_order=rng.choice(ORDERS)
        )
    except guided.ConstraintError as error:
        assert "no document satisfies" in str(error)
        index, notes = None, re.split("; (?=#)", str(error))[1:]
    else:
        index, notes = guided.compile(constraint, vocabulary), list(map(str, constraint.notes))
    for _ in range(25):
        document = random_document(rng)
        orders = list(itertools.islice(key_orders(document), 25))
        if len(orders) == 25:
            continue
        texts = (json.dumps(order, **rng.choice(STYLES)) for order in orders)
        accepted = index is not None and any(
            masks_accept(index, vocabulary, random_tokenisation(text, rng)) for text in texts
        )
        if validator.is_valid(document):
            is_explained = any(explains(note, schema, document) for note in notes)
            assert accepted or is_explained, (schema, document)
            yield not accepted
        else:
            assert not accepted, (schema, document)


def test_a_document_is_accepted_exactly_when_it_is_valid():
    losses = []
    for seed in range(300):
        rng = random.Random(seed)
        losses += judge_documents(random_schema(rng), rng)
    assert len(losses) > 1000 and sum(losses) < 0.01 * len(losses)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(SCHEMAS, RANDOMS)
def test_random_walks_meet_no_dead_end_and_end_in_a_valid_document(schema, rng):
    constraint, vocabulary = constraint_or_none(schema, **random_options(rng)), small_vocabulary()
    for _ in range(5 if constraint else 0):
        text = text_of(random_walk(constraint, vocabulary, rng), vocabulary).decode()
        document = json.loads(text, object_pairs_hook=without_duplicates)
        jsonschema.Draft202012Validator(schema).validate(document)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(SCHEMAS, RANDOMS)
def test_masks_equal_the_reference(schema, rng):
    constraint = constraint_or_none(schema, **random_options(rng))
    if constraint:
        random_walk(constraint, small_vocabulary(), rng, steps=40, against_reference=True)
