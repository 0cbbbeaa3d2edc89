"""Quotations. Python's `in` judges them."""

import json
import pickle
import random
from typing import Annotated

import numpy as np
import pydantic
import pytest

import guided
from budgets import budgeted_walk, needed
from driving import accepts, allowed, llama3, random_walk, small_vocabulary, text_of
from guided import Substring

TEXT = 'abab, a "b" é\\道\n🦊 aab'


def quotations(chunks, least=0, most=99):
    cuts = range(len(chunks) + 1)
    runs = {"".join(chunks[start:stop]) for start in cuts for stop in cuts}
    return {run for run in runs if least <= len(run) <= most}


WORDS = ["abab", ",", " ", "a", " ", '"', "b", '"', " ", "é", "\\", "道", "\n", "🦊", " ", "aab"]
CASES = {
    "characters": (Substring(TEXT), quotations(TEXT)),
    "words": (Substring(TEXT, "words"), quotations(WORDS)),
    "chunks": (Substring(["ab", "", "a", "ba"]), quotations(["ab", "a", "ba"])),
    "lengths": (Substring(TEXT, "words", min_length=3, max_length=5), quotations(WORDS, 3, 5)),
    "nothing": (Substring(""), {""}),
}


@pytest.mark.parametrize("name", CASES)
def test_just_the_quotations_are_allowed(name):
    constraint, good = CASES[name]
    constraint = pickle.loads(pickle.dumps(constraint))
    field = guided.JsonSchema({"type": "array", "items": constraint})
    for text in sorted(quotations(TEXT) | {"ba a", "aba", "x"})[::3]:
        assert accepts("<" + constraint + "b", f"<{text}b") == (text in good), text
        for is_ascii in (False, True):
            assert accepts(field, json.dumps([text], ensure_ascii=is_ascii)) == (text in good), text


@pytest.mark.parametrize("name", CASES)
def test_masks_equal_the_reference_and_budgets_hold(name):
    constraint, good = CASES[name]
    words, rng = small_vocabulary(), random.Random(0)
    field = guided.JsonSchema({"type": "array", "items": constraint, "minItems": 1})
    for _ in range(4):
        tokens = random_walk("a" + constraint + '"', words, rng, against_reference=True)
        assert text_of(tokens, words).decode()[1:-1] in good
        tokens = random_walk(field, words, rng, against_reference=True)
        assert good >= set(json.loads(text_of(tokens, words)))
        index = guided.compile(field, words)
        tokens = budgeted_walk(index, words, needed(index) + rng.randrange(4), rng)
        assert good >= set(json.loads(text_of(tokens, words)))


def test_whole_masks_on_a_long_text_and_a_real_vocabulary(limited_work):
    encoding, words = llama3()
    rng = random.Random(0)
    text = "".join(rng.choices([encoding.decode([n]) for n in range(300, 9000)], k=20_000))
    data = text.encode()
    matcher = guided.compile(Substring(text), words).matcher()
    sample = set(np.random.default_rng(0).choice(128_000, 1500).tolist())
    written = b""
    for token in encoding.encode(text[5000:5030]):
        expected = {each for each in sample | {token} if written + words.tokens[each] in data}
        if not written:  # A quotation starts with a whole character.
            expected = {each for each in expected if words.tokens[each][0] >> 6 != 2}
        assert allowed(matcher, words) & (sample | {token}) == expected
        assert matcher.advance(token)
        written += words.tokens[token]


@pytest.fixture
def limited_work():
    """Far too little to build a state for each stretch of the text that is a token."""
    llama3()
    usual = guided.set_limits(guided.Limits(work_bytes=4 << 20))
    yield
    guided.set_limits(usual)


def test_the_keyword_goes_with_all_others():
    quote = {"x-substring": {"text": "one two three", "by": "words"}, "type": "string"}
    schema = guided.JsonSchema(json.dumps(quote | {"pattern": "^t", "not": {"const": "two"}}))
    texts = ["three", "two three", "two", "one", "t"]
    assert [accepts(schema, f'"{text}"') for text in texts] == [True, True, False, False, False]
    unique = guided.JsonSchema({"type": "array", "items": quote, "uniqueItems": True})
    assert accepts(unique, '["three","one"]') and not accepts(unique, '["three","three"]')


def test_a_field_of_a_pydantic_model():
    class Answer(pydantic.BaseModel):
        quote: Annotated[str, Substring(TEXT, min_length=2), pydantic.Field(max_length=4)]
        others: list[Annotated[str | None, Substring("x y", "words")]]

    words, rng = small_vocabulary(), random.Random(0)
    for schema in map(guided.JsonSchema, (Answer, Answer.model_json_schema())):
        assert accepts(schema, '{"quote":"bab","others":[null,"x "]}')
        for _ in range(10):
            answer = Answer.model_validate_json(text_of(random_walk(schema, words, rng), words))
            assert answer.quote in quotations(TEXT, 2, 4)
    with pytest.raises(pydantic.ValidationError, match="not a quotation"):
        Answer(quote="bb", others=[])
    with pytest.raises(guided.ConstraintError, match="annotates a str"):
        pydantic.TypeAdapter(Annotated[list[str], Substring("a")])


@pytest.mark.parametrize(
    ("text", "whole", "broken"),
    [
        ("यह किताब नई है", ["किताब", "नई है"], ["िताब", "कि", "किता", "ह"]),
        ("un cafe\u0301 noir", ["cafe\u0301"], ["cafe", "\u0301 noir"]),
        ("من می\u200cروم", ["می\u200cروم"], ["می", "روم"]),
        ("她明天去上海开会。", ["上海", "开会。"], ["上开"]),
        ("明日iPhone15を東京で買う", ["東京", "iPhone15", "買う"], ["Phone15", "iPhone1"]),
        ("ฉันไปที่กรุงเทพ", ["กรุงเทพ", "ที่"], ["ที", "ุงเทพ"]),
        ("\u0301a 1\ufe0f\u20e3", ["\u0301a", "1\ufe0f\u20e3"], ["1"]),
    ],
)
def test_words_in_any_script(text, whole, broken):
    quote = Substring(text, "words")
    assert [each for each in (text, *whole, *broken) if accepts(quote, each)] == [text, *whole]


@pytest.mark.parametrize(
    ("setting", "expected"),
    [("strip_whitespace", "It rained."), ("to_lower", "it rained. "), ("to_upper", "IT RAINED. ")],
)
def test_a_quotation_passes_a_model_that_changes_its_strings(setting, expected):
    quote, change = Substring(["It rained. ", "We left."]), {setting: True}
    adapters = [
        pydantic.TypeAdapter(Annotated[str, quote], config={f"str_{setting}": True}),
        pydantic.TypeAdapter(Annotated[str, pydantic.StringConstraints(**change), quote]),
        pydantic.TypeAdapter(Annotated[str, quote, pydantic.StringConstraints(**change)]),
    ]
    for adapter in adapters:
        assert adapter.validate_json('"It rained. "') == expected
        for text in map(json.dumps, quotations(quote.text)):
            if accepts(guided.JsonSchema(adapter), text):
                adapter.validate_json(text)
        with pytest.raises(pydantic.ValidationError, match="not a quotation"):
            adapter.validate_json('"It snowed. "')
    assert all(accepts(guided.JsonSchema(each), '"It rained. "') for each in adapters[:2])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Substring(b"a"), "takes a string or a list"),
        (lambda: Substring(["a", 1]), "chunk 1 must be a string"),
        (lambda: Substring("a\ud800"), "character 1 is a lone surrogate"),
        (lambda: Substring("a", "lines"), "by must be"),
        (lambda: Substring(["a"], "words"), "in chunks"),
        (lambda: Substring("a", min_length=2, max_length=1), "min_length <= max_length"),
        (lambda: Substring("abc", "words", min_length=1, max_length=2), "no quotation"),
        (lambda: guided.JsonSchema({"x-substring": "a"}), "schema at #: 'x-substring' must be"),
    ],
)
def test_bad_input_is_refused(make, cause):
    with pytest.raises(guided.ConstraintError, match=cause):
        make()
