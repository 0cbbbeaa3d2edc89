"""Runs `guided.hf.generate` with a tiny model that tries to write a given turn."""

import re
from typing import Any, NamedTuple

from guided.errors import IncompleteOutputError

END = "<|stop|>"
# A template that knows nothing of tools.
BARE = (
    "{% for m in messages %}{{ m.role }}: {{ m.content }}<|stop|>{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}"
)
# What real tokenizers have as special tokens.
_MARKER = re.compile(r"(<\|[^<>\s]+>|<[^<>\s]+\|>|<｜[^<>｜]+｜>|\[/?[A-Z_]{4,}\])")
_PIECE_LENGTH = 12


class Run(NamedTuple):
    prompt: str
    is_allowed: bool  # The mask let every token of the turn through, and then the end.
    result: Any


def run(template, chat, wanted, turn="", **options):
    from guided.hf import generate

    tokenizer, script = _tokenizer(template, turn)
    model, seen = _model(tokenizer), []

    def follow(input_ids, scores):
        scores[..., script[len(seen)]] += 50
        seen.append(input_ids[0])
        return scores

    options |= {"max_new_tokens": len(script), "logits_processor": [follow]}
    try:
        result = generate(model, tokenizer, chat, wanted, **options)
    except IncompleteOutputError:
        result = None
    is_allowed = result is not None and [int(each[-1]) for each in seen[1:]] == script[:-1]
    return Run(tokenizer.decode(seen[0]), is_allowed, result)


def _tokenizer(template, turn):
    """It has a token for each byte, and long ones that make the turn take few steps."""
    import tokenizers
    import transformers

    bytewise = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    pieces, parts = [], _MARKER.split(turn)
    for number, part in enumerate(parts):
        if number % 2:
            pieces.append(part)
        elif part:
            pieces += re.findall(f".{{1,{_PIECE_LENGTH}}}", bytewise.pre_tokenize_str(part)[0][0])
    markers = list(dict.fromkeys(parts[1::2]))
    words = dict.fromkeys([*sorted(bytewise.alphabet()), *(p for p in pieces if p not in markers)])
    core = tokenizers.Tokenizer(tokenizers.models.BPE({w: n for n, w in enumerate(words)}, []))
    core.pre_tokenizer, core.decoder = bytewise, tokenizers.decoders.ByteLevel()
    core.add_special_tokens(markers)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<|begin|>", eos_token=END, chat_template=template
    )
    return tokenizer, tokenizer.convert_tokens_to_ids([*pieces, END])


def _model(tokenizer):
    import transformers

    end = tokenizer.eos_token_id
    sizes = {"n_layer": 0, "n_head": 1, "n_embd": 2, "n_positions": 16384}
    config = transformers.GPT2Config(
        vocab_size=len(tokenizer), bos_token_id=end, eos_token_id=end, **sizes
    )
    return transformers.GPT2LMHeadModel(config).eval()


def rendered(template, chat, **options):
    """As the template writes it, with no part of guided."""
    from transformers.utils.chat_template_utils import render_jinja_template

    tokens = {"bos_token": "<|begin|>", "eos_token": END}
    return render_jinja_template([chat], chat_template=template, **tokens, **options)[0][0]
