"""Tiny models for the tests on a GPU. They need no download, and only transformers' own needs."""

import copy
import functools

import pytest
import torch
import transformers
from tokenizers import ByteLevelBPETokenizer, Tokenizer

import random_models

PROMPTS = ["One", "Two more", "And a third one"]
ON_GPU = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
]
_TEMPLATE = (
    "{% for m in messages %}{{ m.role }}: {{ m.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}"
)


@functools.cache
def tokenizer():
    trained = ByteLevelBPETokenizer()
    texts = [*PROMPTS, *random_models.PROMPTS, "{name: ada, age: 36}", '{"name": "Ada", "age": 36}']
    trained.train_from_iterator(
        texts, min_frequency=1, show_progress=False, special_tokens=["<end>"]
    )
    backend = Tokenizer.from_str(trained.to_str())
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<end>", chat_template=_TEMPLATE
    )


def make_model(device, name="rotary"):
    """One of `random_models.KINDS`, with the same weights on every device."""
    return copy.deepcopy(_on_cpu(name)).to(device)


@functools.cache
def _on_cpu(name):
    kind, given = random_models.KINDS[name]
    return random_models.make_model(kind, words=tokenizer(), **given)
