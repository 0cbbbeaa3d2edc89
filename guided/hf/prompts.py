"""Turns texts and chats into the padded tensors that a model takes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
import transformers

from guided.errors import GuidedError
from guided.hf import chats
from guided.hf.chats import Chat, check_media

Prompt = str | Chat


def is_one_prompt(prompts: object) -> bool:
    """Tell a text or a chat from a list of them."""
    return isinstance(prompts, str) or chats.is_chat(prompts)


def list_prompts(prompts: Any) -> dict[str, Prompt]:
    """Give each prompt, under the name that an error calls it by."""
    if is_one_prompt(prompts):
        named = {"the prompt": prompts}
    elif isinstance(prompts, Sequence):
        named = {f"prompts[{number}]": prompt for number, prompt in enumerate(prompts)}
    else:
        raise GuidedError(
            "prompts must be a string, a list of chat messages, or a list of either, "
            f"not {type(prompts).__name__}"
        )
    for place, prompt in named.items():
        if isinstance(prompt, str):
            _check_unicode([prompt], place)
        elif chats.is_chat(prompt) and all(isinstance(each, Mapping) for each in prompt):
            _check_unicode(chats.texts_of(prompt), place)
        else:
            raise GuidedError(
                f"{place} must be a string or a list of chat messages, not {prompt!r:.60}"
            )
    return named


def split_processor(given: Any) -> tuple[Any | None, Any]:
    """The processor, if that is what was given, and the tokenizer."""
    if isinstance(given, transformers.ProcessorMixin):
        return given, getattr(given, "tokenizer", given)
    return None, given


def make_inputs(
    model: Any, given: Any, prompts: Mapping[str, Prompt], pad_token_id: int
) -> dict[str, Any]:
    """The arguments of `model.generate()` that hold the prompts, on the model's device."""
    processor, tokenizer = split_processor(given)
    side = "right" if model.config.is_encoder_decoder else "left"
    in_chats = {place: each for place, each in prompts.items() if not isinstance(each, str)}
    with_media = [place for place, chat in in_chats.items() if check_media(processor, chat, place)]
    if with_media:
        if texts := [place for place in prompts if place not in in_chats]:
            raise GuidedError(
                f"{texts[0]} is a string, but {with_media[0]} has media, so all must be chats"
            )
        inputs = _encode_with_media(processor, in_chats, side)
        return dict(inputs.to(device=model.device, dtype=model.dtype))

    formatter = processor if chats.has_chat_format(processor) else tokenizer
    rows = [
        _encode_text(tokenizer, prompt, place)
        if isinstance(prompt, str)
        else chats.encode_chat(formatter, prompt, place)
        for place, prompt in prompts.items()
    ]
    rows = [row or _lone_start(tokenizer, place) for row, place in zip(rows, prompts, strict=True)]
    input_ids, attention_mask = (each.to(model.device) for each in _pad(rows, pad_token_id, side))
    return {"input_ids": input_ids, "attention_mask": attention_mask}


def _encode_with_media(processor: Any, prompts: Mapping[str, Chat], side: str) -> Any:
    """Each processor has its own way to batch media, so it is given all the chats at once."""
    return chats.apply_template(
        processor,
        [chats.fit_to_template(processor, chat, place) for place, chat in prompts.items()],
        "the prompts" if len(prompts) > 1 else next(iter(prompts)),
        add_generation_prompt=True,
        return_tensors="pt",
        processor_kwargs={"padding": len(prompts) > 1, "padding_side": side},
    )


def _encode_text(tokenizer: Any, text: str, place: str) -> list[int]:
    if chats.uses_mistral_common(tokenizer) and text.startswith((*tokenizer.all_special_tokens,)):
        raise GuidedError(
            f"{place} is a rendered chat, but this tokenizer would read its control tokens as "
            "plain text: pass the list of messages"
        )
    token_ids: list[int] = tokenizer.encode(text)
    own = tokenizer.encode(text, add_special_tokens=False)
    # A chat that is already rendered begins with the tokens that the tokenizer puts first.
    for added in range(1, len(token_ids) - len(own) + 1):
        if token_ids[added : added + len(own)] == own and token_ids[:added] == own[:added]:
            return token_ids[added:]
    return token_ids


def _lone_start(tokenizer: Any, place: str) -> list[int]:
    if tokenizer.bos_token_id is None:
        raise GuidedError(f"{place} is empty, and the tokenizer has no token to start from")
    return [tokenizer.bos_token_id]


def _check_unicode(texts: Iterable[str], place: str) -> None:
    for text in texts:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise GuidedError(
                f"{place} is not valid Unicode: it has {text[error.start]!r}"
            ) from None


def _pad(rows: list[list[int]], pad_token_id: int, side: str) -> tuple[torch.Tensor, torch.Tensor]:
    """Give input ids and an attention mask, with no need for the tokenizer's padding settings."""
    width = max(map(len, rows))
    input_ids = torch.full((len(rows), width), pad_token_id)
    attention_mask = torch.zeros_like(input_ids)
    for number, row in enumerate(rows):
        span = slice(width - len(row), width) if side == "left" else slice(len(row))
        input_ids[number, span] = torch.tensor(row)
        attention_mask[number, span] = 1
    return input_ids, attention_mask
