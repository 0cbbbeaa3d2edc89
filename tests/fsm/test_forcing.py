"""Jumping forward, and checking a draft."""

import json
import random

import pytest

import guided
from driving import allowed, llama3, random_walk, small_vocabulary
from models import SMOLLM, load_tokenizer
from random_schemas import random_schema

RECORD = {
    "type": "object",
    "properties": {"customer_name": {"type": "string"}, "version": {"const": 1234567}},
    "required": ["customer_name", "version"],
    "additionalProperties": False,
}


def after(constraint, text, max_tokens=None):
    encoding, vocabulary = llama3()
    matcher = guided.compile(constraint, vocabulary).matcher(max_tokens)
    assert all(map(matcher.advance, encoding.encode(text)))
    return matcher


@pytest.mark.parametrize(
    ("constraint", "text", "forced"),
    [
        (guided.JsonSchema(RECORD, whitespace=""), "", b'{"customer_name":"'),
        (guided.JsonSchema(RECORD, whitespace=""), '{"customer_name":"A"', b',"version":1234567}'),
        (guided.JsonSchema(RECORD), '{"', b'customer_name":'),
        (guided.Choice(["interior", "internal"]), "", b"inter"),
        (guided.Regex("ab(cd)?"), "", b"ab"),
        (guided.Regex("ab(cd)?"), "ab", b""),
        (guided.Regex("x[éè]"), "", b"x\xc3"),
        (guided.Regex("a{5000}"), "", b"a" * 1024),
        (guided.Grammar('root ::= "(" ("a" | "b") ")" " end"'), "(a", b") end"),
        ("go" + (guided.Token(5) | "x"), "", b"go"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_forced_bytes(constraint, text, forced):
    assert after(constraint, text).forced_bytes() == forced


def test_forced_bytes_are_all_that_the_masks_leave_no_choice_about():
    vocabulary = guided.Vocabulary([*(bytes([byte]) for byte in range(256)), None], [256])
    checked = 0
    for seed in range(40):
        rng = random.Random(seed)
        try:
            constraint = guided.JsonSchema(random_schema(rng), whitespace="")
        except guided.ConstraintError:
            continue
        matcher = guided.compile(constraint, vocabulary).matcher()
        for token in random_walk(constraint, vocabulary, rng, steps=30):
            trial, expected = matcher.fork(), []
            while len(choices := allowed(trial, vocabulary)) == 1 and not trial.can_end:
                expected += choices
                trial.advance(*choices)
            assert matcher.forced_bytes() == bytes(expected)
            checked += len(expected)
            matcher.advance(token)
    assert checked > 50


@pytest.mark.parametrize(
    ("constraint", "text", "spelt"),
    [
        # The last quote may become part of a token such as `":"",`.
        (guided.JsonSchema(RECORD, whitespace=""), "", '{"customer_name'),
        (guided.Choice(["the interior", "the internal"]), "", "the"),
        (guided.Regex("Total: 1234567 items"), "", "Total: 1234567 items"),
        (guided.Regex("x[éè]"), "", "x"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_forced_tokens_are_the_tokenizers_own_less_a_tail(constraint, text, spelt):
    encoding, _ = llama3()
    matcher = after(constraint, text)
    assert matcher.forced_tokens() == encoding.encode(spelt)
    assert matcher.forced_tokens(encoding.encode) == encoding.encode(spelt)
    assert matcher.token_count == len(encoding.encode(text))


def test_jumping_gives_the_encoding_of_the_whole_output():
    tokenizer = load_tokenizer(SMOLLM)
    index = guided.compile(guided.JsonSchema(RECORD), guided.Vocabulary.from_tokenizer(tokenizer))
    tokens = tokenizer.encode(json.dumps({"customer_name": "Ada", "version": 1234567}))
    matcher, jumped = index.matcher(), 0
    while matcher.token_count < len(tokens):
        forced, left = matcher.forced_tokens(), tokens[matcher.token_count :]
        assert forced == left[: len(forced)]
        jumped += len(forced)
        assert all(map(matcher.advance, forced or left[:1]))
    assert jumped >= 10


def test_a_first_token_has_the_space_that_its_decoder_strips():
    tokens = [*(bytes([byte]) for byte in range(256)), b" a", None]
    first = [text and text.removeprefix(b" ") for text in tokens]
    vocabulary = guided.Vocabulary(tokens, [257], first_tokens=first)
    assert guided.compile(guided.Regex("ab"), vocabulary).matcher().forced_tokens() == [256, 98]


def test_forced_tokens_keep_to_the_budget():
    vocabulary = guided.Vocabulary([b"a", b"b", b"c", b"abc", None], [4])
    index = guided.compile(guided.Regex("abc"), vocabulary)
    assert index.matcher().forced_tokens() == [0, 1, 2]
    assert index.matcher(max_tokens=2).forced_tokens() == []


def test_a_draft_is_checked_without_moving():
    vocabulary = small_vocabulary()
    (end,) = vocabulary.eos_token_ids
    index = guided.compile(guided.Regex("a+b"), vocabulary)
    matcher = index.matcher()
    before = allowed(matcher, vocabulary)
    assert matcher.count_allowed(b"aab") == 3
    assert matcher.count_allowed([*b"ab", end]) == 3
    assert matcher.count_allowed(b"aacb") == 2
    assert matcher.count_allowed([-1]) == matcher.count_allowed([]) == 0
    assert allowed(matcher, vocabulary) == before
    assert index.matcher(max_tokens=3).count_allowed(b"aab") == 1
