"""Quotations with patterns and lengths, and unique ones. `re` and `in` judge them."""

import dataclasses
import json
import random
import re

import jsonschema
import pytest

import guided
from budgets import budgeted_walk, needed
from driving import advances_over, llama3, random_walk, small_vocabulary, text_of
from guided.fsm.budget import builder, bulk, token_counts
from guided.regex import runs

TEXT = 'Ab "é/道\\" 1.\nÉ🦊 ab\t\x01 cat. Ab ab 2020-05-17!'
KEYWORDS = [
    {},
    {"pattern": r"\.$"},
    {"pattern": "^[A-Z].*[.!?]$"},
    {"pattern": "[0-9]", "maxLength": 6},
    {"pattern": r"^[^\n]*$", "minLength": 5},
    {"pattern": r"\bcat\b"},
    {"pattern": "^.{2,7}[ .]$"},
    {"pattern": "^(..)*$", "minLength": 3, "maxLength": 9},
    {"minLength": 12, "maxLength": 12},
    {"not": {"pattern": "[ab]"}},
]


def quoting(text, by, keywords):
    return {"type": "string", "x-substring": {"text": text, "by": by}, **keywords}


def is_valid(value, text, by, keywords):
    def search(pattern):  # as in JSON Schema, where `$` is only the very end
        return re.search(pattern.replace("$", r"\Z"), value, re.ASCII)

    cuts = range(len(text) + 1)
    if by == "words":
        cuts = {0} | {word.end() for word in re.finditer(r"\w+|\s+|[^\w\s]+", text)}
    return bool(
        any(text.startswith(value, cut) and cut + len(value) in cuts for cut in cuts)
        and keywords.get("minLength", 0) <= len(value) <= keywords.get("maxLength", len(text))
        and search(keywords.get("pattern", ""))
        and not ("not" in keywords and search(keywords["not"]["pattern"]))
    )


@pytest.mark.parametrize("by", ["characters", "words"])
@pytest.mark.parametrize("keywords", KEYWORDS, ids=str)
def test_just_the_matching_quotations_are_allowed(keywords, by):
    schema, rng = guided.JsonSchema(quoting(TEXT, by, keywords)), random.Random(0)
    stretches = {TEXT[start:stop] for stop in range(len(TEXT) + 1) for start in range(stop + 1)}
    for value in [*sorted(stretches), "Ab.", "cat.."]:
        text = json.dumps(value, ensure_ascii=rng.random() < 0.5)
        assert advances_over(schema, text) == is_valid(value, TEXT, by, keywords), value
    words = small_vocabulary()
    for _ in range(3):
        tokens = random_walk(schema, words, rng, against_reference=True)
        assert is_valid(json.loads(text_of(tokens, words)), TEXT, by, keywords)


def test_under_a_pattern_each_character_may_be_escaped_or_not():
    schema = guided.JsonSchema(quoting("é/道\n🦊a", "characters", {"pattern": "a$"}))
    for text in r'"\u00E9\/道\u000A\ud83e\uDD8aa"', r'"é/\u9053\n🦊a"':
        assert advances_over(schema, text)
    assert not advances_over(schema, r'"\u0061"')


def test_a_pattern_with_too_many_runs_is_still_enforced(monkeypatch):
    monkeypatch.setattr(runs, "_MAX_NODES", 10)
    schema = guided.JsonSchema(quoting("one. two. three", "words", {"pattern": r"o.*\.$"}))
    texts = ['"one. two."', '"two."', '"one"', '"too."']
    assert [advances_over(schema, text) for text in texts] == [True, True, False, False]


def prose(sentences):
    rng, encoding = random.Random(0), llama3()[0]
    words = [word for n in range(300, 6000) if (word := encoding.decode([n])).strip().isalpha()]
    words += ["é", " 道", ' "so"', " 12", " 7", " 305"] * 50
    return "".join(
        rng.choice("ABT")
        + "".join(rng.choices(words, k=rng.randint(2, 12)))
        + rng.choice([". ", ".\n"])
        for _ in range(sentences)
    )


@pytest.mark.parametrize("is_rough", [False, True])
@pytest.mark.parametrize("keywords", [KEYWORDS[n] for n in (0, 1, 2, 3, 4, 8)], ids=str)
def test_unique_quotations_fit_their_budget(keywords, is_rough, monkeypatch):
    if is_rough:  # as a long text is priced
        monkeypatch.setattr(bulk, "_MAX_WRITTEN", 0)
        monkeypatch.setattr(token_counts, "_MAX_OWN_WORK", 0)
        monkeypatch.setattr(builder, "_LONG_SPAN", 4)
        monkeypatch.setattr(builder, "FEW_VALUES", 1)
    text, words, rng = prose(25), small_vocabulary(), random.Random(0)
    by = "words" if is_rough else "characters"
    items = quoting(text, by, keywords)
    schema = {"type": "array", "items": items, "uniqueItems": True, "minItems": 4}
    index = guided.compile(guided.JsonSchema(schema | {"title": str(is_rough)}), words)
    for spare in 0, 4, 40:
        tokens = budgeted_walk(index, words, needed(index) + spare, rng)
        values = json.loads(text_of(tokens, words))
        assert len(set(values)) == len(values) >= 4
        assert all(is_valid(value, text, by, keywords) for value in values)


def test_no_unique_quotation_leads_to_a_dead_end():
    text = "".join(f"{number}. " for number in range(100, 400))
    items = quoting(text, "characters", {"pattern": r"^[0-9]{3}\.? ?$"})
    schema = guided.JsonSchema({"type": "array", "items": items, "uniqueItems": True})
    matcher = guided.compile(schema, small_vocabulary()).matcher()
    assert all(map(matcher.advance, b'["123. ","123'))
    assert matcher.count_allowed(list(b'. "')) == 1
    assert all(map(matcher.advance, b'.","123'))
    assert not matcher.fork().advance(ord("."))
    assert all(map(matcher.advance, b'","12'))
    assert not matcher.fork().advance(ord("3")) and matcher.advance(ord("4"))


@pytest.mark.parametrize("spare", [None, 5, 4000])
@pytest.mark.parametrize("pattern", [r"\.$", "^[A-Z].*[.!?]$", "[a-z]"])
def test_no_step_in_a_long_text_builds_much(pattern, spare):
    (encoding, words), text = llama3(), prose(800)
    values = re.findall(r"[ABT][a-z ]+\.", text)
    values = [value for value in values if is_valid(value, text, "words", {})][:5]
    items = quoting(text, "words", {"pattern": pattern})
    schema = {"type": "array", "items": items, "uniqueItems": True, "minItems": 4}
    jsonschema.validate(values, schema)
    index, tokens = (
        guided.compile(guided.JsonSchema(schema), words),
        encoding.encode(json.dumps(values)),
    )
    bitmask, usual = guided.allocate_bitmask(1, words.size), guided.get_limits()
    guided.set_limits(dataclasses.replace(usual, work_bytes=4 << 20, step_seconds=60))
    try:
        matcher = index.matcher(spare and len(tokens) + spare)
        for token in tokens:
            matcher.fill_bitmask(bitmask)
            assert matcher.advance(token)
    finally:
        guided.set_limits(usual)
    assert matcher.can_end
