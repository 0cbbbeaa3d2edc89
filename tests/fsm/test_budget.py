"""Whatever allowed tokens are picked, a valid output ends within the budget."""

import json
import pickle
import random
import re
from decimal import Decimal
from pathlib import Path

import jsonschema
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import guided
import tag_cases
from budgets import budgeted_walk, needed
from driving import allowed, llama3, small_vocabulary
from guided.fsm.budget.builder import NO_WAY
from guided.fsm.budget.completions import Completions
from guided.fsm.budget.filter import BudgetFilter
from random_patterns import random_pattern
from random_schemas import random_schema

RANDOMS = st.randoms(use_true_random=True)
GRAMMARS = Path(__file__).parents[2] / "examples" / "grammars"
PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "nickname": {"type": "string", "minLength": 30},
        "tags": {"type": "array", "items": {"type": "string"}},
        "age": {"type": "integer", "minimum": 18},
    },
    "required": ["name", "age"],
}


def tight_outputs(constraint, vocabulary, rng, extras=(0, 1, 3, 12)):
    index = guided.compile(constraint, vocabulary)
    least = needed(index)
    return [vocabulary.decode(budgeted_walk(index, vocabulary, least + n, rng)) for n in extras]


def unique(items, least):
    return {"type": "array", "items": items, "uniqueItems": True, "minItems": least}


def with_id(schema):
    return {"type": "object", "properties": {"id": schema}, "required": ["id"]}


def keyed_by(pattern, **keywords):
    rules = {"patternProperties": {pattern: {"type": "null"}}, "additionalProperties": False}
    return {"type": "object", **rules, **keywords}


def after_a_free_string(schema):
    """The string uses up whatever the budget believes that it can spare."""
    properties = {"a": {"type": "string"}, "b": schema}
    return {"type": "object", "properties": properties, "required": ["a", "b"]}


def validate(text, schema):
    exact = {"parse_float": Decimal}
    jsonschema.validate(json.loads(text, **exact), json.loads(json.dumps(schema), **exact))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(RANDOMS)
def test_generated_patterns(rng):
    try:
        constraint = guided.Regex(random_pattern(rng))
    except guided.ConstraintError:
        assume(False)
    assert len(tight_outputs(constraint, small_vocabulary(), rng)) == 4


@pytest.mark.parametrize("seed", range(4, 64, 10))
def test_generated_schemas(seed):
    for rng in map(random.Random, range(seed, seed + 10)):
        schema = random_schema(rng)
        options = rng.choice([{}, {"property_order": "any"}, {"whitespace": " "}])
        try:
            constraint = guided.JsonSchema(schema, **options)
        except guided.ConstraintError:
            continue
        for text in tight_outputs(constraint, small_vocabulary(), rng):
            assert jsonschema.Draft202012Validator(schema).is_valid(json.loads(text)), text


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "array", "items": {"type": "string"}, "uniqueItems": True, "minItems": 3},
        {"type": "array", "items": {"type": "integer"}, "uniqueItems": True, "minItems": 3},
        {"type": "object", "minProperties": 3},
        keyed_by("^a+$", minProperties=2),
        keyed_by("^[01]+$", minProperties=4),
        keyed_by("^(?!b)[a-z]+(é1{9}[0-9]*)?$"),
        keyed_by("^[ab]+$", properties={"a": False, "b": False, "aa": False}),
        unique({"type": "string", "pattern": "^[01]+$"}, 4),
        unique(with_id({"type": "number", "minimum": 10**9}), 3),
        unique(with_id({"enum": ["", "id", "é", '"', 1, True, "a long value"]}), 6),
        {
            "type": "object",
            "properties": {"a": {"$ref": "#"}, "b": {"type": "null"}},
            "additionalProperties": False,
            "minProperties": 1,
        },
        {"type": "array", "items": {"type": "object"}, "contains": {"required": ["a"]}},
        {"type": "object", "not": {"additionalProperties": {"type": "integer"}}},
        {"type": "string", "pattern": "é", "minLength": 3},
        after_a_free_string({"type": "string", "pattern": "^1*(0(2{40})*)?$", "minLength": 5}),
        after_a_free_string(
            unique({"type": "integer", "anyOf": [{"enum": [0, 1]}, {"minimum": 10**8}]}, 4)
        ),
        after_a_free_string(unique({"type": "number", "minimum": 0, "maximum": 1}, 4)),
        after_a_free_string(unique({}, 4)),
    ],
    ids=json.dumps,
)
def test_members_that_depend_on_each_other(schema):
    for text in tight_outputs(guided.JsonSchema(schema), small_vocabulary(), random.Random(0)):
        validate(text, schema)


@pytest.mark.parametrize("name", ["sql.lark", "arithmetic.lark", "c_like.lark", "json.gbnf"])
def test_example_grammars(name):
    grammar = guided.Grammar((GRAMMARS / name).read_text(encoding="utf-8"))
    assert all(tight_outputs(grammar, small_vocabulary(), random.Random(0), (0, 2, 20)))


@pytest.mark.parametrize("special", [False, True], ids=["spelt", "special"])
def test_reasoning_is_closed_in_time_for_the_answer(special):
    constraint = guided.Until("</think>") + guided.Repeat(guided.Regex("[0-9]"), 2, 9, ",")
    vocabulary = tag_cases.vocabulary(special)
    for text in tight_outputs(constraint, vocabulary, random.Random(0)):
        assert re.fullmatch(r"(?s).*</think>\d(,\d)+", text)


@pytest.mark.parametrize("style", ["json", "qwen_xml"])
def test_tool_calls(style):
    call = tag_cases.tag("<tool_call>", tag_cases.schema(PERSON, style=style), "</tool_call>")
    tag = tag_cases.triggered(["<tool_call>"], [call], at_least_one=True)
    constraint = guided.StructuralTag({"type": "structural_tag", "format": tag})
    for text in tight_outputs(constraint, tag_cases.vocabulary(True), random.Random(0)):
        assert text.count("</tool_call>") >= 1 and "age" in text


@pytest.mark.parametrize("missing", [b"\x04\xf1", b"a", b"b"])
def test_vocabularies_with_gaps(missing):
    whole = small_vocabulary()
    tokens = [
        None if text and len(text) == 1 and text in missing else text for text in whole.tokens
    ]
    vocabulary = guided.Vocabulary(tokens, whole.eos_token_ids)
    for pattern in [r"x(\x04|ab+)y", "[ab]{3}c", r"(?s).{2}(ab|ba)"]:
        for text in tight_outputs(guided.Regex(pattern), vocabulary, random.Random(0)):
            assert re.fullmatch(pattern, text)


@pytest.mark.parametrize(("pattern", "least"), [("a+b", 3), (" a", 3), ("b?", 1)])
def test_a_first_token_that_reads_otherwise(pattern, least):
    tokens = [*(bytes([byte]) for byte in range(256)), b" a", None]
    first = [text and text.removeprefix(b" ") for text in tokens]
    vocabulary = guided.Vocabulary(tokens, [257], first_tokens=first)
    assert needed(guided.compile(guided.Regex(pattern), vocabulary)) == least
    for seed in range(5):
        for text in tight_outputs(guided.Regex(pattern), vocabulary, random.Random(seed)):
            assert re.fullmatch(pattern, text)


@pytest.mark.parametrize(
    ("constraint", "shortest"),
    [
        (guided.JsonSchema(PERSON), '{"name":"","age":18}'),
        (guided.JsonSchema({"anyOf": [PERSON, {"const": "no answer"}]}), '"no answer"'),
        (guided.JsonSchema({"type": "string", "minLength": 80}), f'"{"a" * 80}"'),
        (guided.JsonSchema({"type": "array", "minItems": 9}), "[0,0,0,0,0,0,0,0,0]"),
        (guided.Regex(r"\d{4}-\d\d-\d\d"), "0000-00-00"),
        (guided.Choice(["international relations", "internal affairs"]), "internal affairs"),
        (guided.Grammar('root ::= "SELECT " ("name" | "(" root ")") ";"'), "SELECT name;"),
        (guided.Regex("x*"), ""),
        (
            guided.JsonSchema(
                {"type": "string", "pattern": "^(a{9}(c{99})?|b{11})$", "minLength": 11}
            ),
            '"bbbbbbbbbbb"',
        ),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_completions_are_counted_in_tokens(constraint, shortest):
    encoding, vocabulary = llama3()
    index = guided.compile(constraint, vocabulary)
    least = needed(index)
    assert least <= len(encoding.encode(shortest)) + 1
    assert len(budgeted_walk(index, vocabulary, least, random.Random(0))) < least
    with pytest.raises(guided.BudgetError, match=f"of {least - 1} tokens .* needs {least}"):
        index.matcher(max_tokens=least - 1)


def test_a_token_is_kept_out_only_if_nothing_fits_after_it():
    vocabulary = guided.Vocabulary([b"(", b")", b"))", b"x", None], [4])
    index = guided.compile(guided.Grammar('root ::= "x" | "(" root ")"'), vocabulary)
    matcher = index.matcher(max_tokens=5)
    assert matcher.advance(0) and matcher.advance(0)
    assert allowed(matcher, vocabulary) == {3}
    assert matcher.advance(3)
    assert allowed(matcher, vocabulary) == {2}


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        (PERSON, '{"name": "Ada", "tags": ["a"], "age": 36, "x": {"y": 1}}'),
        (keyed_by("^(?!x)[a-z]+$"), '{"a": null, "ab": null}'),
    ],
    ids=["named keys", "a pattern"],
)
def test_with_room_masks_are_unbudgeted_and_nothing_is_written_out(schema, text, monkeypatch):
    encoding, vocabulary = llama3()
    monkeypatch.delattr(BudgetFilter, "_find_budget_mask")
    index = guided.compile(
        guided.JsonSchema({**schema, "title": "roomy"}, undeclared_keys=True), vocabulary
    )
    budgeted, free = index.matcher(max_tokens=200), index.matcher()
    for token in encoding.encode(text):
        assert allowed(budgeted, vocabulary) == allowed(free, vocabulary)
        assert budgeted.advance(token) and free.advance(token)


@pytest.mark.parametrize(
    ("schema", "text", "max_tokens", "max_routes"),
    [
        (unique({"type": "number", "minimum": 0, "maximum": 1}, 5), "[0.", 4000, 0),
        (unique({"type": "integer", "multipleOf": 5}, 5), "[", 4000, 0),
        (unique({"type": "integer"}, 30), "[", 70, 60),
        (unique(with_id({"type": "integer"}), 2), '[{"id": ', 4000, 20),
        (unique(with_id({"enum": list(range(1000))}), 3), '[{"id": ', 4000, 20),
        ({**unique({"type": "integer"}, 5), "contains": {"minimum": 500}}, "[", 4000, 20),
    ],
    ids=["fractions", "multiples", "tight", "ids", "listed ids", "contains"],
)
def test_unique_values_get_no_route_each(schema, text, max_tokens, max_routes, monkeypatch):
    encoding, vocabulary = llama3()
    written, write = set(), Completions.from_state
    monkeypatch.setattr(
        Completions, "from_state", lambda *given: written.add(given) or write(*given)
    )
    matcher = guided.compile(guided.JsonSchema(schema), vocabulary).matcher(max_tokens)
    assert all(map(matcher.advance, encoding.encode(text)))
    assert allowed(matcher, vocabulary)
    assert len(written) <= max_routes


def test_parameters_with_a_demand_on_undeclared_names():
    schema = {"type": "object", "not": {"additionalProperties": {"type": "integer"}}}
    tag = {"type": "structural_tag", "format": tag_cases.schema(schema, style="qwen_xml")}
    outputs = tight_outputs(guided.StructuralTag(tag), tag_cases.vocabulary(), random.Random(0))
    assert all("</parameter>" in text for text in outputs)


def test_rollback_fork_and_pickle_carry_the_budget():
    vocabulary = small_vocabulary()
    (end,) = vocabulary.eos_token_ids
    matcher = guided.compile(guided.Regex("x*"), vocabulary).matcher(max_tokens=301)
    assert all(map(matcher.advance, b"x" * 300))
    for twin in [matcher.fork(), pickle.loads(pickle.dumps(matcher))]:
        assert allowed(twin, vocabulary) == {end}
        for steps in (1, 200):
            twin.rollback(steps)
            assert twin.count_allowed(b"x" * 400) == steps
            assert all(map(twin.advance, b"x" * steps))
    assert not matcher.advance(ord("x"))
    assert matcher.advance(end) and matcher.advance(end) and matcher.is_finished


def test_when_no_group_passes_the_promised_completion_is_dictated(monkeypatch):
    budget_mask, empty = BudgetFilter.budget_mask, small_vocabulary().table.scanner.rows.empty

    def harsh(judge, state, room):
        found = budget_mask(judge, state, room)
        return found._replace(mask=(empty, ())) if room < 12 and not state.can_end else found

    monkeypatch.setattr(BudgetFilter, "budget_mask", harsh)
    schema = {**PERSON, "title": "dictated"}
    index, vocabulary = (
        guided.compile(guided.JsonSchema(schema), small_vocabulary()),
        small_vocabulary(),
    )
    # No completion is found afresh either, so that it has to be traced back.
    monkeypatch.setattr(BudgetFilter, "completion", lambda judge, state: NO_WAY)
    matcher, tokens = index.matcher(max_tokens=30), []
    while not matcher.is_finished:
        tokens.append(max(allowed(matcher, vocabulary) - {ord('"')} or {ord('"')}))
        assert matcher.advance(tokens[-1])
    assert len(tokens) <= 30
    validate(vocabulary.decode(tokens), schema)


@pytest.mark.parametrize("max_tokens", [1.5, "9"])
def test_a_budget_must_be_an_integer(max_tokens):
    with pytest.raises(guided.GuidedError, match="max_tokens must be an integer"):
        guided.compile(guided.Regex("a"), small_vocabulary()).matcher(max_tokens)


def test_a_huge_shortest_output_is_refused_without_being_written():
    index = guided.compile(guided.Regex("a{900000}"), small_vocabulary())
    with pytest.raises(guided.BudgetError, match="no output of up to") as caught:
        index.matcher(max_tokens=100)
    assert caught.value.needed is None


@pytest.mark.parametrize("seed", range(10))
def test_the_last_key_of_a_bounded_length_keeps_the_way_out_that_it_was_allowed_for(seed):
    # A used key of the full length changes which next key looks best.
    schema = {"type": "object", "properties": {"k4": {}}, "propertyNames": {"maxLength": 3}}
    schema |= {"minProperties": 5, "additionalProperties": {"type": "string"}}
    vocabulary = small_vocabulary()
    index = guided.compile(guided.JsonSchema(schema), vocabulary)
    tokens = budgeted_walk(index, vocabulary, needed(index) + seed % 5, random.Random(seed))
    jsonschema.validate(json.loads(vocabulary.decode(tokens)), schema)
