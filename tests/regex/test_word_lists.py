"""A long list of words is one term, and means what the union of its words does."""

import json
import random
import re

import pytest

import guided
from driving import accepts, allowed, random_walk, small_vocabulary
from guided.regex import lowering

FORMS = [
    "(?:W)",
    "(?:W)(?: (?:W))*",
    "(?:(?:W), ){0,2}a?",
    "(?:W|[0-9]+)é",
    r"(?!.*\b(?:W)\b)[abc 1é]*",
    "[abc ]*(?<!b)(?:W)",
    "(?i:W)+",
    "(?=W).{2}",
]


def random_words(rng):
    letters = ["a", "b", "c", "é", "1", *rng.choice([[], ["[ab]", r"\d"], ['"', "/"]])]
    return "|".join("".join(rng.choices(letters, k=rng.randint(1, 4))) for _ in range(40))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("in_json", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_masks_equal_those_of_a_union_and_verdicts_those_of_re(form, in_json, seed, monkeypatch):
    rng, vocabulary = random.Random(f"{form}{seed}"), small_vocabulary()
    words = random_words(rng) + rng.choice(["", "", "|"])
    if in_json and "(?i:" in form:
        form = "(?:W)+"
    built = []
    for few in (1000, 32):
        monkeypatch.setattr(lowering, "FEW_WORDS", few)
        pattern = form.replace("W", words) + "(?:)" * (few == 32)  # or they would share an index
        schema = {"type": "string", "pattern": f"^(?:{pattern})$"}
        built.append(guided.JsonSchema(schema) if in_json else guided.Regex(pattern))
    tokens = random_walk(built[1], vocabulary, rng, steps=12, against_reference=True)
    matchers = [guided.compile(each, vocabulary).matcher() for each in built]
    for token in tokens:
        assert allowed(matchers[0], vocabulary) == allowed(matchers[1], vocabulary)
        assert all(matcher.advance(token) for matcher in matchers)
    for _ in range(20):
        text = "".join(rng.choices("abc1é ,A", k=rng.randint(0, 5)))
        is_match = bool(re.fullmatch(pattern, text, re.ASCII))
        assert accepts(built[1], json.dumps(text) if in_json else text) == is_match, text


def test_a_budget_finishes_a_word():
    words = [f"{'ab' * (n % 5)}{n}c" for n in range(100)]
    vocabulary, rng = small_vocabulary(), random.Random(0)
    index = guided.compile(guided.Regex(f"(?:(?:{'|'.join(words)}) ){{2}}"), vocabulary)
    for _ in range(20):
        matcher, tokens = index.matcher(10), []
        while not matcher.is_finished:
            tokens.append(rng.choice(sorted(allowed(matcher, vocabulary))))
            assert matcher.advance(tokens[-1])
        assert len(tokens) <= 10 and set(vocabulary.decode(tokens).split()) <= set(words)
