"""`generate()` with a tiny model on a real GPU. `scripts/check_gpu` runs them."""

import json
import re

import pytest
import torch

import guided
from gpu_models import ON_GPU, PROMPTS, make_model, tokenizer
from guided.hf import LogitsProcessor, classify, generate, stream

PATTERN = r"\{name: [a-z]{3,12}, age: [0-9]{1,3}\}"


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=ON_GPU)])
def model(request):
    """The CPU's turn keeps these tests themselves in working order."""
    return make_model(request.param)


def write(model, pattern=PATTERN, **settings):
    constraint = guided.Regex(pattern)
    return generate(model, tokenizer(), PROMPTS, constraint, max_new_tokens=40, **settings)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    "settings",
    [{"draft": False}, {"do_sample": True}, {"do_sample": True, "draft": True}, {"num_beams": 3}],
    ids=str,
)
def test_outputs_are_valid(model, dtype, settings):
    assert all(re.fullmatch(PATTERN, text) for text in write(model.to(dtype), **settings))


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=ON_GPU)])
def test_a_gpu_writes_what_the_cpu_writes(device):
    assert write(make_model(device)) == write(make_model("cpu"))


def test_drafts_save_calls_and_change_nothing(model):
    calls, texts = {}, {}
    for draft in (True, False):
        calls[draft] = []
        with model.lm_head.register_forward_hook(lambda *_, seen=calls[draft]: seen.append(1)):
            texts[draft] = write(model, r"[a-z]{2}(, age: [0-9]){3}", draft=draft)
    assert texts[True] == texts[False]
    assert len(calls[True]) < len(calls[False])


def test_a_budget_ends_every_document_in_time(model):
    schema = guided.JsonSchema({"type": "array", "items": {"type": "string"}, "minItems": 2})
    processor = LogitsProcessor(schema, tokenizer(), max_new_tokens=20)
    prompts = torch.ones((4, 2), dtype=torch.long, device=model.device)
    rows = model.generate(prompts, do_sample=True, max_new_tokens=20, logits_processor=[processor])
    for text in tokenizer().batch_decode(rows[:, 2:], skip_special_tokens=True):
        assert [type(item) for item in json.loads(text)[:2]] == [str, str]


def test_a_stream_gives_the_same_text(model):
    *_, last = stream(model, tokenizer(), PROMPTS[0], guided.Regex(PATTERN), max_new_tokens=40)
    assert last == write(model)[0]


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=ON_GPU)])
def test_a_gpu_classifies_as_the_cpu_does(device):
    on_gpu, on_cpu = (
        classify(make_model(each), tokenizer(), PROMPTS[0], ["ada", "age", "more"])
        for each in (device, "cpu")
    )
    assert on_gpu == pytest.approx(on_cpu, abs=1e-3)


def test_a_row_with_no_token_left_is_an_error_and_no_device_fault(model):
    with pytest.raises(guided.GenerationError, match="cannot go on"):
        write(model, do_sample=True, min_new_tokens=39)


def test_with_prefetch_no_step_waits_for_the_forward_pass(model):
    processor, steps = LogitsProcessor(guided.Regex("[a-z ]{200}"), tokenizer()), []
    guided.warm_up(model.device)
    set_mode = torch.cuda.set_sync_debug_mode if model.device.type == "cuda" else str

    def step(input_ids, scores):
        steps.append(len(input_ids[0]))
        set_mode("error" if 1 < len(steps) < 10 else "default")
        try:
            return processor(input_ids, scores)
        finally:
            set_mode("default")

    model.generate(
        torch.ones((3, 2), dtype=torch.long, device=model.device),
        do_sample=True,
        max_new_tokens=10,
        logits_processor=[step],
        stopping_criteria=[processor.prefetch],
    )
    assert steps == list(range(2, 12))
