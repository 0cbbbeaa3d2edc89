"""Real tokenizers and models, each loaded once per test run. Tests must not change them."""

import functools
from importlib import resources

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "openai-community/gpt2"
FLAN_T5 = "google/flan-t5-small"


def _load(loader, name, **options):
    # Trying the cache first spares a round of requests on every run but the first.
    try:
        return loader.from_pretrained(name, local_files_only=True, **options)
    except (OSError, ValueError):  # The second, if the cache has only some of the files.
        return loader.from_pretrained(name, **options)


@functools.cache
def load_tokenizer(name):
    from transformers import AutoTokenizer

    tokenizer = _load(AutoTokenizer, name)
    # With only the model's config in the cache, the loader makes an empty tokenizer.
    return tokenizer if len(tokenizer) > 1000 else AutoTokenizer.from_pretrained(name)


@functools.cache
def load_model(name):
    import torch
    from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

    loader = AutoModelForSeq2SeqLM if name == FLAN_T5 else AutoModelForCausalLM
    return _load(loader, name, dtype=torch.float32)


@functools.cache
def load_llama3_encoding():
    """Llama 3's 128,256 tokens, as a tiktoken encoding."""
    from llama_models.llama3.tokenizer import Tokenizer

    return Tokenizer(resources.files("llama_models") / "llama3" / "tokenizer.model").model
