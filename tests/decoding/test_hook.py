"""The plain callable, called the way that each engine calls it."""

import copy
import inspect
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import guided
from guided import GenerationError, GuidedError, LogitsHook

# `$` ends a sequence and `^` starts one.
LETTERS = "$^ab12P"
VOCABULARY = guided.Vocabulary([None, None, *(c.encode() for c in LETTERS[2:])], [0])


def make_hook(pattern="a1|b2+", **options):
    return LogitsHook(guided.Regex(pattern), VOCABULARY, **options)


def ids(text):
    return [LETTERS.index(letter) for letter in text]


def letters(logits):
    return "".join(LETTERS[n] for n in np.flatnonzero(np.isfinite(np.asarray(logits))))


def allowed(hook, text, width=7):
    return letters(hook(ids(text), np.zeros(width, np.float32)))


def test_the_ids_may_be_the_output_alone():
    hook = make_hook().clone()
    assert len(inspect.signature(hook).parameters) == 2
    outputs = ["", "", "a", "b", "b2", "a1", "a1$"]  # Two samples, taking turns
    masks = [letters(hook(tuple(ids(text)), torch.zeros(7))) for text in outputs]
    assert masks == ["ab", "ab", "1", "2", "$2", "$", "$"]


def test_a_deep_copy_is_the_hook_itself():
    hook = make_hook()
    assert copy.deepcopy(hook) is hook


def test_with_the_prompt_given_a_fresh_pickle_serves_any_step():
    pickled = pickle.dumps(make_hook(prompt_token_ids=ids("^Pa")))
    masks = [allowed(pickle.loads(pickled), text) for text in ["^^Pab22", "^Pa", "^Paa"]]
    assert masks == ["$2", "ab", "1"]


def test_a_pickle_goes_on_where_the_hook_was():
    hook = make_hook()
    assert [allowed(hook, "P"), allowed(hook, "Pb")] == ["ab", "2"]
    assert allowed(pickle.loads(pickle.dumps(hook)), "Pb2") == "$2"


def test_threads_may_share_a_hook():
    hook = make_hook("a(12)*|b(21)*", prompt_token_ids=[])

    def sample(text):
        return [allowed(hook, text[:length]) for length in range(1, len(text))]

    with ThreadPoolExecutor(4) as pool:
        masks = list(pool.map(sample, ["a" + "12" * 150, "b" + "21" * 150] * 2))
    assert masks == [["$1", "2"] * 150, ["$2", "1"] * 150] * 2


@pytest.mark.parametrize("make_ids", [list, torch.tensor], ids=["list", "torch"])
def test_outputs_may_come_in_any_order(make_ids):
    """Token 0 is text here, which only LMDeploy pads with."""
    vocabulary = guided.Vocabulary([b"a", b"b", b"c", None], [3])
    pattern, rng = guided.Regex("(aab|b|ca)*"), random.Random(0)
    hook, index = (
        LogitsHook(pattern, vocabulary, prompt_token_ids=[2]),
        guided.compile(pattern, vocabulary),
    )
    texts = ["".join(rng.choices(["aab", "b", "ca"], k=60)) for _ in range(4)]
    outputs = [text[:length] for text in texts for length in range(len(text))]
    for output in rng.sample(outputs, len(outputs)):
        tokens, matcher = ["abc".index(letter) for letter in output], index.matcher()
        assert all(map(matcher.advance, tokens))
        masked = hook(make_ids([2, *tokens]), np.zeros(4))
        assert np.isfinite(masked).tolist() == [matcher.fork().advance(n) for n in range(4)]


def test_samples_that_take_turns_cost_a_token_a_step(monkeypatch):
    hook, taken, advance = make_hook("a(12)*|b(21)*"), [], guided.Matcher.advance
    monkeypatch.setattr(guided.Matcher, "advance", lambda *a: taken.append(a) or advance(*a))
    for length in range(201):
        for text in "a" + "12" * 100, "b" + "21" * 100:
            allowed(hook, "P" + text[:length])
    assert len(taken) == 2 * 200


@pytest.mark.parametrize("prompt", ["ab", "Pa1$P"])
def test_another_prompt_needs_a_clone_or_a_reset(prompt):
    hook = make_hook()
    allowed(hook, "P")
    with pytest.raises(GuidedError, match="one prompt"):
        allowed(hook, prompt)
    assert allowed(hook.clone(), prompt) == "ab"
    hook.reset()
    assert allowed(hook, prompt) == "ab"


@pytest.mark.parametrize(("width", "expected"), [(100, "ab"), (5, "a")])
def test_logits_may_be_wider_or_narrower(width, expected):
    assert allowed(make_hook(), "", width) == expected


def test_the_callers_logits_are_untouched():
    logits = torch.arange(7, dtype=torch.bfloat16)[None]
    assert make_hook()([], logits)[0, 1:5].tolist() == [-np.inf, 2, 3, -np.inf]
    assert logits.isfinite().all()


def test_a_budget_closes_the_output_in_time():
    hook = make_hook("a+12", max_tokens=5)
    assert ([allowed(hook, ""), allowed(hook, "a")], hook.was_pressed) == (["a", "a1"], False)
    assert [allowed(hook, text) for text in ["aa", "aa1", "aa12", "aa12$"]] == ["1", "2", "$", "$"]
    unpickled, clone = pickle.loads(pickle.dumps(hook)), hook.clone()
    assert (hook.was_pressed, unpickled.was_pressed, clone.was_pressed) == (True, True, False)
    assert [allowed(clone, ""), allowed(clone, "aa"), allowed(unpickled, "aa")] == ["a", "1", "1"]
    with pytest.raises(GenerationError, match="forbids within max_tokens"):
        allowed(hook, "aaa")


def test_a_budget_that_is_too_small_is_refused_at_once():
    with pytest.raises(guided.BudgetError, match=r"max_tokens: .* needs 3"):
        make_hook(max_tokens=2)


def test_a_forbidden_token_is_an_error():
    with pytest.raises(GenerationError, match=r"token 1 .*forbids"):
        allowed(make_hook(prompt_token_ids=[]), "a2")


@pytest.mark.parametrize(
    ("token_ids", "logits", "message"),
    [
        ([], np.full(7, -np.inf), "finite logit"),
        ([], np.full(7, np.nan), "NaN"),
        ([], [0.0] * 7, "not list"),
        ([], np.zeros((2, 7)), "shape"),
        ([[1]], np.zeros(7), "one sequence"),
        ([1.5], np.zeros(7), "one sequence"),
        (None, np.zeros(7), "one sequence"),
    ],
)
def test_bad_input(token_ids, logits, message):
    with pytest.raises(GuidedError, match=message):
        make_hook()(token_ids, logits)


@pytest.mark.parametrize(
    ("token_ids", "score", "message"),
    [
        (ids("ab"), 1.0, "one prompt"),
        (ids("P2"), 1.0, "forbids"),
        (ids("Pa"), np.nan, "NaN"),
        (ids("Pa"), -np.inf, "finite logit"),
        ([[1]], 1.0, "one sequence"),
    ],
)
def test_an_error_leaves_only_the_end_and_is_kept(token_ids, score, message):
    hook, logits = make_hook(), np.full(7, score)
    allowed(hook, "P")
    hook.check()
    with pytest.raises(GuidedError, match=message) as caught:
        hook(token_ids, logits)
    assert logits.tolist() == [0, *[-np.inf] * 6]
    with pytest.raises(GuidedError) as again:
        hook.check()
    assert again.value is caught.value
    clone = hook.clone()
    allowed(clone, "P")
    clone.check()


@pytest.mark.parametrize("error", [guided.LimitError, MemoryError, KeyboardInterrupt])
@pytest.mark.parametrize(
    "make_logits",
    [lambda: np.ones(7), lambda: torch.ones(1, 7, requires_grad=True)],
    ids=["numpy", "torch"],
)
def test_any_error_leaves_every_end_token_that_has_a_score(error, make_logits, monkeypatch):
    def fail(*_):
        raise error

    vocabulary = guided.Vocabulary([*VOCABULARY.tokens, None], [0, 1, 7])
    hook, logits = LogitsHook(guided.Regex("a"), vocabulary), make_logits()
    monkeypatch.setattr(guided.Matcher, "fill_bitmask", fail)
    with pytest.raises(error):
        hook([], logits)
    assert logits.flatten().tolist() == [0, 0, *[-np.inf] * 5]


def test_logits_that_cannot_be_written_do_not_hide_the_error():
    with pytest.raises(GenerationError, match="NaN"):
        make_hook()([], np.broadcast_to(np.nan, 7))


def test_a_hook_that_the_engine_dropped_says_so():
    with pytest.raises(GenerationError, match=r"never called.*logit_bias"):
        make_hook().check()
