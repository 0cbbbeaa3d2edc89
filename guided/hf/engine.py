"""Sends each call to guided's loop, or where that cannot serve, to transformers' own."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import transformers

from guided import pretrained
from guided.chat.prompts import Encoded
from guided.chat.requests import Request
from guided.decoding.loop import Loop
from guided.errors import GuidedError
from guided.hf.backends.model import ModelBackend, PromptBackend
from guided.hf.backends.traits import unwrap
from guided.hf.batches import OwnLoop
from guided.hf.prompts import make_inputs, target_of
from guided.jobs.engine import Call, Engine, Writer
from guided.pretrained.devices import find_device, find_dtype

# Of a generation config, in a `Model`. The others would change an output.
_KEPT_SETTINGS = {
    *("bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id", "use_cache"),
    *("cache_implementation", "cache_config", "_from_model_config", "transformers_version"),
}
_LABEL_TOKENS = 256  # more than a label has


class TransformersEngine(Engine):
    name = "transformers"

    def __init__(self, model: Any, tokenizer: Any, settings: Mapping[str, Any]) -> None:
        """`tokenizer` may be a processor. `settings` for `generate()` may name the end tokens."""
        if not (hasattr(model, "generate") and hasattr(model, "generation_config")):
            raise GuidedError(
                f"{type(model).__name__} cannot write text: load it with AutoModelForCausalLM"
            )
        self.model, self.tokenizer = model, tokenizer
        self._backend = ModelBackend(model)
        super().__init__(self._backend, target_of(model, tokenizer, settings))

    def writer(self, requests: Sequence[Request], call: Call) -> Writer:
        in_guided = super().writer(requests, call)
        if self._suits_the_loop(requests, call):
            return in_guided
        if call.top_logprobs is not None:
            raise GuidedError("this request runs in transformers' loop, which gives no logprobs")
        return self._own_loop(call).write

    def scores_prompts(self, prompt: Encoded) -> bool:
        return self._backend.can_score(prompt.length) and not self.target.has_encoder

    def scoring(self, request: Request) -> tuple[Loop, list[int]]:
        prompt = request.prompt
        if prompt.token_ids and self._backend.can_score(prompt.length + _LABEL_TOKENS):
            return super().scoring(request)
        backend = PromptBackend(self.model, make_inputs(self.model, self.tokenizer, [prompt], 0))
        return Loop(backend), backend.tokens

    def _suits_the_loop(self, requests: Sequence[Request], call: Call) -> bool:
        # A `generate` of the model's own may do more than call `forward`.
        generate = getattr(unwrap(self.model).generate, "__func__", None)
        if generate is not transformers.GenerationMixin.generate:
            return False
        # Ranks whose prompts differ must still call the model equally often.
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return False
        if any(request.prompt.token_ids is None for request in requests):
            return False
        if not requests or self.target.has_encoder:
            return not requests
        length = max(request.prompt.length for request in requests)
        extra = max(request.extra_tokens for request in requests)
        passes = 1 + any(request.sequel for request in requests)
        with contextlib.suppress(GuidedError):  # That request fails in either loop.
            length += passes * self.limit(length, extra, call.settings).tokens
        return self._backend.can_generate(length, min(len(requests), call.settings.batch_size))

    def _own_loop(self, call: Call) -> OwnLoop:
        """guided's sampler still picks the tokens, so that the arguments mean the same."""
        config = self.model.generation_config
        names = (name for name in vars(type(config)()) if getattr(config, name) is not None)
        settings: dict[str, Any] = {name: None for name in names if name not in _KEPT_SETTINGS}
        settings |= {"do_sample": False, "num_beams": 1, "stop_strings": []}
        return OwnLoop(self, self.model, self.tokenizer, settings, call, has_samplers=True)


def wrap(model: Any, tokenizer: Any) -> Engine:
    return TransformersEngine(model, tokenizer, {})


def load(source: str, device: str | None = None, dtype: object = None) -> Engine:
    # First all that is quick to check, since the weights may be a long download.
    place, kind = find_device(device), find_dtype(dtype)
    tokenizer = pretrained.load_tokenizer(source)
    return wrap(pretrained.load_model(source, place, kind), tokenizer)
