"""The arguments and results of `guided.Model`'s jobs."""

import math
import random

import numpy as np
import pytest

import guided
from guided.jobs.engines import pick_engine
from toy_backend import logits_after, plain_greedy, small_tokenizer, toy_model

LETTERS = guided.Regex("[a-c]{20}")


@pytest.fixture
def llm():
    return toy_model()[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_new_tokens": 5}, "generate takes no max_new_tokens: use max_tokens"),
        ({"do_sample": True}, "set temperature"),
        ({"temprature": 1}, "did you mean temperature"),
        ({"tools": []}, r"guided.Tools\(tools\) as the constraint"),
        ({"response_format": int}, "second argument"),
        ({"colour": 1}, "it takes system, examples"),
        ({"max_tokens": 0}, "max_tokens must be a whole number from 1, not 0"),
        ({"max_tokens": True}, "max_tokens must be"),
        ({"temperature": "hot"}, "temperature must be a number"),
        ({"temperature": math.nan}, "temperature must be a number"),
        ({"top_p": 90}, "top_p must be a number from 0 to 1"),
        ({"seed": 1.5}, "seed must be a whole number"),
        ({"stop": ""}, "stop must be a string that is not empty"),
        ({"stop": [3]}, "stop must be"),
        ({"logit_bias": {"a": 1}}, "from token ids to numbers"),
        ({"logit_bias": {10**6: 1}}, "has the id 1000000"),
        ({"system": ["a"]}, "system must be a string"),
    ],
)
def test_a_wrong_argument_names_its_fix(llm, options, message):
    with pytest.raises(guided.GuidedError, match=message):
        llm.generate("Hi", LETTERS, **options)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: guided.Model("gpt2"), r"call guided.load\('gpt2'\)"),
        (lambda: guided.Model(object(), small_tokenizer()), "not object"),
        (lambda: guided.Model(toy_model()[1]), "needs its tokenizer"),
        (lambda: guided.load(toy_model()[1]), "use guided.Model"),
        (lambda: guided.load("gpt2", engine="ollama"), "one of transformers, llama.cpp, mlx"),
        (lambda: guided.load("gpt2", cache_tokens=-1), "cache_tokens must be"),
        (lambda: guided.load("gpt2", torch_dtype="float32"), "torch_dtype: use dtype"),
        (lambda: guided.load("gpt2", revision="main"), "pass it to guided.Model"),
        (lambda: guided.load("https://huggingface.co/a/b"), "pass owner/name"),
    ],
)
def test_a_wrong_model_names_its_fix(attempt, message):
    with pytest.raises(guided.GuidedError, match=message):
        attempt()


def test_the_source_picks_the_engine(tmp_path):
    (tmp_path / "a.gguf").touch()
    sources = [tmp_path / "a.gguf", tmp_path, "owner/model-GGUF", "missing.gguf"]
    assert {pick_engine(str(each)) for each in sources} == {"llama.cpp"}
    (tmp_path / "config.json").touch()
    assert pick_engine(str(tmp_path)) == pick_engine("owner/model") == "transformers"


def test_one_prompt_gives_one_result_and_any_other_iterable_a_list(llm):
    text = llm.generate("Hi", LETTERS)
    assert llm.generate([{"role": "user", "content": "Hi"}], LETTERS) == text
    assert llm.generate(iter(["Hi"]), LETTERS) == [text] and llm.generate([], LETTERS) == []


def test_the_limit_names_what_to_change(llm):
    with pytest.raises(guided.IncompleteOutputError, match="3 tokens: raise max_tokens") as caught:
        llm.generate("Hi", LETTERS, max_tokens=3, raw=True)
    assert caught.value.partial_text == plain_greedy("Hi", LETTERS, 3)
    with pytest.raises(guided.IncompleteOutputError, match="9 positions are full, so shorten"):
        toy_model(context=9)[0].generate("Hi", LETTERS, raw=True)
    with pytest.raises(guided.BudgetError, match="max_tokens"):
        llm.generate("Hi", LETTERS, max_tokens=3, budget=True)
    with pytest.warns(guided.BudgetWarning) as warned:
        wanted = guided.Regex("[0-9]+~")
        assert llm.generate("Hi", wanted, max_tokens=3, budget=True, raw=True).endswith("~")
    assert warned[0].filename == __file__


def test_a_stop_string_ends_an_output_before_it(llm):
    whole = plain_greedy("Hi", LETTERS)
    stop, free = whole[8:12], guided.Regex("[a-c]{20}|[a-c]{8}~")
    with pytest.raises(guided.IncompleteOutputError, match="a stop string") as caught:
        llm.generate("Hi", free, stop=stop, raw=True)
    assert caught.value.partial_text == whole[: whole.index(stop)]
    lines = guided.Regex("[a-c]{3}(~[a-c]{3}){0,1}")
    bias = {small_tokenizer().convert_tokens_to_ids("~"): 99}
    assert len(llm.generate("Hi", lines, stop=["~"], raw=True, logit_bias=bias)) == 3


def test_free_text_ends_at_a_stop_that_a_stream_never_shows(llm):
    with pytest.raises(guided.IncompleteOutputError) as caught:
        llm.generate("Hi", max_tokens=6, raw=True, logit_bias={2: -math.inf})
    whole = caught.value.partial_text
    stop, options = whole[-6:-1], {"raw": True, "logit_bias": {2: -math.inf}}
    expected = whole[: whole.index(stop)]
    assert llm.generate("Hi", stop=stop, **options) == expected
    texts = list(llm.stream("Hi", stop=stop, **options))
    assert texts[-1] == expected and all(expected.startswith(each) for each in texts)


def exact_chances(prompt, labels):
    tokenizer, weights = small_tokenizer(), []
    for label in labels:
        tokens, weight = tokenizer.encode(prompt), 0.0
        for token in [*tokenizer.encode(label), tokenizer.eos_token_id]:
            logits = 3 * logits_after(tokens).astype(np.float64)
            weight += logits[token] - np.logaddexp.reduce(logits)
            tokens.append(token)
        weights.append(weight)
    return np.exp(weights - np.logaddexp.reduce(weights))


@pytest.mark.parametrize("kind", [{}, {"max_sequences": 1}, {"is_recurrent": True}], ids=str)
def test_labels_are_within_the_tolerance_of_exact(monkeypatch, kind):
    monkeypatch.setattr("toy_backend.logits_after", lambda tokens: 3 * logits_after(tokens))
    rng, fed = random.Random(0), {}
    labels = sorted({"".join(rng.choices("0123", k=rng.randint(1, 6))) for _ in range(90)})
    prompts = [f"Which of them is it, number {n}?" for n in range(8)]
    expected = [exact_chances(each, labels) for each in prompts]
    for tolerance in 0, 0.001, 0.1:
        llm, backend = toy_model(**kind)
        found = llm.classify(prompts, labels, raw=True, tolerance=tolerance)
        for chances, exact in zip(found, expected, strict=True):
            assert list(chances) == labels and min(chances.values()) > 0
            assert list(chances.values()) == pytest.approx(exact, abs=tolerance + 1e-5)
        fed[tolerance] = backend.fed
    assert fed[0.1] <= fed[0.001] < fed[0]


@pytest.mark.parametrize("cache_tokens", [0, 50, 16_384])
def test_classify_computes_its_prompt_once_whatever_is_kept(cache_tokens):
    (llm, backend), prompt = toy_model(cache_tokens), "x y " * 100
    chances = llm.classify(prompt, np.arange(10, 100), raw=True, tolerance=0)
    assert len(chances) == 90 and backend.fed <= len(small_tokenizer().encode(prompt)) + 2 * 90
    llm.generate("Hi", LETTERS, raw=True)
    assert backend.held <= cache_tokens


def test_a_token_that_is_forced_and_banned_is_an_error(llm):
    bias = {small_tokenizer().convert_tokens_to_ids("~"): -math.inf}
    with pytest.raises(guided.GenerationError, match="no token that the constraint allows"):
        llm.generate("Hi", guided.Regex("~[0-9]"), raw=True, logit_bias=bias)


def test_data_is_written_on_one_line_and_text_as_the_model_likes(llm):
    schema = {"type": "array", "items": {"const": 1}, "minItems": 1, "maxItems": 1}
    options = {"logit_bias": {small_tokenizer().encode("\n")[0]: 99}}
    assert "\n" in llm.generate("Hi", guided.JsonSchema(schema), **options)
    assert "\n" in llm.explain("Hi", schema, describe=False, **options).text
    assert "\n" not in llm.explain("Hi", schema, **options).text


def test_after_examples_with_no_template_a_line_break_ends_free_text(llm):
    options = {"raw": True, "logit_bias": {small_tokenizer().encode("\n")[0]: 99}}
    text = llm.generate("Italy", examples=[("France", "Paris")], **options)
    assert text and "\n" not in text


def test_an_explanation_has_the_probabilities_before_and_after_the_mask(llm):
    tokenizer = small_tokenizer()
    explanation = llm.explain("Hi", guided.Regex("[0-2]~[0-2]"), raw=True)
    tokens = tokenizer.encode("Hi")
    allowed = ["012", "~", "012", [tokenizer.eos_token]]
    for step, texts in zip(explanation.steps, allowed, strict=True):
        chances = np.exp(logits_after(tokens).astype(np.float64))
        chances /= chances.sum()
        assert step.taken.probability == pytest.approx(chances[step.taken.token_id], rel=1e-4)
        assert step.favourite.token_id == chances.argmax()
        kept = chances[tokenizer.convert_tokens_to_ids(list(texts))].sum()
        assert step.kept == pytest.approx(kept, rel=1e-4)
        tokens.append(step.taken.token_id)
