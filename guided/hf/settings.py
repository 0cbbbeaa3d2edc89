"""Works out the `generate()` settings that a constraint depends on: where and when to stop."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from guided.decoding.contexts import context_of
from guided.decoding.outputs import TokenLimit
from guided.errors import GuidedError, VocabularyError
from guided.jobs.settings import DEFAULT_MAX_TOKENS

# What older checkpoints have saved as their default, and so says nothing about the model.
_PLACEHOLDER_MAX_LENGTH = 20


def find_setting(name: str, model: Any, generate_kwargs: Mapping[str, Any]) -> Any:
    """Look a setting up in the order that `generate()` does. None if it is set nowhere."""
    candidates = (
        generate_kwargs.get(name),
        getattr(generate_kwargs.get("generation_config"), name, None),
        getattr(model.generation_config, name, None),
    )
    return next((value for value in candidates if value is not None), None)


def list_token_ids(setting: Any) -> list[int]:
    """A setting such as `eos_token_id` may be an id, a list, a tensor or None."""
    return [] if setting is None else torch.as_tensor(setting).flatten().tolist()


def find_eos_token_ids(model: Any, tokenizer: Any, generate_kwargs: Mapping[str, Any]) -> list[int]:
    """Give the model's end tokens, or failing that the tokenizer's."""
    for ids in (find_setting("eos_token_id", model, generate_kwargs), tokenizer.eos_token_id):
        if flat := list_token_ids(ids):
            return flat
    raise VocabularyError(
        "neither the model nor the tokenizer has an end-of-sequence token: pass eos_token_id"
    )


def find_token_limit(
    model: Any, prompt_length: int, generate_kwargs: Mapping[str, Any], extra: int = 0
) -> TokenLimit:
    """Give the number of tokens that may follow the `prompt_length` that the decoder is given.

    `extra` is added to the default.
    """
    limit = _requested_limit(model, prompt_length, generate_kwargs, extra)
    if not isinstance(limit.tokens, int) or limit.tokens < 1:
        raise GuidedError(
            "max_new_tokens (or max_length, less the prompt) must be at least 1, "
            f"not {limit.tokens!r}: {limit.remedy}"
        )
    positions = context_of(model.config.get_text_config(decoder=True))
    if positions is None or prompt_length + limit.tokens < positions:
        return limit
    if prompt_length >= positions:
        raise GuidedError(
            f"the prompt has {prompt_length} tokens, which leaves no room for output: "
            f"the model takes {positions} in all"
        )
    advice = "ask for less" if model.config.is_encoder_decoder else "shorten the prompt"
    remedy = f"the model's {positions} positions are full, so {advice}: max_new_tokens cannot help"
    return TokenLimit(positions - prompt_length, remedy, not model.config.is_encoder_decoder)


def _requested_limit(
    model: Any, prompt_length: int, generate_kwargs: Mapping[str, Any], extra: int
) -> TokenLimit:
    if (count := generate_kwargs.get("max_new_tokens")) is not None:
        return TokenLimit(count, "raise max_new_tokens")
    if length := generate_kwargs.get("max_length"):
        remedy = "raise max_length, which counts the prompt too, or pass max_new_tokens"
        return TokenLimit(length - prompt_length, remedy)
    remedy = "pass a higher max_new_tokens"
    if (count := find_setting("max_new_tokens", model, generate_kwargs)) is not None:
        return TokenLimit(count, f"the generation config sets that, so {remedy}")
    length = find_setting("max_length", model, generate_kwargs)
    if length in (None, _PLACEHOLDER_MAX_LENGTH):
        return TokenLimit(DEFAULT_MAX_TOKENS + extra, f"that is the default, so {remedy}")
    source = f"the generation config sets max_length={length}, which counts the prompt too"
    return TokenLimit(length - prompt_length, f"{source}, so {remedy}")
