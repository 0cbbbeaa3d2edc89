"""Turns texts and chats into the padded tensors that a model takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from guided.errors import GuidedError

Chat = Sequence[Mapping[str, Any]]
Prompt = str | Chat


def is_one_prompt(prompts: object) -> bool:
    """Tell a text or a chat from a list of them."""
    return isinstance(prompts, str) or _is_chat(prompts)


def encode_prompts(tokenizer: Any, prompts: Prompt | Sequence[Prompt]) -> list[list[int]]:
    """Give the token ids of each prompt, applying the chat template to those that are chats."""
    if is_one_prompt(prompts):
        return [_encode(tokenizer, prompts, "the prompt")]
    if not isinstance(prompts, Sequence):
        raise GuidedError(
            "prompts must be a string, a list of chat messages, or a list of either, "
            f"not {type(prompts).__name__}"
        )
    return [_encode(tokenizer, prompt, f"prompts[{n}]") for n, prompt in enumerate(prompts)]


def pad(rows: list[list[int]], pad_token_id: int, left: bool) -> tuple[torch.Tensor, torch.Tensor]:
    """Give input ids and an attention mask, with no need for the tokenizer's padding settings."""
    width = max(map(len, rows))
    input_ids = torch.full((len(rows), width), pad_token_id)
    attention_mask = torch.zeros_like(input_ids)
    for number, row in enumerate(rows):
        span = slice(width - len(row), width) if left else slice(len(row))
        input_ids[number, span] = torch.tensor(row)
        attention_mask[number, span] = 1
    return input_ids, attention_mask


def _is_chat(prompt: object) -> bool:
    return isinstance(prompt, Sequence) and len(prompt) > 0 and isinstance(prompt[0], Mapping)


def _encode(tokenizer: Any, prompt: object, place: str) -> list[int]:
    if isinstance(prompt, str):
        text = prompt
    elif _is_chat(prompt):
        text = _apply_chat_template(tokenizer, prompt, place)
    else:
        raise GuidedError(
            f"{place} must be a string or a list of chat messages, not {prompt!r:.60}"
        )
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise GuidedError(f"{place} is not valid Unicode: it has {text[error.start]!r}") from None

    # A chat template writes its own special tokens.
    token_ids: list[int] = tokenizer.encode(text, add_special_tokens=isinstance(prompt, str))
    if token_ids:
        return token_ids
    if tokenizer.bos_token_id is None:
        raise GuidedError(f"{place} is empty, and the tokenizer has no token to start from")
    return [tokenizer.bos_token_id]


def _apply_chat_template(tokenizer: Any, chat: object, place: str) -> str:
    if not tokenizer.chat_template:
        raise GuidedError(f"{place} is a chat, but the tokenizer has no chat template: pass text")
    try:
        return str(tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True))
    except Exception as error:  # A template is the model author's code, and may raise anything.
        raise GuidedError(f"the chat template refused {place}: {error}") from error
