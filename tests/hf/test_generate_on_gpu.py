"""`generate()` with a tiny model on a real GPU. Run them with `pytest -m gpu`."""

import re

import pytest
import torch

import guided
from guided.hf import LogitsProcessor, generate
from tiny_models import mistral_tokenizer, tiny_model

PATTERN = r"\{name: [a-z]{3,12}, age: [0-9]{1,3}\}"
PROMPTS = ["One", "Two more", "And a third one"]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def model(request):
    """The CPU's turn keeps these tests themselves in working order."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    return tiny_model(mistral_tokenizer()).to(request.param)


def write(model, **settings):
    constraint = guided.Regex(PATTERN)
    return generate(model, mistral_tokenizer(), PROMPTS, constraint, max_new_tokens=40, **settings)


@pytest.mark.parametrize("settings", [{}, {"do_sample": True}, {"num_beams": 3}], ids=str)
def test_outputs_are_valid(model, settings):
    assert all(re.fullmatch(PATTERN, text) for text in write(model, **settings))


def test_drafts_change_nothing(model):
    assert write(model, draft=True) == write(model, draft=False)


def test_a_row_with_no_token_left_is_an_error_and_no_device_fault(model):
    with pytest.raises(guided.GenerationError, match="cannot go on"):
        write(model, do_sample=True, min_new_tokens=39)


def test_with_prefetch_no_step_waits_for_the_forward_pass(model):
    processor, steps = LogitsProcessor(guided.Regex("[a-z ]{200}"), mistral_tokenizer()), []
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
