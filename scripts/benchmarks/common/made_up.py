"""A tokenizer and a model of a realistic size that need no download."""

from __future__ import annotations

import random
import string
from typing import Any

import tokenizers
import torch
import transformers

SIZE = 128_256
_END = "<end>"
_PUNCTUATION = ('{"', '":', '":"', '",', '","', ',"', '"}', '"},', "},", '},{"', "[{", "}]")
_WORDS = ("name", "age", *map(str, range(1000)))
_SPACE = "Ġ"  # as a byte-level tokenizer spells it
_HEAD_SIZE, _HEADS_A_KEY = 64, 4
# Logits this far apart leave a few tokens most of the probability, as a trained model's do.
_SPREAD = 5.0
# In spreads. It ends a string after about six tokens, where a random model would never end one.
_CLOSING_LEAD = 3.3


def make_tokenizer() -> Any:
    """An end token, every byte, JSON's usual punctuation, short numbers and random words."""
    draw, byte_level = random.Random(0), tokenizers.pre_tokenizers.ByteLevel
    tokens = dict.fromkeys([_END, *sorted(byte_level.alphabet()), *_PUNCTUATION, *_WORDS])
    while len(tokens) < SIZE:
        word = "".join(draw.choices(string.ascii_lowercase, k=draw.randint(2, 9)))
        tokens[draw.choice(["", _SPACE]) + draw.choice([word, word.title()])] = None
    ids = {token: number for number, token in enumerate(tokens)}
    whole = tokenizers.Tokenizer(tokenizers.models.BPE(ids, [], ignore_merges=True))
    whole.pre_tokenizer = byte_level(add_prefix_space=False)
    whole.decoder = tokenizers.decoders.ByteLevel()
    wrap: Any = transformers.PreTrainedTokenizerFast
    return wrap(tokenizer_object=whole, eos_token=_END, pad_token=_END, padding_side="left")


def list_words(tokenizer: Any) -> list[str]:
    """Those that are one token, with the space before them."""
    spaced = (token for token in tokenizer.get_vocab() if token.startswith(_SPACE))
    return sorted(token.replace(_SPACE, " ") for token in spaced if token != _SPACE)


def make_model(tokenizer: Any, layers: int, width: int, device: torch.device) -> Any:
    """With 16 layers of width 2,048, it has the shape of Llama 3.2 1B."""
    heads = max(width // _HEAD_SIZE, 1)
    sizes: dict[str, Any] = {"hidden_size": width, "intermediate_size": 4 * width}
    sizes |= {"num_hidden_layers": layers, "num_attention_heads": heads}
    sizes |= {"num_key_value_heads": max(heads // _HEADS_A_KEY, 1), "vocab_size": SIZE}
    sizes |= {"max_position_embeddings": 131_072, "bos_token_id": None}
    config = transformers.LlamaConfig(eos_token_id=tokenizer.eos_token_id, **sizes)
    llama: Any = transformers.LlamaForCausalLM
    torch.manual_seed(0)
    with device, torch.no_grad():
        model = llama(config)
        model.lm_head = head = torch.nn.Linear(width, SIZE)
        head.weight.normal_(0, _SPREAD / width**0.5)
        head.bias[tokenizer.convert_tokens_to_ids('","')] = _CLOSING_LEAD * _SPREAD
    return model.to(torch.float32 if device.type == "cpu" else torch.bfloat16).eval()
