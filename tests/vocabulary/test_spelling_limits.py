"""Vocabularies that cannot spell everything."""

import functools
import itertools
import json
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import guided
from driving import allowed, masks_accept, random_walk, small_vocabulary, text_of
from models import SMOLLM, load_tokenizer

PIECES = ["a", "b", "c", "[ab]", "[bc]", "(?:ab|c)", "é", "[aé]"]
TOKENS = ["".join(letters) for n in (1, 2, 3) for letters in itertools.product("abcé", repeat=n)]


def vocabulary_of(*texts):
    return guided.Vocabulary([*(text.encode() for text in texts), None], [len(texts)])


def without(*characters):
    missing = set("".join(characters).encode())
    tokens = [None if not t or missing.intersection(t) else t for t in small_vocabulary().tokens]
    return guided.Vocabulary(tokens, small_vocabulary().eos_token_ids)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.randoms(use_true_random=True))
def test_a_token_is_allowed_exactly_when_tokens_can_finish_the_text(rng):
    pattern = "|".join(
        "".join(rng.choice(PIECES) + rng.choice(["", "?"]) for _ in range(rng.randint(1, 3)))
        for _ in range(2)
    )
    tokens = rng.sample(TOKENS[:20], 4) + rng.sample(TOKENS[20:], 4)
    texts = ("".join(t) for n in range(7) for t in itertools.product("abcé", repeat=n))
    matches = list(filter(re.compile(pattern).fullmatch, texts))
    prefixes = {text[:n] for text in matches for n in range(len(text) + 1)}

    @functools.cache
    def can_finish(text):
        return text in prefixes and (text in matches or any(can_finish(text + t) for t in tokens))

    vocabulary = vocabulary_of(*tokens)
    if not can_finish(""):
        with pytest.raises(guided.VocabularyError, match="cannot spell"):
            guided.compile(guided.Regex(pattern), vocabulary)
        return
    matcher, text = guided.compile(guided.Regex(pattern), vocabulary).matcher(), ""
    while True:
        expected = {n for n, token in enumerate(tokens) if can_finish(text + token)}
        assert allowed(matcher, vocabulary) == expected | ({8} if text in matches else set())
        assert {n for n in range(8) if matcher.fork().advance(n)} == expected
        if not expected:
            break
        matcher.advance(token := rng.choice(sorted(expected)))
        text += tokens[token]


def test_whole_words_are_enough():
    vocabulary = vocabulary_of("yes", "no", "y", "may")
    matcher = guided.compile(guided.Choice(["yes", "no", "maybe"]), vocabulary).matcher()
    assert allowed(matcher, vocabulary) == {0, 1}


@pytest.mark.parametrize(
    ("constraint", "missing"),
    [
        (guided.Regex(r".+\{"), "{"),
        (guided.Regex("a{300}道"), "道"),
        (guided.Choice(["x{", "y{"]), "{"),
        (guided.JsonSchema({"type": "object"}), "}"),
        (guided.JsonSchema({"type": "object", "required": ["a", "zoo"]}), "z"),
    ],
    ids=repr,
)
def test_the_error_names_the_character(constraint, missing):
    with pytest.raises(guided.VocabularyError, match=re.escape(f"cannot spell {missing!r}")):
        guided.compile(constraint, without(missing))


SCHEMA = {
    "type": "object",
    "properties": {"a": {"enum": ["z", "b"]}, "b": {"const": "z"}, "c": {"$ref": "#"}},
}


@pytest.mark.parametrize("missing", ["z", "z]", "z\\", "z,", "zu\n"])
def test_what_can_be_spelt_never_meets_a_dead_end(missing):
    vocabulary = without(missing)
    walks = [random_walk(guided.JsonSchema(SCHEMA), vocabulary, random.Random(n)) for n in range(4)]
    documents = [json.loads(text_of(walk, vocabulary)) for walk in walks]
    assert all(each.get("a", "b") == "b" and "b" not in each for each in documents)


def test_a_key_whose_value_cannot_be_spelt_is_not_finished():
    vocabulary = without("z")
    index = guided.compile(guided.JsonSchema(SCHEMA, undeclared_keys=True), vocabulary)
    assert masks_accept(index, vocabulary, b'{"a":"b","c":{"bb":1}}')
    matcher = index.matcher()
    assert all(map(matcher.advance, b'{"b'))
    assert not matcher.advance(ord('"'))


def test_a_real_vocabulary_that_lacks_some_control_bytes():
    tokenizer = load_tokenizer(SMOLLM)
    vocabulary = guided.Vocabulary.from_tokenizer(tokenizer)
    matcher = guided.compile(guided.Regex("a\x04|b"), vocabulary).matcher()
    assert allowed(matcher, vocabulary) == set(tokenizer.encode("b"))
    with pytest.raises(guided.VocabularyError, match=r"U\+0004"):
        guided.compile(guided.Regex("a\x04"), vocabulary)
