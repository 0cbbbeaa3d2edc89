"""The correction of `classify`, beside plain sums over a toy model's logits."""

import enum
import random
import string
from typing import Literal, Optional

import numpy as np
import pytest

import guided
from shown import shown
from toy_backend import logits_after, small_tokenizer, toy_model

TEXTS = [f"Ada is {age}, from Oslo." for age in (36, 7, 104, 52, 9)]
WORDS = ["name", "town", "system"]
MANY = [f"{a}_{b}" for a in ("name", "town", "user", "age") for b in ("one", "two", "six")]
NUMBERS = ["1", "2", "12"]


def user(content):
    return {"role": "user", "content": content}


def rendered(content):
    options = {"tokenize": False, "add_generation_prompt": True}
    return small_tokenizer().apply_chat_template([user(content)], **options)


def logprob(prompt, text, ends=()):
    encode = small_tokenizer().encode
    tokens, total = encode(prompt), 0.0
    for choices in [*([token] for token in encode(text)), *[list(ends)] * bool(ends)]:
        logits = logits_after(tokens).astype(np.float64)
        total += np.logaddexp.reduce(logits[choices]) - np.logaddexp.reduce(logits)
        tokens.append(choices[0])
    return total


def corrected(text, labels):
    tokenizer = small_tokenizer()
    closings = [ids for each in ('"', '".', '."') if len(ids := tokenizer.encode(each)) == 1]
    ends = [tokenizer.eos_token_id, *(ids[0] for ids in closings)]

    def weights(text):
        asked = f"Answer with one of: {', '.join(labels)}.\n\n{text}".strip()
        return np.array([logprob(rendered(asked) + 'The answer is "', x, ends) for x in labels])

    bias = np.mean([weights(each) for each in ("N/A", "", "[MASK]")], axis=0)
    return weights(text) - np.minimum(bias, np.sort(bias)[-2] + 1)


def softmax(weights):
    return np.exp(weights - np.logaddexp.reduce(weights))


def prompts_of(backend_calls):
    return "".join(small_tokenizer().decode(f.tokens) for feeds in backend_calls for f in feeds)


@pytest.mark.parametrize("kind", [{}, {"max_sequences": 1}, {"is_recurrent": True}], ids=str)
def test_weights_are_divided_by_those_for_no_content(kind):
    found = toy_model(**kind)[0].classify(TEXTS[:2], NUMBERS)
    for text, chances in zip(TEXTS, found, strict=False):
        assert list(chances.values()) == pytest.approx(softmax(corrected(text, NUMBERS)), rel=1e-4)


@pytest.mark.parametrize("kind", [{}, {"max_sequences": 1}, {"is_recurrent": True}], ids=str)
def test_likely_labels_are_also_weighed_by_the_text_that_they_give(kind):
    found = toy_model(**kind)[0].classify(TEXTS[:3], WORDS)
    for text, chances in zip(TEXTS, found, strict=False):
        expected = softmax(weights := corrected(text, WORDS))
        fits = [logprob(rendered(f"Write a short text about: {each}"), text) for each in WORDS]
        likely = expected > expected.max() / 1000
        expected[likely] = expected[likely].sum() * softmax(
            (weights + np.divide(fits, 3))[likely] / 2
        )
        assert list(chances.values()) == pytest.approx(expected, rel=1e-4)


def test_the_models_own_figures_are_one_argument_away():
    prompt, end = rendered("Answer with one of: a_b, town.\n\nHi"), small_tokenizer().eos_token_id
    expected = softmax([logprob(prompt, each, [end]) for each in ("a_b", "town")])
    found = toy_model()[0].classify("Hi", ["a_b", "town"], calibrate=False)
    assert list(found.values()) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("prompt", "options"),
    [
        ("Ada is from", {"raw": True}),
        (rendered("Hi"), {}),
        ([user("Hi"), {"role": "assistant", "content": "It is a"}], {}),
        ("Is Oslo a name or a town?", {"describe": False}),
    ],
    ids=["raw", "rendered", "prefilled", "own list"],
)
def test_a_prompt_that_no_probe_is_like_is_not_corrected(prompt, options):
    llm = toy_model()[0]
    expected = llm.classify(prompt, WORDS, calibrate=False, **options)
    assert llm.classify(prompt, WORDS, **options) == expected


def test_a_prompt_that_names_labels_is_not_read_as_a_text_about_them():
    text = "Is Oslo a town?"
    found = toy_model()[0].classify(text, WORDS)
    assert list(found.values()) == pytest.approx(softmax(corrected(text, WORDS)), rel=1e-4)


@pytest.mark.parametrize("labels", [WORDS, [*MANY, None]], ids=["listed", "unlisted"])
def test_a_result_does_not_depend_on_the_batch(labels):
    prompts = [*TEXTS[:3], [{"role": "system", "content": "S"}, user("Hi")], ""]
    together = toy_model()[0].classify(prompts, labels)
    assert together == toy_model()[0].classify(prompts[::-1], labels, batch_size=2)[::-1]
    assert together[1:4:2] == [toy_model()[0].classify(each, labels) for each in prompts[1:4:2]]


def test_the_bias_is_measured_once_for_labels_and_a_system_message():
    llm, backend = toy_model(cache_tokens=0)
    backend.weights_version = 0

    def probes(*arguments, **options):
        backend.calls.clear()
        llm.classify(*arguments, **options)
        return prompts_of(backend.calls).count("ASK]")

    assert probes(TEXTS, NUMBERS) == 1 and probes("Hi", NUMBERS) == 0
    assert probes("Hi", NUMBERS, system="S") == 1
    assert probes([{"role": "system", "content": "S"}, user("Ho")], NUMBERS) == 0
    assert probes("Hi", NUMBERS, examples=[("Ho", "1")]) == probes("Hi", NUMBERS[:2]) == 1
    backend.weights_version += 1
    assert probes("Hi", NUMBERS) == 1


def test_the_search_goes_by_corrected_weights(monkeypatch):
    """The model all but bans the first letter of the right label, and less so for this text."""
    tokenizer, rng = small_tokenizer(), random.Random(0)
    labels = [each + "".join(rng.choices("0123", k=5)) for each in string.ascii_lowercase]
    right, sign = tokenizer.encode("q")[0], tokenizer.encode("~")[0]

    def biased(tokens):
        logits = np.zeros(len(tokenizer), np.float32)
        logits[right] = -20 if sign in tokens else -40
        return logits

    monkeypatch.setattr("toy_backend.logits_after", biased)
    llm, backend = toy_model()
    backend.weights_version = 0
    options = {"describe": False}
    exact = llm.classify("~", labels, tolerance=0, **options)
    backend.calls.clear()
    assert llm.classify("~", labels, **options) == pytest.approx(exact, abs=0.001)
    assert exact[labels[16]] > 0.999 and backend.fed < 3 * len(labels)
    assert llm.classify("~", labels, calibrate=False, **options)[labels[16]] < 0.001


def test_how_common_a_label_is_among_the_examples_is_kept(monkeypatch):
    monkeypatch.setattr("toy_backend.logits_after", lambda _: logits_after([0]) / 100)
    examples = [(text, "1") for text in TEXTS[:3]] + [("Hi", "2")]
    found = toy_model()[0].classify("Ho", ["1", "2", "3"], examples=examples)
    assert list(found.values()) == pytest.approx([4 / 7, 2 / 7, 1 / 7])


def test_many_labels_are_first_asked_for_with_no_list_if_they_tell_their_meaning():
    def prompt(labels, **options):
        return shown("Hi", labels, job="classify", **options)

    assert "town" not in prompt(MANY) and prompt(MANY).endswith('It is about "')
    assert "name one, name two" in prompt(MANY, describe=True)
    assert "name_one, name_two" in prompt(MANY, calibrate=False)
    assert "- p11: Level 11." in prompt({f"p{n}": f"Level {n}." for n in range(12)})


@pytest.mark.parametrize(
    ("labels", "listed"),
    [
        (["LATE_FEE", "REFUND"], "late fee, refund"),
        (["PlayMusic", "RateBook"], "play music, rate book"),
        (["JavaScript", "SQL", "Go"], "JavaScript, SQL, Go"),
        (["a_b", "a b"], "a_b, a b"),
        (["_", "b"], "_, b"),
    ],
)
def test_labels_are_written_as_words(labels, listed):
    assert f"one of: {listed}." in shown("Hi", labels, job="classify")


def test_descriptions_and_examples_go_into_the_request_for_a_text():
    llm, backend = toy_model(cache_tokens=0, max_sequences=1)
    meanings = dict.fromkeys(MANY, "Of Oslo.")
    llm.classify("Hi", meanings, examples=[("Ada is 36", "age_six")], system="Be brief.")
    asked = "about: age six (Of Oslo.)<|im_end|>\n<|im_start|>assistant\nAda is 36<|im_end|>"
    assert asked in prompts_of(backend.calls)


@pytest.mark.parametrize(("labels", "is_asked"), [(["t1", "t2"], True), (["yes", "no"], False)])
def test_its_examples_say_what_a_code_is_about(labels, is_asked):
    llm, backend = toy_model(cache_tokens=0, max_sequences=1)
    llm.classify(TEXTS, labels, examples=zip(["Oslo", "Ada"], labels, strict=True))
    assert ("about: Oslo<|im_end|>" in prompts_of(backend.calls)) == is_asked


Town = enum.Enum("Town", {"OSLO": "Oslo", "ROME": "Rome"})


@pytest.mark.parametrize(
    ("labels", "keys"),
    [
        (["Oslo", None], ["Oslo", None]),
        ({None: "Any other place.", "Oslo": None}, [None, "Oslo"]),
        (Optional[Literal["Oslo", "Rome"]], ["Oslo", "Rome", None]),  # noqa: UP045
        (Literal["Oslo", None], ["Oslo", None]),
        (Town | None, [*Town, None]),
        ([None], [None]),
    ],
)
def test_none_is_a_label(labels, keys):
    found = toy_model()[0].classify("Hi", labels, examples=[("Ho", None)])
    assert list(found) == keys and sum(found.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["a", None, None], {}, "'none of these' comes twice"),
        (str | None, {}, "must be a list, an Enum or a Literal"),
        (["a", "b"], {"examples": [("Hi", None)]}, r"examples\[0\] has the label None"),
    ],
)
def test_mistakes_with_none_are_named(labels, options, message):
    with pytest.raises(guided.GuidedError, match=message):
        toy_model()[0].classify("Hi", labels, **options)


def test_a_prompt_that_is_too_long_fails_alone():
    llm = toy_model(context=400)[0]
    long, short = llm.classify(["x " * 400, "Hi"], WORDS, return_exceptions=True)
    assert isinstance(long, guided.GuidedError) and short == llm.classify("Hi", WORDS)
