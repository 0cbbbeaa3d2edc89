"""Searches for many words are held as tables. `re` judges them, and so do their derivatives."""

import json
import random
import re

import jsonschema
import pytest

import guided
from budgets import budgeted_walk, needed
from driving import allowed, masks_accept, random_walk, small_vocabulary
from guided.fsm.language.counted import Counted
from guided.fsm.language.tables import TableState
from guided.regex import lexers
from safety_cases import cold_vocabulary

LETTERS = "abcé"
KEYWORDS = ["ab", "ba", "c1", "1,", "aé", "bb"]
PATTERNS = [
    r"(?s)(?!.*(?:W)).*",
    r"(?!.*\b(?:W)\b).*",
    r"(?i)(?!.*(?:^|\W)(?:W)1?(?:\W|$)).{3,9}",
    r"(?:(?!W).)*",
    r"(?:(?!\b(?:W)).){2,8}",
    r"(?:(?!W)[^,])*,a",
    r"(?!.*(?:W))(?!.*1(?:W)?1)[a-c1é]+",
    r"(?!(?:W)$)[a-cé]+",
    r".*(?:W).*",
    r"[^1]*(?:W)\b.?",
    r"(?!.*(?:W))(?:[a-c]{2})*",
    r"(?!.*(?:W|[ab][1,]c)).*",
    "".join(f"(?=.*{word})" for word in KEYWORDS) + ".{1,14}",
    "".join(rf"(?=.*\b{word})" for word in KEYWORDS[:5]) + ".*",
]


def some_words(rng, count=40):
    return ["".join(rng.choices(LETTERS, k=rng.randint(3, 5))) for _ in range(count)]


def some_text(rng, words):
    pieces = [*LETTERS, *'A1, \n"', *KEYWORDS, *rng.sample(words, 3), rng.choice(words)[:-1]]
    return "".join(rng.choices(pieces, k=rng.randint(0, 7)))


def has_table(constraint):
    found = [lexer for lexer, _ in constraint.start().expand()]
    found = [getattr(lexer, "rest", lexer) for lexer in found]
    return any(isinstance(x.base if isinstance(x, Counted) else x, TableState) for x in found)


def accepts(index, text):
    return masks_accept(index, small_vocabulary(), list(text.encode()))


@pytest.mark.parametrize("template", PATTERNS)
def test_a_table_has_the_language_that_re_gives(template):
    rng = random.Random(template)
    words = some_words(rng)
    pattern = template.replace("(?:W", "(?:#").replace("(?!W", "(?!#").replace("#", "|".join(words))
    constraint, vocabulary = guided.Regex(pattern), small_vocabulary()
    assert has_table(constraint)
    index = guided.compile(constraint, vocabulary)
    for text in (some_text(rng, words) for _ in range(150)):
        assert accepts(index, text) == bool(re.fullmatch(pattern, text, re.ASCII)), text
    for seed in range(3):
        tokens = random_walk(constraint, vocabulary, random.Random(seed), 8, against_reference=True)
        assert re.fullmatch(pattern, vocabulary.decode(tokens), re.ASCII)


def schemas(words):
    banned = {"not": {"pattern": "|".join(words)}}
    return [
        banned,
        banned | {"minLength": 3, "maxLength": 7},
        banned | {"pattern": "^[a-c].*,$"},
        {"not": {"pattern": rf"\b({'|'.join(words)})\b|\n\""}, "maxLength": 12},
        {"not": {"anyOf": [{"pattern": word} for word in words]}},
        {"pattern": "|".join(words), "minLength": 5},
        {"allOf": [{"pattern": word} for word in KEYWORDS], "minLength": 4, "maxLength": 12},
    ]


@pytest.mark.parametrize("number", range(7))
@pytest.mark.parametrize("spare", [None, 0, 3])
def test_a_table_gives_the_masks_that_derivatives_give(number, spare, monkeypatch):
    schema = {"type": "string", **schemas(some_words(random.Random(number)))[number]}
    tabled = guided.JsonSchema(schema)
    assert has_table(tabled)
    vocabulary, index = small_vocabulary(), guided.compile(tabled, small_vocabulary())
    monkeypatch.setattr(lexers, "needs_table", lambda term: False)
    derived = guided.JsonSchema(schema)
    assert not has_table(derived)
    other = guided.compile(derived, cold_vocabulary())
    budget = None if spare is None else needed(index) + spare
    for rng in map(random.Random, range(2)):
        if budget is None:
            tokens = random_walk(tabled, vocabulary, rng, 12)
        else:
            tokens = budgeted_walk(index, vocabulary, budget, rng)
        jsonschema.validate(json.loads(vocabulary.decode(tokens)), schema)
        matchers = index.matcher(budget), other.matcher(budget)
        for token in tokens:
            assert allowed(matchers[0], vocabulary) == allowed(matchers[1], vocabulary)
            assert all(matcher.advance(token) for matcher in matchers)


@pytest.mark.parametrize("number", range(7))
def test_tokens_run_on_past_the_end_of_a_table(number):
    item = {"type": "string", "maxLength": 14, **schemas(some_words(random.Random(number)))[number]}
    constraint = guided.JsonSchema({"type": "array", "items": item, "minItems": 2}, whitespace="")
    for rng in map(random.Random, range(2)):
        random_walk(constraint, small_vocabulary(), rng, 14, against_reference=True)


def test_free_text_excludes_many_words():
    rng = random.Random(0)
    words = some_words(rng, 60)
    constraint = guided.FreeText([*words, "a\ud800"])
    assert has_table(constraint)
    index = guided.compile(constraint, small_vocabulary())
    for text in (some_text(rng, words) for _ in range(300)):
        assert accepts(index, text) == (not any(word in text for word in words)), text


def test_a_table_with_gaps_in_its_lengths_is_not_held_to_a_minimum():
    words = "|".join(some_words(random.Random(0)))
    schema = {"pattern": "^(1[a-c]{2})*$", "not": {"pattern": words}, "type": "string"}
    index = guided.compile(
        guided.JsonSchema(schema | {"minLength": 4, "maxLength": 8}), small_vocabulary()
    )
    assert [accepts(index, json.dumps("1ab" * count)) for count in (1, 2, 3)] == [0, 1, 0]
    assert index.matcher().count_allowed(list(b'"1ab1ab1')) == 7


def test_too_many_keywords_under_a_length_are_refused_with_the_cause():
    keywords = [{"pattern": f"{a}{b}word"} for a in "abcd" for b in "efgh"]
    schema = {"type": "string", "maxLength": 120, "allOf": keywords}
    with pytest.raises(guided.LimitError, match=r"too many orders.*Limits\.regex_states"):
        accepts(guided.compile(guided.JsonSchema(schema), small_vocabulary()), '"aeword"')
