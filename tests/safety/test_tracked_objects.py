"""A full garbage collection traces every tracked object, so guided keeps few of them."""

import gc
import json
import random
import weakref

import pytest

import guided
from driving import llama3, masks_accept, random_walk, small_vocabulary
from guided.fsm.scan.token_sets import TokenSet, TokenSets
from guided.regex.lexers import text_lexer
from guided.regex.lowering import pattern_term
from guided.util import ageing, memo
from safety_cases import forget_automata


@pytest.fixture
def frozen_heap():
    """As a server has it: only what comes later is traced, and counted."""
    llama3()
    forget_automata()
    gc.collect()
    gc.freeze()
    yield
    gc.unfreeze()


def run(schema, document):
    encoding, vocabulary = llama3()
    index = guided.compile(guided.JsonSchema(schema), vocabulary)
    assert masks_accept(index, vocabulary, encoding.encode_ordinary(json.dumps(document)))


def new_case(rng):
    """A schema with keys, a pattern and bounds of its own, and a document for it."""
    word, other, *keys = ("".join(rng.choices("abcdefghijklmnop", k=6)) for _ in range(6))
    low = rng.randrange(1000)
    members = [
        ({"pattern": f"^{word}-[0-9]{{2,4}}$", "not": {"pattern": str(low)[0] * 5}}, f"{word}-12"),
        ({"type": "integer", "minimum": low, "maximum": low * 9 + 1}, low + 1),
        ({"enum": [word, other], "type": "string"}, other),
        (
            {"oneOf": [{"required": [word]}, {"required": [other]}], "type": "object"},
            {word: low},
        ),
    ]
    chosen = dict(zip(keys, rng.sample(members, 2), strict=False))
    schema = {"type": "object", "properties": {key: each[0] for key, each in chosen.items()}}
    return schema, {key: each[1] for key, each in chosen.items()}


def test_a_thousand_schemas_leave_few_objects(frozen_heap):
    rng, counts = random.Random(0), []
    for number in range(1, 1001):
        run(*new_case(rng))
        if number % 100 == 0:
            gc.collect()
            counts.append(len(gc.get_objects()))
    assert max(counts) < 40_000


def test_what_a_schema_made_goes_without_the_collector(frozen_heap):
    schema, document = new_case(random.Random(1))
    schema["anyOf"] = [{"not": {"required": ["x"]}}, {"$ref": "#/$defs/y"}]
    schema["$defs"] = {"y": {"required": ["y"]}}
    run(schema | {"title": "so that all that schemas share is there"}, document)
    gc.collect()
    gc.disable()
    try:
        run(schema, document)
        assert gc.collect() == 0
    finally:
        gc.enable()


class Thing:
    def __init__(self, part=None):
        self.part = part


def test_an_interned_object_stays_for_as_long_as_it_is_used():
    account, table = ageing.AgeingAccount(memo.Pool(1)), ageing.Interned()
    for key in "abcd":  # each holds the one before
        account.store(table, key, Thing(next(reversed(table.values()), None)), 1)
    held = table["b"]
    account.age()
    assert list(table.items()) == [("a", held.part), ("b", held)]


def test_an_entry_goes_after_two_turns_unless_it_has_come_back():
    account = ageing.AgeingAccount(memo.Pool(1))
    recent = ageing.Recent(account)
    once, twice = (weakref.ref(recent.keep(key, Thing(), 1)) for key in "ab")
    account.age()
    assert recent.get("b") is None
    assert recent.recall("b") is twice() is recent.get("b")
    account.age()
    assert once() is None
    for _ in range(ageing.IDLE_TURNS):
        assert twice() is not None
        account.age()
    assert twice() is None


def test_only_a_new_constraint_brings_a_turn(monkeypatch):
    turns = []
    monkeypatch.setattr(ageing, "TURN_BYTES", 0)
    monkeypatch.setattr(ageing, "take_turn", lambda: turns.append(1))
    encoding, vocabulary = llama3()
    index = guided.compile(guided.Regex("(?:[a-z]{1,9} ){3,90}turns"), vocabulary)
    turns.clear()
    assert masks_accept(index, vocabulary, encoding.encode("so many of these " * 9 + "turns"))
    assert turns == []
    for number in range(4):
        guided.compile(guided.Regex(f"turn {number}"), vocabulary)
    assert turns == [1]


def test_a_kept_index_lets_go_of_its_states_while_nobody_asks_for_it():
    encoding, vocabulary = llama3()
    pattern = "an index that is kept[.!]"
    index = [guided.compile(guided.Regex(pattern), vocabulary) for _ in range(2)][-1]
    assert masks_accept(index, vocabulary, encoding.encode("an index that is kept."))
    for _ in range(3):
        assert guided.compile(guided.Regex(pattern), vocabulary) is index
        ageing.take_turn()
    assert index.dfa.successors
    ageing.take_turn()
    assert not index.dfa.successors
    assert guided.compile(guided.Regex(pattern), vocabulary) is index


def test_a_lexer_state_that_outlives_a_turn_remembers_punctuation_until_it_is_idle():
    lexer = text_lexer(pattern_term("[a-z]*;{1,2}"))
    lexer.clear()
    fresh = {data: lexer.feed(data) for data in (b"ab", b"a;;", b";,", b",")}
    assert [ends for _, ends in fresh.values()] == [(), (3, 2), (1,), ()]
    assert not lexer.readings
    lexer.age()
    assert {data: lexer.feed(data) for data in fresh} == fresh
    assert lexer.readings == {data: fresh[data] for data in (b"a;;", b";,", b",")}
    while lexer.age():
        pass
    assert not lexer.readings


@pytest.mark.parametrize("seed", range(8))
def test_masks_equal_the_reference_after_turns(seed):
    rng = random.Random(seed)
    for number in range(3):
        items = {"type": "array", "items": {"type": ["number", "string"]}}
        schema = {"title": f"{seed} {number}", "properties": {"a": items, "b": {}}}
        constraint = guided.JsonSchema(schema | {"type": "object"}, undeclared_keys=True)
        random_walk(constraint, small_vocabulary(), rng, steps=25, against_reference=True)
        ageing.take_turn()


def test_a_mask_that_comes_back_after_a_turn_becomes_one_row():
    account = ageing.AgeingAccount(memo.Pool(1))
    rows = TokenSets(1000, account)
    pieces = (TokenSet(rows.of([7, 999]), (7, 31, 32)), TokenSet(None, (0, 500)))
    (row, extras), _ = rows.combine(pieces)
    assert extras
    account.age()
    (whole, own), patch = rows.combine(pieces, (9,))
    assert rows.tokens(whole) == sorted({*rows.tokens(row), *extras}) == [0, 7, 31, 32, 500, 999]
    assert (own, patch) == ((9,), None)
