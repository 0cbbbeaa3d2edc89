"""Output is returned only if the model ended it, and nothing runs without its masks."""

import pickle

import pytest
import torch
import transformers

import guided
from guided import GenerationError, GuidedError
from guided.hf import IncompleteOutputError, LogitsProcessor, explain, generate
from models import GPT2, SMOLLM, load_tokenizer
from tiny_models import tiny_model

LETTERS = guided.Regex("[ab,]+")


@pytest.fixture
def tokenizer():
    return load_tokenizer(GPT2)


@pytest.fixture
def model(tokenizer):
    return tiny_model(tokenizer)


def wanting(tokenizer, *scripts):
    """A processor that makes each row want its tokens in turn, and then the last for ever."""
    rows = [tokenizer.convert_tokens_to_ids(list(script)) for script in scripts]

    def prefer(ids, scores):
        for row, script in enumerate(rows):
            scores[row, script[min(ids.shape[1], len(script)) - 1]] += 1_000
        return scores

    return prefer


@pytest.mark.parametrize(
    ("settings", "config", "limit", "remedy"),
    [
        ({"max_new_tokens": 3}, {"max_new_tokens": 9}, 3, "raise max_new_tokens"),
        ({"max_length": 3}, {"max_new_tokens": 9}, 2, "raise max_length"),
        ({}, {"max_new_tokens": 3}, 3, "the generation config .* higher max_new_tokens"),
        ({}, {"max_length": 3}, 2, "the generation config sets max_length=3.* max_new_tokens"),
        (
            {"generation_config": transformers.GenerationConfig(max_new_tokens=4)},
            {"max_new_tokens": 3},
            4,
            "the generation config .* higher max_new_tokens",
        ),
        ({}, {}, 5, "that is the default, so pass a higher max_new_tokens"),
        ({"max_new_tokens": 99}, {}, 7, "the model's 8 positions are full, so shorten the prompt"),
        ({"max_new_tokens": 3}, {"forced_eos_token_id": 50_256}, 3, "raise max_new_tokens"),
        ({"max_new_tokens": 3, "forced_eos_token_id": 50_256}, {}, 3, "raise max_new_tokens"),
    ],
)
@pytest.mark.parametrize("constraint", [LETTERS, [None]], ids=["constrained", "free"])
def test_the_limit_cuts_and_names_what_to_raise(
    model, tokenizer, monkeypatch, constraint, settings, config, limit, remedy
):
    monkeypatch.setattr("guided.hf.settings.DEFAULT_MAX_TOKENS", 5)
    model.config.n_positions = 8
    model.generation_config.update(**config)
    settings = settings | {"logits_processor": [wanting(tokenizer, "a")]}
    with pytest.raises(IncompleteOutputError, match=f"limit of {limit} tokens: {remedy}") as caught:
        generate(model, tokenizer, "Hi", constraint, **settings)
    assert caught.value.token_limit == limit
    assert caught.value.partial_text == "a" * (limit - ("forced_eos_token_id" in settings))


@pytest.mark.parametrize("constraint", [LETTERS, [None]], ids=["constrained", "free"])
def test_an_end_as_the_last_token_is_in_time(model, tokenizer, constraint):
    script = wanting(tokenizer, ["a", "b", tokenizer.eos_token])
    settings = {"logits_processor": [script], "max_new_tokens": 3}
    assert generate(model, tokenizer, "Hi", constraint, **settings) == "ab"


@pytest.mark.parametrize("how", ["argument", "config", "criterion"])
def test_padding_after_a_stop_is_not_taken_for_an_end(model, tokenizer, how):
    comma = tokenizer.convert_tokens_to_ids(",")
    settings = {
        "argument": {"stop_strings": ","},
        "config": {"generation_config": transformers.GenerationConfig(stop_strings=[","])},
        "criterion": {"stopping_criteria": [lambda ids, scores: ids[:, -1] == comma]},
    }[how]
    script = wanting(tokenizer, "a,b", "b,a", [*"abab", tokenizer.eos_token])
    constraints = [LETTERS, None, LETTERS]
    with pytest.raises(IncompleteOutputError, match=r"output 0 .* stopping criterion") as caught:
        generate(model, tokenizer, ["Hi"] * 3, constraints, logits_processor=[script], **settings)
    assert caught.value.outputs == [None, "b,", "abab"]
    assert caught.value.partial_texts == {0: "a,"}


def test_free_output_that_runs_out_of_time_is_incomplete(model, tokenizer):
    with pytest.raises(IncompleteOutputError, match="stopping criterion"):
        generate(model, tokenizer, "Hi", [None], max_time=1e-9)


@pytest.mark.parametrize("settings", [{}, {"budget": True}, {"num_beams": 2}], ids=str)
def test_a_tag_ends_on_an_end_token(settings):
    tokenizer = load_tokenizer(SMOLLM)
    model, end = tiny_model(tokenizer), "<|im_end|>"
    content = {"type": "const_string", "value": "b"}
    tag = guided.StructuralTag({"type": "tag", "begin": "a", "content": content, "end": end})
    script = wanting(tokenizer, ["a", "b", end])
    settings = settings | {"logits_processor": [script], "max_new_tokens": 30, "raw": True}
    assert generate(model, tokenizer, "Hi", tag, **settings) == f"ab{end}"
    explanation = explain(model, tokenizer, "Hi", tag, **settings)
    assert explanation.is_complete
    assert (explanation.text, len(explanation.steps)) == (f"ab{end}", 3)


def complete(model, processors, **settings):
    prompt = torch.tensor([[5]])
    return model.generate(prompt, logits_processor=processors, max_new_tokens=4, **settings)[0, 1:]


def test_the_processor_ends_where_each_call_does():
    tokenizer = load_tokenizer(SMOLLM)
    model, processor = tiny_model(tokenizer), LogitsProcessor(guided.Regex("a,a+"), tokenizer)
    for end in ["<|endoftext|>", "<|im_end|>", "b"]:
        processors = [wanting(tokenizer, [*"a,a", end]), processor]
        output = complete(model, processors, eos_token_id=tokenizer.convert_tokens_to_ids(end))
        assert tokenizer.decode(output) == f"a,a{end}"


def test_a_stop_token_that_the_processor_takes_for_text_is_refused(model, tokenizer):
    processor = LogitsProcessor(LETTERS, tokenizer, eos_token_ids=tokenizer.eos_token_id)
    with pytest.raises(guided.VocabularyError, match=r"stops at token 11,.*eos_token_ids"):
        complete(model, [processor], eos_token_id=[tokenizer.eos_token_id, 11])


def test_a_later_processor_cannot_undo_the_mask_in_silence(model, tokenizer):
    def overrule(_, scores):
        return scores.index_fill(1, torch.tensor([7]), 1_000)

    with pytest.raises(GenerationError, match=r"token 7, which the constraint forbids.*after all"):
        complete(model, [LogitsProcessor(LETTERS, tokenizer), overrule])


def test_continuous_batching_is_refused(model, tokenizer):
    processor = pickle.loads(pickle.dumps(LogitsProcessor(LETTERS, tokenizer)))
    for attempt in (
        lambda: generate(model, tokenizer, "Hi", LETTERS, cache_implementation="paged"),
        lambda: explain(model, tokenizer, "Hi", LETTERS, cache_implementation="paged"),
        lambda: complete(model, [processor], cache_implementation="paged"),
        lambda: model.generate_batch([[5]], logits_processor=[processor]),
    ):
        with pytest.raises(GuidedError, match=r'"paged".* never calls a logits processor'):
            attempt()


def test_continuous_batching_without_the_processor_is_left_alone(model, tokenizer):
    LogitsProcessor(LETTERS, tokenizer)
    assert model.generate_batch([], logits_processor=[wanting(tokenizer, "a")]) == {}


def test_a_paged_cache_in_a_generation_config_is_still_constrained(model, tokenizer):
    """There transformers does not turn to continuous batching."""
    model.generation_config.cache_implementation = "paged"
    assert generate(model, tokenizer, "Hi", guided.Choice(["ab"])) == "ab"
    config = transformers.GenerationConfig(cache_implementation="paged")
    processor = LogitsProcessor(guided.Choice(["ab"]), tokenizer)
    assert (
        processor.vocabulary.decode(complete(model, [processor], generation_config=config)) == "ab"
    )


def test_a_decoding_method_that_skips_the_processor_is_an_error(model, tokenizer):
    def unmasked(model, input_ids, **_):
        return torch.cat([input_ids, torch.tensor([[64, 50_256]])], dim=1)

    with pytest.raises(GenerationError, match="never called the logits processor"):
        generate(model, tokenizer, "Hi", LETTERS, custom_generate=unmasked)


def test_token_healing_is_refused(model, tokenizer):
    with pytest.raises(GuidedError, match="token_healing cannot be used"):
        generate(model, tokenizer, "Hi", LETTERS, token_healing=True)
