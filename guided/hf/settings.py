"""Works out the `generate()` settings that a constraint depends on: where and when to stop."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from guided.errors import GuidedError, VocabularyError

DEFAULT_MAX_NEW_TOKENS = 512

# What transformers 4 puts in every generation config, and so says nothing about the model.
_PLACEHOLDER_MAX_LENGTH = 20


def find_setting(name: str, model: Any, generate_kwargs: Mapping[str, Any]) -> Any:
    """Look a setting up in the order that `generate()` does. None if it is set nowhere."""
    candidates = (
        generate_kwargs.get(name),
        getattr(generate_kwargs.get("generation_config"), name, None),
        getattr(model.generation_config, name, None),
    )
    return next((value for value in candidates if value is not None), None)


def find_eos_token_ids(model: Any, tokenizer: Any, generate_kwargs: Mapping[str, Any]) -> list[int]:
    """Give the model's end tokens, or failing that the tokenizer's."""
    for ids in (find_setting("eos_token_id", model, generate_kwargs), tokenizer.eos_token_id):
        if ids is not None and (flat := torch.as_tensor(ids).flatten().tolist()):
            return flat
    raise VocabularyError(
        "neither the model nor the tokenizer has an end-of-sequence token: pass eos_token_id"
    )


def find_token_limit(model: Any, prompt_length: int, generate_kwargs: Mapping[str, Any]) -> int:
    """Give the number of tokens that may follow the `prompt_length` that the decoder is given."""
    limit = _requested_limit(model, prompt_length, generate_kwargs)
    if not isinstance(limit, int) or limit < 1:
        raise GuidedError(
            f"max_new_tokens (or max_length, less the prompt) must be at least 1, not {limit!r}"
        )
    positions = _position_count(model.config)
    if positions is None:
        return limit
    if prompt_length >= positions:
        raise GuidedError(
            f"the prompt has {prompt_length} tokens, which leaves no room for output: "
            f"the model takes {positions} in all"
        )
    return min(limit, positions - prompt_length)


def _requested_limit(model: Any, prompt_length: int, generate_kwargs: Mapping[str, Any]) -> Any:
    if generate_kwargs.get("max_new_tokens") is None and generate_kwargs.get("max_length"):
        return generate_kwargs["max_length"] - prompt_length
    if (max_new_tokens := find_setting("max_new_tokens", model, generate_kwargs)) is not None:
        return max_new_tokens
    max_length = find_setting("max_length", model, generate_kwargs)
    if max_length in (None, _PLACEHOLDER_MAX_LENGTH):
        return DEFAULT_MAX_NEW_TOKENS
    return max_length - prompt_length


def _position_count(config: Any) -> int | None:
    """The length past which the model crashes. Rotary positions have none."""
    if getattr(config, "rope_parameters", None) or getattr(config, "rope_theta", None):
        return None
    count = getattr(config, "max_position_embeddings", None)
    return count if isinstance(count, int) and count > 0 else None
