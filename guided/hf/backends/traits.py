"""Reads from what a model declares how it can be run."""

from __future__ import annotations

import inspect
from functools import cached_property
from typing import Any, NamedTuple

import torch
import transformers
from transformers import PreTrainedModel
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from guided.decoding.backend import Backend
from guided.decoding.contexts import context_of, steady_length_of
from guided.errors import GuidedError

# Older releases of transformers have the later names.
CACHE_NAMES = ("cache", "past_key_values", "cache_params", "state", "mems", "past_buckets_states")

# No model declares these faults. tests/hf/test_model_types.py finds them.
_ONE_TOKEN_A_CALL = (
    *("prophetnet", "xlm-prophetnet", "cpmant"),  # take no more after the prefill
    "unlimited_ocr_text",  # keeps all of its first call, and a window of the rest
    "moshi",  # has a window in its cache that is not in its mask
    *("zamba", "zaya"),  # do not record the past states that their caches need to go back
    # In some releases, a token of these sees those that follow it in the same call.
    *("big_bird", "doge", "megatron-bert", "rembert", "roformer"),
)
_NO_CACHE = (
    "recurrent_gemma",  # keeps its state in the model
    "xlm",  # is asked for a token by a mask token that follows the text
)
# Their scan begins from an empty state, except for the tokens whose states it records.
_RECORDED_TOKENS_ONLY = ("falcon_mamba", "jamba", "mamba")
# These count a window or positions in columns of the cache.
_NOT_PACKED = ("git", "gpt_neo", "whisper", "xglm")
_BY_COLUMN = ("alibi", "attn_temperature_tuning")  # So do these settings.
_ADAPTERS = ("LORA", "ADALORA", "IA3", "LOHA", "LOKR", "OFT", "VERA")


class Reach(NamedTuple):
    """How far back the tokens of a layer see."""

    kind: str = "full_attention"
    size: int = 0

    def first_seen(self, position: Any) -> Any:
        """For a position, or an array of them."""
        if not self.size:
            return position * 0
        if self.kind == "chunked_attention":
            return position - position % self.size
        return (position >= self.size) * (position - self.size + 1)


def unwrap(model: Any) -> Any:
    """The model inside a `PeftModel`, if the adapters are all in its layers."""
    if isinstance(model, PreTrainedModel) or not hasattr(model, "get_base_model"):
        return model
    is_within = all(
        config.peft_type in _ADAPTERS and not getattr(config, "alora_invocation_tokens", None)
        for config in model.peft_config.values()
    )
    return model.get_base_model() if is_within else model


def check_embedded(model: Any, token: int) -> None:
    """For the greatest id of an input. On a GPU, one too great ends every later call as well."""
    if token < model.config.get_text_config(decoder=True).vocab_size:
        return  # even if this rank has only a shard of the table
    try:
        table = model.get_input_embeddings()
        count = table.num_embeddings + getattr(table, "num_additional_embeddings", 0)
    except (AttributeError, NotImplementedError):  # It has no one table.
        return
    if token >= count:
        raise GuidedError(
            f"the input has the token id {token}, but the model has only {count:,} embeddings: "
            "after adding tokens to a tokenizer, call model.resize_token_embeddings"
        )


class Traits:
    def __init__(self, model: Any) -> None:
        self.model = model = unwrap(model)
        self.config = config = model.config.get_text_config(decoder=True)
        self.width: int = config.vocab_size
        self.context, self.steady_length = context_of(config), steady_length_of(config)
        # One that could not be unwrapped reworks each call's inputs as if they were the first.
        self.is_peft = hasattr(model, "get_base_model")
        # A wrapper, or a hook in place of `forward`, would hide the names.
        inner = next((m for m in model.modules() if isinstance(m, PreTrainedModel)), model)
        self.takes = inspect.signature(type(inner).forward).parameters
        self.cache_name = next((name for name in CACHE_NAMES if name in self.takes), None)
        if self.cache_name == "mems":  # Older releases prepare XLNet's under the usual name.
            names = inspect.signature(model.prepare_inputs_for_generation).parameters
            self.cache_name = "mems" if "cache" in names else "past_key_values"

    @property
    def device(self) -> torch.device:
        """For the inputs. Where the embeddings are offloaded, hooks move them."""
        device: torch.device = self.model.device
        return torch.device("cpu") if device.type == "meta" else device

    @property
    def is_spread(self) -> bool:
        return len(set(getattr(self.model, "hf_device_map", {}).values())) > 1

    @property
    def is_plain(self) -> bool:
        """Whether `generate` is no more than a loop that feeds ids to a cache."""
        return (
            not self.model.config.is_encoder_decoder
            and not self._is_odd
            and self.layers is not None
            and self.keeps_cache
        )

    @property
    def _is_odd(self) -> bool:
        """Whether its logits may depend on how the tokens are split into calls."""
        config = self.config
        if not isinstance(self.model, PreTrainedModel):  # A wrapper may add tokens of its own.
            return True
        sees_ahead = getattr(config, "use_bidirectional_attention", None) in (True, "all")
        is_causal = getattr(config, "is_causal", True) and not sees_ahead
        return not is_causal or config.model_type in _ONE_TOKEN_A_CALL

    @property
    def keeps_cache(self) -> bool:
        modules = self.model.modules() if self.model.training else ()
        is_checkpointing = any(getattr(each, "gradient_checkpointing", False) for each in modules)
        return not (is_checkpointing or self.is_peft or self.config.model_type in _NO_CACHE)

    def new_cache(self) -> Any:
        """None if the model makes a cache of its own kind, or has none."""
        is_usual = self.cache_name and self.model._supports_default_dynamic_cache()
        if not is_usual or self.is_peft or self.config.model_type in _NO_CACHE:
            return None
        cache = transformers.DynamicCache(config=self.config)
        if self.model.config.is_encoder_decoder:
            return transformers.EncoderDecoderCache(cache, transformers.DynamicCache())
        return cache

    @cached_property
    def layers(self) -> list[Any] | None:
        """Those of an empty cache."""
        cache = self.new_cache()
        return None if cache is None else getattr(cache, "self_attention_cache", cache).layers

    @property
    def step(self) -> int | None:
        """The most tokens in a call after the first, if there is a limit."""
        # Before transformers 5.25, a model with a recurrent state says that it is stateful.
        is_stateful = getattr(self.model, "_is_stateful", False)
        if is_stateful or self.layers is None or self._is_odd:
            return 1
        return Backend.max_draft + 1 if self.config.model_type in _RECORDED_TOKENS_ONLY else None

    @cached_property
    def reaches(self) -> list[Reach] | None:
        """For each layer. None unless the tokens of several sequences can share a row."""
        model, config = self.model, self.config
        is_known = type(model).__module__.startswith("transformers.")
        if not (
            self.is_plain
            and self.step is None
            and "position_ids" in self.takes
            and (is_known or model._supports_attention_backend)
            and config._attn_implementation in ("sdpa", "eager")
            and not any(getattr(config, name, False) for name in _BY_COLUMN)
            and config.model_type not in _NOT_PACKED
            # Compiled code would be traced anew for each shape, and through our cache.
            and not model._compiled_call_impl
            and not hasattr(model.forward, "_torchdynamo_orig_callable")
        ):
            return None
        kinds, reaches = getattr(config, "layer_types", None), []
        for number, layer in enumerate(self.layers or ()):
            if type(layer) is DynamicSlidingWindowLayer:
                kind = kinds[number] if kinds else "sliding_attention"
                reaches.append(Reach(kind, layer.sliding_window))
            elif type(layer) is DynamicLayer or type(layer).__name__ == "DummyLayer":
                reaches.append(Reach())
            else:
                return None
        return reaches
