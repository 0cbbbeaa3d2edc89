"""The Earley parser states, whichever syntax the rules come in."""

import itertools
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import guided
from driving import accepts, allowed, masks_accept, random_walk, small_vocabulary, text_of
from guided import limits

SHORT = {"".join(each) for length in range(6) for each in itertools.product("ab", repeat=length)}
NAMES = ["root", "x", "y"]
LEAVES = {'"a"': {"a"}, '"b"': {"b"}, '"ab"': {"ab"}, '""': {""}, "[ab]": {"a", "b"}}
REPEATS = {"*": (0, None), "+": (1, None), "?": (0, 1), "{2,3}": (2, 3), "{0}": (0, 0)}

expressions = st.recursive(
    st.sampled_from([*LEAVES, *NAMES, *NAMES]),
    lambda inner: st.one_of(
        st.tuples(st.sampled_from([" ", " ", " | "]), inner, inner),
        st.tuples(st.sampled_from(list(REPEATS)), inner),
    ),
    max_leaves=6,
)
grammars = st.fixed_dictionaries(
    {name: st.tuples(st.just(" | "), expressions, expressions) for name in NAMES}
)


def written(expression):
    if isinstance(expression, str):
        return expression
    kind, *parts = expression
    inner = f"({kind.join(map(written, parts))})"
    return inner + kind if kind in REPEATS else inner


def texts_of(expression, known, among):
    if isinstance(expression, str):
        return (LEAVES.get(expression) or known[expression]) & among

    def joined(heads, tails):
        return {head + tail for head in heads for tail in tails} & among

    kind, *parts = expression
    sets = [texts_of(part, known, among) for part in parts]
    if kind not in REPEATS:
        return joined(*sets) if kind == " " else set.union(*sets)
    least, most = REPEATS[kind]
    most = max(map(len, among)) + 1 if most is None else most
    rounds = list(itertools.accumulate(sets * most, joined, initial={""}))
    return set.union(*rounds[least:])


def language(rules, among):
    """By its definition as a least fixed point. `among` has every substring of its texts."""
    known = {name: set() for name in rules}
    while known != (grown := {name: texts_of(body, known, among) for name, body in rules.items()}):
        known = grown
    return known["root"]


def steps_to_end(parser):
    for steps in range(10_000):
        if parser.can_end:
            return steps
        parser = parser.expand()[0][1]
    return None


@settings(max_examples=150, derandomize=True, deadline=None)
@given(grammars, st.randoms(use_true_random=True))
def test_the_language_is_the_least_fixed_point(rules, rng):
    source = "\n".join(f"{name} ::= {written(body)}" for name, body in rules.items())
    expected = language(rules, SHORT)
    try:
        grammar = guided.Grammar(source)
    except guided.ConstraintError as error:
        assert "matches nothing" in str(error)
        assert not expected
        return
    vocabulary = small_vocabulary()
    index = guided.compile(grammar, vocabulary)
    for text in sorted(SHORT):
        assert masks_accept(index, vocabulary, text.encode()) == (text in expected), text
    tokens = random_walk(grammar, vocabulary, rng, steps=2, against_reference=True)
    text = text_of(tokens, vocabulary).decode()
    pieces = {text[start:stop] for stop in range(len(text) + 1) for start in range(stop + 1)}
    assert text in language(rules, pieces)
    parser = grammar.start()
    for _ in range(6):
        assert steps_to_end(parser) is not None
        if parser.expand():
            parser = rng.choice(parser.expand())[1]


@pytest.mark.parametrize(
    "source",
    [
        'root ::= root "," item | item\nitem ::= "a" | "(" root ")"',
        'root ::= item "," root | item\nitem ::= "a" | "(" root ")"',
        'root ::= item rest\nrest ::= ("," root)?\nitem ::= "a" | "(" root ")"',
        'root ::= more item\nmore ::= (root ",")?\nitem ::= "a" | "(" root ")"',
    ],
)
def test_a_long_list_stays_among_a_few_states(source):
    index = guided.compile(guided.Grammar(source), small_vocabulary())
    matcher = index.matcher()
    assert all(map(matcher.advance, b"(a,a),a," * 700 + b"a"))
    assert matcher.can_end
    assert sum(map(len, index.dfa._states)) < 15


def test_nesting_takes_no_recursion():
    grammar = guided.Grammar('root ::= root "+" atom | atom\natom ::= "1" | "(" root ")"')
    assert accepts(grammar, "(1+" * 3000 + "1" + ")" * 3000)
    assert not accepts(grammar, "(" * 1500 + "1" + ")" * 1499)


def test_a_long_chain_of_rules_takes_no_recursion():
    chain = "".join(f'r{n} ::= r{n + 1} | "[" r{n + 1}+\n' for n in range(1500))
    grammar = guided.Grammar(f'root ::= r0\n{chain}r1500 ::= "a" | "(" root ")"')
    assert accepts(grammar, "(a)")
    assert not accepts(grammar, "(a")


def test_rules_that_double_are_not_written_out():
    chain = "".join(f"r{n} ::= r{n + 1} r{n + 1}\n" for n in range(100))
    grammar = guided.Grammar(f"root ::= r0*\n{chain}r100 ::= [a-z]")
    assert accepts(grammar, "")
    assert not accepts(grammar, "abcd")


def test_a_large_count_is_unrolled_as_it_is_read():
    grammar = guided.Grammar('root ::= item{3,1000000000}\nitem ::= "a" | "(" root ")"')
    assert accepts(grammar, "a(aaa)aa")
    assert not accepts(grammar, "a(aa)aa")


def test_a_rule_that_never_finishes_is_not_offered():
    grammar = guided.Grammar('root ::= "a" | "b" loop\nloop ::= "c" loop')
    vocabulary = small_vocabulary()
    tokens = allowed(guided.compile(grammar, vocabulary).matcher(), vocabulary)
    assert {vocabulary.tokens[token] for token in tokens} == {b"a"}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('root ::= "a"\nx ::= "b"  y', "line 2, column 12: the rule 'y' is not defined"),
        ('root ::= "a" x\nx ::= "(" x ")"', "line 2, column 1: .* matches nothing, .* 'x'"),
    ],
)
def test_errors_name_the_place(source, message):
    with pytest.raises(guided.ConstraintError, match=message):
        guided.Grammar(source)


def test_ambiguity_is_polynomial_and_fails_only_the_sequence_past_the_limit(monkeypatch):
    vocabulary = small_vocabulary()
    source = 'root ::= root root | "a"'
    assert masks_accept(guided.compile(guided.Grammar(source), vocabulary), vocabulary, b"a" * 150)
    monkeypatch.setattr(limits, "current", guided.Limits(partial_parses=500))
    index = guided.compile(guided.Grammar(source), vocabulary)
    with pytest.raises(guided.LimitError, match="too ambiguous"):
        masks_accept(index, vocabulary, b"a" * 150)
    assert masks_accept(index, vocabulary, b"a" * 10)


def test_eviction_changes_no_mask():
    grammar = guided.Grammar('root ::= "[" (root ("," root)*)? "]" | [0-9]+ | root "a"')
    grammar._parsed._alone.account.limit = 3000
    for seed in range(5):
        random_walk(grammar, small_vocabulary(), random.Random(seed), 25, against_reference=True)


def test_a_grammar_is_a_part_like_any_other():
    nested = guided.Grammar('root ::= ("(" root ")")*')
    constraint = guided.Repeat(nested + "a", 1) + guided.Repeat(nested)
    assert accepts(constraint, "(())a()aa()()")
    assert not accepts(constraint, "(a)")
