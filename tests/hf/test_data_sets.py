"""Many prompts in transformers' own loop: batches, order, failures and interrupts."""

import datasets
import pandas
import pydantic
import pytest
import torch

import guided
from guided.hf import IncompleteOutputError, InvalidOutputError, generate
from models import GPT2, load_tokenizer
from tiny_models import tiny_model

PROMPTS = ["a " * n + "b" for n in (3, 9, 1, 7, 5, 2, 8)]
WORDS = [f"word{n}" for n in range(len(PROMPTS))]
EACH = [guided.Choice([word]) for word in WORDS]


@pytest.fixture
def model():
    """It notes the shape of each batch, and lets `before` interfere with each step."""
    model = tiny_model(load_tokenizer(GPT2))
    model.shapes, model.before = [], lambda ids: None

    def watch(_, arguments, options):
        model.before(ids := options["input_ids"])
        model.shapes += [tuple(ids.shape)] if ids.shape[1] > 1 else []

    model.register_forward_pre_hook(watch, with_kwargs=True)
    return model


def run(model, prompts, constraint, **options):
    """guided's loop has no time limit, so one sends the call to transformers'."""
    return generate(model, load_tokenizer(GPT2), prompts, constraint, max_time=999, **options)


@pytest.mark.parametrize(
    "source",
    [iter, tuple, pandas.Series, lambda each: datasets.Dataset.from_dict({"text": each})["text"]],
)
def test_batches_have_like_lengths_and_results_keep_their_order(model, source):
    assert run(model, source(PROMPTS), EACH, batch_size=3) == WORDS
    assert model.shapes == [(3, 10), (3, 6), (1, 2)]


def test_copies_stay_beside_their_prompt(model):
    outputs = run(model, PROMPTS, EACH, batch_size=2, num_return_sequences=2, do_sample=True)
    assert outputs == [word for word in WORDS for _ in range(2)]


def test_long_work_is_batched_by_default_and_shows_a_bar(model, capsys, monkeypatch):
    monkeypatch.setattr("guided.jobs.job._SECONDS_BEFORE_A_BAR", 0)
    assert run(model, ["a b"] * 20, EACH[0]) == ["word0"] * 20
    assert model.shapes == [(16, 2), (4, 2)] and "20/20" in capsys.readouterr().err
    run(model, ["a b"] * 20, EACH[0], progress=False)
    run(model, PROMPTS, EACH)
    assert not capsys.readouterr().err


class Refused(pydantic.BaseModel):
    @pydantic.model_validator(mode="after")
    def refuse(self):
        raise KeyError("no")


def test_bad_outputs_lose_no_others(model):
    prompts = [*PROMPTS[:6], "a " * 2000]
    constraints = [
        EACH[0],
        guided.Regex("7{200}"),
        EACH[2],
        Refused,
        guided.Token("<x>"),
        *EACH[5:],
    ]
    options = {"batch_size": 4, "max_new_tokens": 20}
    with pytest.raises(IncompleteOutputError, match=r"^output 1 was cut off .*3 of 7") as caught:
        run(model, prompts, constraints, **options)
    assert caught.value.outputs == ["word0", None, "word2", None, None, "word5", None]
    kinds = [IncompleteOutputError, InvalidOutputError, guided.VocabularyError, guided.GuidedError]
    assert [type(each) for each in caught.value.errors.values()] == kinds
    assert list(caught.value.errors) == [1, 3, 4, 6] and list(caught.value.partial_texts) == [1]
    outputs = run(
        model, [*prompts, None], [*constraints, EACH[0]], return_exceptions=True, **options
    )
    assert [type(each) for each in outputs if not isinstance(each, str)] == [
        *kinds,
        guided.GuidedError,
    ]
    assert "prompts[7] must be a string" in str(outputs[7]) and outputs[5] == "word5"


def test_a_long_prompt_takes_no_room_from_the_others(model):
    prompts, long = ["a", "a " * 1015, "a b"], "a b " * 10
    first, cut, last = run(model, prompts, guided.Choice([long]), return_exceptions=True)
    assert first == last == long and "shorten the prompt" in str(cut)


def test_a_bad_constraint_fails_only_its_own_prompt(model):
    good, bad = run(model, ["a", "b"], [EACH[0], {"type": "nope"}], return_exceptions=True)
    assert good == "word0" and isinstance(bad, guided.ConstraintError)


def test_a_batch_that_does_not_fit_is_halved(model):
    def run_out(ids):
        if len(ids) > 2:
            raise torch.cuda.OutOfMemoryError("no room")

    model.before = run_out
    assert run(model, PROMPTS, EACH) == WORDS


@pytest.mark.parametrize("stop", [KeyboardInterrupt, ZeroDivisionError])
def test_an_interrupt_keeps_what_is_finished(model, stop):
    steps = []

    def interrupt(ids):
        steps.extend([ids] * (len(model.shapes) == 2))
        if len(steps) == 15:
            raise stop

    model.before = interrupt
    with pytest.raises(stop) as caught:
        run(model, PROMPTS, [guided.Regex("7{300}"), *EACH[1:]], batch_size=3)
    in_its_batch = ["word4", "word5"] if stop is KeyboardInterrupt else [None, None]
    assert caught.value.outputs == [None, "word1", None, "word3", *in_its_batch, "word6"]


@pytest.mark.parametrize(
    ("prompts", "options", "message"),
    [
        (pandas.DataFrame({"text": ["a"]}), {}, "pass one of its columns"),
        ({"a"}, {}, "not set"),
        (iter([{"text": "a"}]), {}, "each with a 'role'"),
        (PROMPTS, {"batch_size": 0}, "batch_size must be"),
        (PROMPTS, {"batch_size": 2, "prefix_allowed_tokens_fn": max}, "belongs to one batch"),
        (PROMPTS, {"describe": "yes"}, "describe must be True or False"),
        (PROMPTS, {"chat_template_kwargs": {"tokenize": False}}, "cannot set tokenize"),
    ],
)
def test_mistakes_are_named_before_the_model_runs(model, prompts, options, message):
    with pytest.raises(guided.GuidedError, match=message):
        run(model, prompts, EACH[0], **options)
    assert not model.shapes
