"""Small random models behind real tokenizers, for tests of what reaches a model."""

import functools
from importlib import resources


@functools.cache
def mistral_tokenizer():
    """What `AutoTokenizer` gives for Mistral's models when mistral-common is installed."""
    from transformers.tokenization_mistral_common import MistralCommonBackend

    pieces = "mistral_instruct_tokenizer_240323.model.v3"
    return MistralCommonBackend(str(resources.files("mistral_common") / "data" / pieces))


def tiny_model(tokenizer):
    import torch
    import transformers

    torch.manual_seed(0)
    end = tokenizer.eos_token_id
    sizes = {"vocab_size": len(tokenizer), "n_layer": 1, "n_head": 1, "n_embd": 8}
    config = transformers.GPT2Config(bos_token_id=end, eos_token_id=end, **sizes)
    return transformers.GPT2LMHeadModel(config).eval()


class Recorded:
    """A model that keeps the arguments of its latest `generate()`."""

    def __init__(self, model):
        self._model = model
        self.arguments = {}

    def __getattr__(self, name):
        return getattr(self._model, name)

    def generate(self, **arguments):
        self.arguments = arguments
        return self._model.generate(**arguments)

    @property
    def prompts(self):
        rows = zip(self.arguments["input_ids"], self.arguments["attention_mask"], strict=True)
        return [ids[mask.bool()].tolist() for ids, mask in rows]
