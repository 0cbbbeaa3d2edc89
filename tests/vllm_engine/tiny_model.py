"""A model with random weights. It never helps a constraint along, and it runs quickly."""

import json
import string

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

END = "<|im_end|>"
TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.content }}<|im_end|>{% endfor %}"
    "<|im_start|><think>{% if not enable_thinking %}</think>{% endif %}"
)
HARMONY = [f"<|{name}|>" for name in ("start", "channel", "message", "end", "call", "return")]
WORDS = "name age city yes no maybe true false null weather arguments first tags red green blue"


def save_tiny_model(folder, surplus):
    """The model scores `surplus` more tokens than its tokenizer has, or fewer if it is negative."""
    tokenizer = make_tokenizer()
    config = LlamaConfig(
        vocab_size=len(tokenizer) + surplus,
        hidden_size=64,
        intermediate_size=64,
        num_hidden_layers=1,
        num_attention_heads=1,
        max_position_embeddings=512,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
        initializer_range=0.2,
    )
    torch.manual_seed(0)
    LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def make_tokenizer():
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    markers = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
    trainer = trainers.BpeTrainer(
        vocab_size=500 + len(HARMONY),
        special_tokens=[END, "<|im_start|>", *markers, *HARMONY],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    texts = [json.dumps({word: [word, {"n": n}]}) for n, word in enumerate(WORDS.split())]
    core.train_from_iterator([*texts, WORDS, string.printable], trainer)
    # As in real models, the markers are added tokens that decoding does not skip.
    description = json.loads(core.to_str())
    for token in description["added_tokens"]:
        token["special"] = token["content"] not in markers
    core = Tokenizer.from_str(json.dumps(description))
    return PreTrainedTokenizerFast(tokenizer_object=core, eos_token=END, chat_template=TEMPLATE)
