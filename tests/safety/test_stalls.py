"""Ordinary constraints that are easy to make slow. Their steps are held to counted work."""

import contextlib
import dataclasses
import gc
import json
import random
import re
from itertools import pairwise

import jsonschema
import pytest

import guided
from budgets import budgeted_walk, needed
from driving import llama3, small_vocabulary
from guided.fsm.budget import builder
from guided.fsm.budget.completions import Completions
from guided.fsm.language.counted import Counted
from guided.fsm.language.tables import TableState
from guided.schema.algebra.paths import Paths
from guided.schema.json.arrays import ArrayFrame
from guided.util import work

PROSE = "The quick brown fox jumps over the lazy dog, and 3 farmers go looking for their hens. " * 2
INTEGERS = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True, "minItems": 50}


def words(count):
    rng, syllables = random.Random(0), [a + b for a in "bcdfghklmnprstvw" for b in "aeiou"]
    return sorted({"".join(rng.choices(syllables, k=rng.randint(3, 4))) for _ in range(count)})


def listed(count):
    return f"(?:{'|'.join(words(count))})"


# Each is a token, and a part of many more.
ENGLISH = [
    word.decode().strip()
    for word in llama3()[1].tokens[:40_000:7]
    if re.fullmatch(rb" [a-z]{6,}", word) and word.decode() not in PROSE
][:1000]

CASES = {
    "a word list": (
        f"{listed(10_000)}(?: {listed(10_000)})*",
        " ".join(words(10_000)[::999]),
        None,
    ),
    "banned words": (rf"(?!.*\b{listed(1000)}\b).*", PROSE, None),
    "banned English": ({"type": "string", "not": {"pattern": "|".join(ENGLISH)}}, PROSE, 4096),
    "banned English, one letter at a time": (f"(?:(?!{'|'.join(ENGLISH)}).){{1,300}}", PROSE, None),
    "keywords and a length": (
        {"maxLength": 300, "allOf": [{"pattern": word} for word in PROSE.split()[:10]]},
        PROSE,
        4096,
    ),
    "counts that end late": (".*(?:[a-m].{40}|[h-t].{41}|[aeiou ].{42})", PROSE, None),
    "counted lines": (r"(.{1,200}\n?){5,50}", PROSE, None),
    "nested counts": (r"((.{1,50} ?){5,20}\n?){5,20}", PROSE, None),
    "a host name": (
        {"pattern": r"^(?=.{1,255}$)(.{1,63}\.){1,127}(?![0-9]*$)[a-z0-9-]+\.?$"},
        "mail.example.com",
        None,
    ),
    "unique items that contain": (INTEGERS | {"contains": {"minimum": 5}}, [*range(3, 53)], 4096),
    "a unique tuple": (INTEGERS | {"prefixItems": [{"type": "string"}]}, ["", *range(50)], 4096),
    "a long minimum": ({"type": "string", "minLength": 20_000}, PROSE, 8192),
}


@pytest.fixture
def limit():
    previous = guided.get_limits()
    yield lambda **changes: guided.set_limits(dataclasses.replace(previous, **changes))
    guided.set_limits(previous)


def replay(index, text, budget=None):
    encoding, vocabulary = llama3()
    matcher, bitmask = index.matcher(budget), guided.allocate_bitmask(1, vocabulary.size)
    for token in encoding.encode(text)[:-1]:
        matcher.fill_bitmask(bitmask)
        assert matcher.advance(token)


@pytest.mark.parametrize("name", CASES)
def test_no_step_builds_much(name, limit):
    source, value, budget = CASES[name]
    is_regex = isinstance(source, str)
    constraint = guided.Regex(source) if is_regex else guided.JsonSchema(source)
    index = guided.compile(constraint, llama3()[1])
    limit(work_bytes=8 << 20, step_seconds=60, regex_seconds=60)
    replay(index, value if is_regex else json.dumps(value), budget)


@pytest.mark.parametrize("spelling, max_tokens", [("{}", None), ("</{}>", None), ("</{}>", 50)])
def test_three_hundred_delimiters_take_few_threads(spelling, max_tokens, limit):
    until = guided.Until(*map(spelling.format, ENGLISH[:300]), max_tokens=max_tokens)
    assert len(until.parts) <= 2
    limit(work_bytes=8 << 20, step_seconds=60, regex_seconds=60)
    replay(guided.compile(until, llama3()[1]), PROSE + spelling.format(ENGLISH[0]))


def test_thirty_delimiters_are_watched_for_by_a_table():
    assert all(
        part._table for part in guided.Until(*ENGLISH[:30])._leaves() if hasattr(part, "_table")
    )


def count_calls(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(None) or function(*args))
    return calls


def first_steps(schema, start, budget):
    replay(guided.compile(guided.JsonSchema(schema), llama3()[1]), start, budget)


@pytest.mark.parametrize("more", [{}, {"minContains": 12}, {"maxContains": 2}], ids=str)
def test_a_long_list_that_contains_is_finished_without_a_state_for_each_item(more, monkeypatch):
    labels = words(300)
    schema = INTEGERS | {"items": {"enum": labels}, "contains": {"enum": labels[::20]}} | more
    items = count_calls(monkeypatch, ArrayFrame, "before_item")
    first_steps(schema, json.dumps(labels[1:3]), 4096)
    assert len(items) < 200


@pytest.mark.parametrize(
    "more",
    [{}, {"minContains": 10}, {"maxContains": 1}, {"minContains": 0, "maxContains": 2}],
    ids=str,
)
@pytest.mark.parametrize("matches", [slice(12), slice(-12, None)], ids=["short", "long"])
@pytest.mark.parametrize("spare", [0, 3, 20])
def test_a_long_list_that_contains_fits_its_budget(more, matches, spare):
    labels, vocabulary = sorted(words(50), key=len), small_vocabulary()
    schema = INTEGERS | {"items": {"enum": labels}, "contains": {"enum": labels[matches]}}
    schema |= {"minItems": 12} | more
    index = guided.compile(guided.JsonSchema(schema), vocabulary)
    tokens = budgeted_walk(index, vocabulary, needed(index) + spare, random.Random(spare))
    jsonschema.validate(json.loads(vocabulary.decode(tokens)), schema)


def test_keywords_with_a_minimum_are_finished_without_a_state_for_each_byte(monkeypatch):
    schema = {"minLength": 60, "allOf": [{"pattern": word} for word in PROSE.split()[:6]]}
    expanded = count_calls(monkeypatch, Counted, "find_transitions")
    first_steps(schema | {"type": "string"}, '"The quick brown fox', 25)
    assert len(expanded) < 300


def test_a_ban_with_a_minimum_follows_each_completion_once(monkeypatch):
    schema = {"type": "string", "minLength": 20, "not": {"pattern": "|".join(ENGLISH)}}
    steps = count_calls(monkeypatch, TableState, "step_within")
    expanded = count_calls(monkeypatch, TableState, "find_transitions")
    groups = count_calls(monkeypatch, Completions, "from_thread")
    first_steps(schema, '" The quick', 12)
    assert len(groups) > 1000
    assert len(steps) < 1.5 * len(groups)
    assert len(expanded) < 200


@pytest.mark.parametrize(
    "value", [{"type": "string"}, {"type": "array"}, {"type": "object", "required": ["a"]}], ids=str
)
def test_a_chain_of_keys_is_finished_without_a_state_for_each_member(value, monkeypatch):
    keys = words(40)
    schema = {"type": "object", "properties": dict.fromkeys(keys, value)}
    schema["dependentRequired"] = {key: [later] for key, later in pairwise(keys)}
    passes = count_calls(monkeypatch, Paths, "_open")
    first_steps(schema, f'{{"{keys[-3]}": ', 60)
    assert len(passes) < 30 * len(keys)


def test_a_least_count_of_keys_is_met_without_a_state_for_each_member(monkeypatch):
    hub, *others = keys = words(30)
    schema = {"type": "object", "properties": {key: {"type": "string"} for key in keys}}
    schema |= {"dependentRequired": {key: [hub] for key in others}, "minProperties": 10}
    passes = count_calls(monkeypatch, Paths, "costs_by_key")
    first_steps(schema, f'{{"{hub}": ', 4096)
    assert len(passes) < len(keys)


@pytest.mark.parametrize("more", [{}, {"additionalProperties": True}], ids=str)
def test_a_least_count_of_keys_needs_no_completion_under_an_ample_budget(more, monkeypatch):
    keys = words(40)
    schema = {"type": "object", "properties": {key: {"type": "string"} for key in keys}}
    searches = count_calls(monkeypatch, Completions, "_best_edge")
    first_steps(schema | {"minProperties": 10} | more, f'{{"{keys[5]}": "", "', 2048)
    assert not searches


def test_counts_that_divide_a_text_in_too_many_ways_are_refused_with_the_cause():
    index = guided.compile(
        guided.Regex(r"((((.{1,50} ?){5,20}e?){5,20}t?){5,20},?){5,20}"), llama3()[1]
    )
    with pytest.raises(guided.LimitError, match=r"counts of a pattern.*Limits\.regex_seconds"):
        replay(index, PROSE)


@pytest.mark.parametrize("least", [257, 300, 1001])
def test_a_long_run_is_spelt_in_as_few_tokens_as_when_it_is_written_out(least, monkeypatch):
    vocabulary, counts = small_vocabulary(), []
    for long_run in (10**6, 256):
        monkeypatch.setattr(builder, "_LONG_RUN", long_run)
        schema = {"type": "string", "minLength": least, "title": str(long_run)}
        counts.append(needed(index := guided.compile(guided.JsonSchema(schema), vocabulary)))
    assert counts[0] == counts[1]
    tokens = budgeted_walk(index, vocabulary, counts[1] + 2, random.Random(0))
    jsonschema.validate(json.loads(vocabulary.decode(tokens)), schema)


@pytest.mark.parametrize(
    "more",
    [{"contains": {"minimum": 95}, "minContains": 7}, {"prefixItems": [{"enum": [0, 1, 2]}] * 2}],
    ids=str,
)
@pytest.mark.parametrize("spare", [0, 3, 20])
def test_unique_items_fit_their_budget(more, spare):
    schema, vocabulary = INTEGERS | {"minItems": 12} | more, small_vocabulary()
    index = guided.compile(guided.JsonSchema(schema), vocabulary)
    tokens = budgeted_walk(index, vocabulary, needed(index) + spare, random.Random(spare))
    jsonschema.validate(json.loads(vocabulary.decode(tokens)), schema)


@pytest.mark.parametrize("collections, is_refused", [(0, True), (1, False), (2, True)])
def test_one_full_collection_does_not_count_against_a_step(collections, is_refused, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(work, "thread_time", lambda: now[0])

    @work.metered(work.STEP)
    def step():
        work.check_work()
        for _ in range(max(collections, 1)):
            if collections:
                gc.collect()
            now[0] += 100
            work.check_work()

    with pytest.raises(guided.LimitError) if is_refused else contextlib.nullcontext():
        step()
