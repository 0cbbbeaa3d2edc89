"""The processor inside `model.generate()`, in each way that it decodes."""

import pickle
import re

import pytest
import torch
import transformers

import guided
from guided import GenerationError
from guided.hf import LogitsProcessor, calls, generate
from guided.hf import processor as processor_module
from models import GPT2, SMOLLM, load_model, load_tokenizer

PATTERN = r" (red|green|blue) [0-9]{1,2} (cats|dogs)"
PETS = guided.Regex(PATTERN)
PROMPT = " red 12 cats x blue 7 dogs x red 12 cats x"


@pytest.fixture
def model():
    return load_model(GPT2)


@pytest.fixture
def tokenizer():
    return load_tokenizer(GPT2)


@pytest.fixture(scope="module")
def draft_model():
    """Wrong nearly always, so that drafts are taken back."""
    torch.manual_seed(0)
    config = transformers.GPT2Config(n_layer=1, n_head=1, n_embd=8)
    draft = transformers.GPT2LMHeadModel(config).eval()
    draft.generation_config.update(num_assistant_tokens=3, assistant_confidence_threshold=0.0)
    return draft


@pytest.fixture(params=["host", "accelerator"])
def device(request, monkeypatch):
    """On an accelerator, what a step finds in its scores is read a step later."""
    monkeypatch.setattr(processor_module, "_is_on_host", lambda _: request.param == "host")


def complete(model, tokenizer, input_ids, processor, **settings):
    output = model.generate(input_ids, logits_processor=[processor], max_new_tokens=16, **settings)
    return output[:, input_ids.shape[1] :]


@pytest.mark.parametrize("do_sample", [False, True])
def test_a_draft_model_changes_nothing(model, tokenizer, draft_model, do_sample):
    settings = {"do_sample": True, "top_k": 1} if do_sample else {}
    assisted = generate(model, tokenizer, PROMPT, PETS, assistant_model=draft_model, **settings)
    assert assisted == generate(model, tokenizer, PROMPT, PETS)


def test_a_draft_model_with_another_tokenizer(model, tokenizer):
    draft = {"assistant_model": load_model(SMOLLM), "assistant_tokenizer": load_tokenizer(SMOLLM)}
    assisted = generate(model, tokenizer, PROMPT, PETS, max_new_tokens=6, **draft)
    assert assisted == generate(model, tokenizer, PROMPT, PETS)


@pytest.mark.parametrize("settings", [{"num_beams": 2}, {"no_repeat_ngram_size": 9}], ids=str)
def test_guideds_own_call_is_not_read_from_the_stack(model, tokenizer, settings, monkeypatch):
    prompt = tokenizer(PROMPT, return_tensors="pt").input_ids
    output = complete(model, tokenizer, prompt, LogitsProcessor(PETS, tokenizer), **settings)
    monkeypatch.delattr(calls, "sys")
    assert generate(model, tokenizer, PROMPT, PETS, **settings) == tokenizer.decode(output[0, :-1])


def test_a_processor_that_has_served_a_call_pickles(model, tokenizer):
    processor = LogitsProcessor(PETS, tokenizer)
    prompt = tokenizer(PROMPT, return_tensors="pt").input_ids
    prompt = torch.cat([prompt, complete(model, tokenizer, prompt, processor)[:, :1]], dim=1)
    output = complete(model, tokenizer, prompt, pickle.loads(pickle.dumps(processor)))
    assert re.fullmatch(PATTERN, tokenizer.decode(output[0, :-1]))


def test_inputs_embeds(model, tokenizer):
    embeds = model.get_input_embeddings()(tokenizer(PROMPT, return_tensors="pt").input_ids)
    processors = [LogitsProcessor(PETS, tokenizer)]
    output = model.generate(inputs_embeds=embeds, logits_processor=processors, max_new_tokens=16)
    assert re.fullmatch(PATTERN, tokenizer.decode(output[0, :-1]))


def test_streaming(model, tokenizer):
    streamer = transformers.TextIteratorStreamer(tokenizer, True, skip_special_tokens=True)
    assert generate(model, tokenizer, PROMPT, PETS, streamer=streamer) == "".join(streamer)


def test_pipeline():
    tokenizer = load_tokenizer(SMOLLM)
    pipeline = transformers.pipeline(
        "text-generation", model=load_model(SMOLLM), tokenizer=tokenizer, device="cpu"
    )
    processors = [LogitsProcessor(guided.Regex("[0-9]{2}"), tokenizer)]
    results = pipeline(["Age: ", "Year: "], logits_processor=processors, return_full_text=False)
    assert [bool(re.fullmatch("[0-9]{2}", r[0]["generated_text"])) for r in results] == [True] * 2


@pytest.mark.parametrize("kept", [1, -1, None], ids=["part", "text", "text and end"])
def test_a_prompt_that_holds_the_last_output_starts_afresh(model, tokenizer, kept):
    processor = LogitsProcessor(PETS, tokenizer)
    prompt = tokenizer(PROMPT, return_tensors="pt").input_ids
    prompt = torch.cat([prompt, complete(model, tokenizer, prompt, processor)[:, :kept]], dim=1)
    output = complete(model, tokenizer, prompt, processor)
    assert re.fullmatch(PATTERN, tokenizer.decode(output[0, :-1]))


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize(
    "settings",
    [
        {"min_new_tokens": 3},
        {"min_new_tokens": 3, "do_sample": True},
        {"min_new_tokens": 3, "num_beams": 2},
        {"min_new_tokens": 3, "prompt_lookup_num_tokens": 2},
        {"forced_eos_token_id": 50_256, "max_new_tokens": 1},
    ],
    ids=["greedy", "sampling", "beams", "lookup", "last step"],
)
def test_a_setting_that_leaves_no_token_is_an_error(model, tokenizer, settings):
    with pytest.raises(GenerationError, match=f"finite score.*{next(iter(settings))}"):
        generate(model, tokenizer, "Hi", guided.Choice(["a"]), **settings)


@pytest.mark.usefixtures("device")
def test_nan_is_an_error(model, tokenizer):
    with pytest.raises(GenerationError, match=r"NaN.*float16"):
        generate(model, tokenizer, "Hi", PETS, logits_processor=[lambda _, s: s * torch.nan])


def stuck_after(token):
    return lambda ids, scores: scores.masked_fill(ids[:, -1:] == token, -torch.inf)


@pytest.mark.usefixtures("device")
def test_a_stuck_beam_is_no_error_while_another_lives(model, tokenizer):
    settings = {"num_beams": 4, "logits_processor": [stuck_after(tokenizer.encode("a")[0])]}
    assert generate(model, tokenizer, "Hi", guided.Regex("[ab]"), **settings) == "b"


@pytest.mark.usefixtures("device")
def test_a_stuck_draft_is_an_error_only_if_it_is_kept(model, tokenizer, draft_model):
    letters = guided.Regex("1[a-z]")
    drafted = generate(draft_model, tokenizer, "Hi", letters)
    chosen = generate(model, tokenizer, "Hi", letters)
    assert drafted != chosen

    def run(stuck_text):
        processors = [stuck_after(tokenizer.encode(stuck_text[-1])[0])]
        settings = {"assistant_model": draft_model, "logits_processor": processors}
        return generate(model, tokenizer, "Hi", letters, **settings)

    assert run(drafted) == chosen
    with pytest.raises(GenerationError, match="after 2 tokens"):
        run(chosen)
