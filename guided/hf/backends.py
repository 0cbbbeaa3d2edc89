"""Runs a model of transformers for guided's loop."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from guided.decoding.backend import Backend, Feed, Logits
from guided.decoding.contexts import context_of

_CACHE_NAMES = ("cache", "past_key_values", "cache_params")


class Separate(Backend):
    """A cache and a call for each sequence."""

    def __init__(self, model: Any, first_inputs: Mapping[str, Any] | None = None) -> None:
        config = model.config.get_text_config(decoder=True)
        self.width, self.context = config.vocab_size, context_of(config)
        self._model, self._first = model, first_inputs
        self._takes = inspect.signature(model.forward).parameters
        self._caches: dict[int, tuple[dict[str, Any], int]] = {}
        self.max_draft = 32 if type(model).__name__.startswith(("Llama", "GPT2")) else 0

    @torch.no_grad()
    def score(self, feeds: Sequence[Feed]) -> Logits:
        rows, model = [], self._model
        device = "cpu" if model.device.type == "meta" else model.device
        for sequence, tokens, scored in feeds:
            state, length = self._caches.get(sequence, (dict(self._first or {}), 0))
            name = "decoder_input_ids" if model.config.is_encoder_decoder else "input_ids"
            is_single = length and not self.max_draft
            parts = []
            for part in [[each] for each in tokens] if is_single else [tokens]:
                inputs = state | {name: torch.tensor([part], device=device)}
                output = model(**inputs, use_cache=True)
                state = {n: each for n, each in output.items() if n in _CACHE_NAMES}
                if model.config.is_encoder_decoder:
                    state["encoder_outputs"] = (output.encoder_last_hidden_state,)
                parts.append(output.logits[0])
            self._caches[sequence] = state, length + len(tokens)
            rows.append(torch.cat(parts)[scored].float().cpu().numpy())
        return np.concatenate(rows)

    def truncate(self, sequence: int, length: int) -> int:
        state, held = self._caches.pop(sequence, ({}, 0))
        if not length or (length < held and not self.max_draft):
            return 0
        if length < held:
            next(iter(state.values())).crop(length - held)
        self._caches[sequence] = state, length
        return length

    def share(self, source: int, target: int, length: int) -> int:
        self._caches[target] = copy.deepcopy(self._caches[source])
        return self.truncate(target, length)


def open_backend(model: Any) -> Backend:
    return Separate(model)


def open_for_prompt(model: Any, inputs: dict[str, Any]) -> tuple[Backend, list[int]]:
    """A backend for one prompt that is more than tokens, and the tokens to begin it with."""
    if model.config.is_encoder_decoder:
        return Separate(model, inputs), [model.generation_config.decoder_start_token_id]
    tokens = inputs.pop("input_ids")[0].tolist()
    inputs.pop("attention_mask", None)
    return Separate(model, inputs), tokens


def can_generate(backend: Backend, model: Any, length: int, count: int) -> bool:
    """Whether guided's loop should write `count` outputs, which may reach `length` tokens."""
    return not model.config.is_encoder_decoder


def can_score(backend: Backend, model: Any, length: int) -> bool:
    """Whether the backend gives the model's own logits for a text of `length` tokens."""
    return not model.config.is_encoder_decoder
