"""The fast path equals the slow reference, whole mask for whole mask."""

import random

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import guided
from driving import allowed, llama3, random_walk, small_vocabulary
from guided.fsm.scan import scanner, strategies, sweep, walk
from guided.regex import lexers
from guided.util import ageing
from random_patterns import random_pattern
from reference import Reference

RANDOMS = st.randoms(use_true_random=True)
RUNS = [
    "[a-z]",
    "[ab]",
    r"\d",
    ".",
    '[^"]',
    r"[\wé]",
    "a",
    "(?:ab)",
    "(?:a|1,)",
    "(?:[ab]+,?)",
    "é",
]
COUNTS = ["", "*", "+", "?", "{2}", "{0,3}", "{2,5}", "{3,}", "{1,200}", "{0,6}"]
CONSTRAINTS = [
    guided.JsonSchema({"type": "object"}),
    guided.JsonSchema(
        {"properties": {"a": {"type": "integer"}, "é": False}, "type": "object"},
        undeclared_keys=True,
    ),
    guided.JsonSchema({"type": "array", "items": {"minLength": 2, "maxLength": 5}}),
    guided.JsonSchema({"type": "array", "items": {"enum": [*range(40), *"abcé"]}}),
    guided.Regex(r'[a-z]{2,6}(?:,[^"]{1,3}"){0,3}'),
    guided.Regex(r"(?=.*1)(?!.*aa)\w{3,9}"),
    guided.Choice([f"{'ab' * (n % 4)}{n}" for n in range(200)]),
]


def pattern_of_runs(rng):
    return "|".join(
        "".join(rng.choice(RUNS) + rng.choice(COUNTS) for _ in range(rng.randint(1, 4)))
        for _ in range(rng.randint(1, 2))
    )


def fresh_vocabulary():
    return guided.Vocabulary(small_vocabulary().tokens, small_vocabulary().eos_token_ids)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    RANDOMS.map(lambda rng: random_pattern(rng, depth=2)) | RANDOMS.map(pattern_of_runs), RANDOMS
)
def test_on_generated_patterns(pattern, rng):
    try:
        constraint = guided.Regex(pattern)
    except guided.ConstraintError:
        assume(False)
    random_walk(constraint, small_vocabulary(), rng, steps=10, against_reference=True)


@pytest.mark.parametrize("constraint", CONSTRAINTS, ids=repr)
@pytest.mark.parametrize("method", ["Python", "sparse", "dense"])
def test_whichever_walk_is_used(constraint, method, monkeypatch):
    python_limit = 10**6 if method == "Python" else 0
    monkeypatch.setattr(walk, "_MAX_FRONT", python_limit)
    monkeypatch.setattr(scanner, "_MAX_PYTHON_MEMBERS", python_limit)
    vocabulary = fresh_vocabulary()
    if method == "dense":
        monkeypatch.setattr(sweep, "_MAX_SPARSE_WIDTH", 0)
        vocabulary.table.scanner.trie._heavy = frozenset([0, *(1 + byte for byte in b' "a')])
    for seed in range(3):
        random_walk(constraint, vocabulary, random.Random(seed), steps=30, against_reference=True)


@pytest.mark.parametrize(
    "grammar",
    [
        guided.Grammar('root ::= "[" (root | [ab]+ | "1" ("," "1")*)* "]"'),
        guided.Grammar('start: e\ne: e e | "a" | "b" e? | "[" e "]" | "{" "}"'),
        guided.Grammar('start: "[" start "]" | N ("," start)?\nN: /[0-9]+/\n%ignore " "'),
        guided.Grammar(
            'start: "[" (item ",")* item "]"\nitem: start | J | "a"',
            terminals={"J": guided.JsonSchema({"type": "object"})},
        ),
        guided.Grammar('root ::= "a" root? | "[" root "]"') + guided.Regex(r"[ab\]]*1"),
    ],
    ids=range(5),
)
def test_tokens_that_run_out_of_rules(grammar):
    for seed in range(6):
        random_walk(grammar, small_vocabulary(), random.Random(seed), 20, against_reference=True)


@pytest.mark.parametrize("constraint", CONSTRAINTS, ids=repr)
def test_while_memos_are_dropped(constraint, monkeypatch):
    vocabulary = fresh_vocabulary()
    monkeypatch.setattr(ageing.AUTOMATA, "limit", 60_000)
    monkeypatch.setattr(ageing.DERIVATIVES, "limit", 60_000)
    vocabulary.table.scanner.account.limit = 5_000
    for seed in range(2):
        random_walk(constraint, vocabulary, random.Random(seed), steps=20, against_reference=True)
    assert vocabulary.table.scanner.account.spent <= 5_000


@pytest.mark.parametrize(
    ("constraint", "text"),
    [
        (CONSTRAINTS[1], '{"a": 1, "x": "y", "x'),
        (CONSTRAINTS[2], '["abc'),
        (guided.Regex(r"[a-z ]{3,12}\d{2}\S*"), "the cat"),
        (guided.Regex(r"(?u)\w+\b.{0,3}"), "道"),
    ],
    ids=repr,
)
def test_on_a_real_vocabulary(constraint, text):
    encoding, vocabulary = llama3()
    matcher = guided.compile(constraint, vocabulary).matcher()
    reference = Reference(constraint, vocabulary)
    for token in encoding.encode(text):
        assert matcher.advance(token)
        reference.advance(token)
    assert allowed(matcher, vocabulary) == reference.allowed()


WORDS = "|".join(f"{a}{b}{c}" for a in "abt" for b in "abhn" for c in ["", *"abdeinost"])


@pytest.mark.parametrize(
    "pattern",
    [
        r"(?!.*\b(?:W)\b).*",
        r"(?:(?!\b(?:W)\b).)*",
        r"(?!.*(?:W)).*",
        r"(?!.{0,9}(?:W)).*",
    ],
)
@pytest.mark.parametrize("tail", ["", "\n,"])
def test_a_scan_that_is_settled_between_two_others(pattern, tail, monkeypatch):
    settled, settle = [], strategies.settle
    monkeypatch.setattr(strategies, "settle", lambda *given: settled.append(1) or settle(*given))
    monkeypatch.setattr(walk, "_MAX_FRONT", 0)
    monkeypatch.setattr(lexers, "needs_table", lambda term: False)  # as if it were too large
    constraint = guided.Regex(pattern.replace("W", WORDS)) + tail
    vocabulary = fresh_vocabulary()
    for seed in range(2):
        random_walk(constraint, vocabulary, random.Random(seed), 10, against_reference=True)
    assert settled


@pytest.mark.parametrize("required", [[], ["b"]])
def test_a_token_may_pass_through_a_second_key_in_which_none_stops(required):
    tokens = [*(bytes([byte]) for byte in range(256)), b'":1,"b":2}', b'":{"":', b'":1,"a":', None]
    vocabulary = guided.Vocabulary(tokens, [259])
    schema = {"type": "object", "required": required}
    constraint = guided.JsonSchema(schema, undeclared_keys=True, whitespace="")
    matcher = guided.compile(constraint, vocabulary).matcher()
    assert all(map(matcher.advance, b'{"a'))
    assert allowed(matcher, vocabulary) - set(range(256)) == {256, 257}
