"""From prompts to valid text in one call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import transformers

from guided import Constraint, Index
from guided.errors import GenerationError
from guided.hf.processor import LogitsProcessor
from guided.hf.prompts import Prompt, encode_prompts, is_one_prompt, pad_left
from guided.hf.settings import find_eos_token_ids, find_setting, find_token_limit


class IncompleteOutputError(GenerationError):
    """An output stopped before its end-of-sequence token."""

    partial_text: str
    """What the first incomplete output had got to."""

    outputs: list[str | None]
    """Every output of the call, with None for the incomplete ones."""

    token_limit: int | None
    """The limit that cut `partial_text` off, or None if something else stopped it."""


def generate(
    model: Any,
    tokenizer: Any,
    prompts: Prompt | Sequence[Prompt],
    constraint: Constraint,
    **generate_kwargs: Any,
) -> str | list[str]:
    """Generate text that satisfies `constraint`.

    A prompt is a string, used as it is, or a list of chat messages, put through the chat template.
    One prompt gives a string. A list of prompts, or `num_return_sequences` above 1, gives a flat
    list, in the order of the prompts.

    `generate_kwargs` go to `model.generate()`. If neither they nor the model's generation config
    set a length, it is 512 new tokens. Output that is cut short raises `IncompleteOutputError`.
    """
    eos_token_ids = find_eos_token_ids(model, tokenizer, generate_kwargs)
    processor = LogitsProcessor(constraint, tokenizer, eos_token_ids)
    encoded = encode_prompts(tokenizer, prompts)
    if not encoded:
        return []

    pad_token_id = find_setting("pad_token_id", model, generate_kwargs)
    if pad_token_id is None or pad_token_id < 0:
        pad_token_id = eos_token_ids[0]
    input_ids, attention_mask = pad_left(encoded, pad_token_id)
    prompt_length = input_ids.shape[1]
    token_limit = find_token_limit(model, prompt_length, generate_kwargs)

    # The constraint goes last, so that none of the caller's processors can undo it.
    processors = [*(generate_kwargs.get("logits_processor") or ()), processor]
    generate_kwargs.pop("max_length", None)
    generate_kwargs.update(
        input_ids=input_ids.to(model.device),
        attention_mask=attention_mask.to(model.device),
        logits_processor=transformers.LogitsProcessorList(processors),
        eos_token_id=eos_token_ids,
        pad_token_id=pad_token_id,
        max_new_tokens=token_limit,
    )
    result = model.generate(**generate_kwargs)

    generated = getattr(result, "sequences", result)[:, prompt_length:].tolist()
    texts = _decode_outputs(generated, processor.index, tokenizer, token_limit)
    return texts[0] if is_one_prompt(prompts) and len(texts) == 1 else texts


def _decode_outputs(
    generated: list[list[int]], index: Index, tokenizer: Any, token_limit: int
) -> list[str]:
    """Check each row afresh, since other settings can overrule a mask, and give its text."""
    prefixes, endings = zip(*(_valid_prefix(row, index) for row in generated), strict=True)
    texts = [tokenizer.decode(prefix, clean_up_tokenization_spaces=False) for prefix in prefixes]
    if all(endings):
        return texts

    first = endings.index(False)
    length = len(prefixes[first])
    subject = "the output" if len(texts) == 1 else f"output {first}"
    if length >= token_limit:
        message = f"{subject} was cut off at the limit of {token_limit} tokens (max_new_tokens)"
    else:
        message = (
            f"{subject} stopped unfinished after {length} tokens: a stopping criterion ended it, "
            "or other settings (min_new_tokens, no_repeat_ngram_size, suppress_tokens, more beams "
            "than valid outputs) left it no token that the constraint allows"
        )
    error = IncompleteOutputError(message)
    error.partial_text = texts[first]
    error.outputs = [text if ended else None for text, ended in zip(texts, endings, strict=True)]
    error.token_limit = token_limit if length >= token_limit else None
    raise error


def _valid_prefix(token_ids: list[int], index: Index) -> tuple[list[int], bool]:
    """Give the text tokens that the constraint accepts, and whether a proper end follows them."""
    matcher = index.matcher()
    for length, token_id in enumerate(token_ids):
        if not matcher.advance(token_id) or matcher.is_finished:
            return token_ids[:length], matcher.is_finished
    return token_ids, False
