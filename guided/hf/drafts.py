"""Decides whether a `generate()` call can use drafts, and gives it a model that does."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import torch
import transformers

import guided
from guided.hf.lookahead import Lookahead, Row
from guided.hf.processor import LogitsProcessor
from guided.hf.settings import find_setting

# With any of these, `generate()` does not call the model once for each token.
_OTHER_METHODS = (
    *("assistant_model", "assistant_early_exit", "prompt_lookup_num_tokens", "use_mtp"),
    *("penalty_alpha", "dola_layers", "custom_generate", "prefill_chunk_size"),
)
# These positions are encoded otherwise once a call reaches past the trained length.
_CHANGING_ROPES = ("dynamic", "longrope")
_ONE_TOKEN_MODELS = (
    *("prophetnet", "xlm-prophetnet", "cpmant"),  # take no more after the prefill
    "moshi",  # has a window in its cache that is not in its mask
    "zaya",  # does not record the past states that its cache needs to go back
    # In some releases, a token of these sees those that follow it in the same call.
    *("big_bird", "doge", "megatron-bert", "rembert", "roformer"),
)


class _Habits:
    """What has been learnt of one model."""

    def __init__(self) -> None:
        self.memory = guided.DraftMemory()
        self.costs: defaultdict[object, guided.CallCosts] = defaultdict(guided.CallCosts)


_HABITS: WeakKeyDictionary[Any, _Habits] = WeakKeyDictionary()


@contextlib.contextmanager
def drafting(
    model: Any,
    draft: bool | guided.DraftMemory,
    processor: LogitsProcessor,
    settings: Mapping[str, Any],
) -> Iterator[Any]:
    """The model to call `generate(**settings)` on: `model` itself, where drafts cannot apply."""
    if draft is False or not any(processor.indexes) or not _can_draft(model, settings):
        yield model
        return
    habits = _HABITS.get(model) or _HABITS.setdefault(model, _Habits())
    memory = habits.memory if draft is True else draft
    lookahead = Lookahead(
        model,
        _make_rows(model, processor, settings, memory),
        habits.costs[model.device, model.dtype],
        settings["max_new_tokens"],
        settings["eos_token_id"],
    )
    # A copy that shares the weights, so that other threads see the model as it was.
    twin = copy.copy(model)
    twin._forward_hooks, twin._forward_pre_hooks = OrderedDict(), OrderedDict()
    twin.forward = functools.update_wrapper(functools.partial(lookahead.forward), model.forward)
    try:
        yield twin
    finally:
        lookahead.finish()


def _can_draft(model: Any, settings: Mapping[str, Any]) -> bool:
    if not isinstance(model, transformers.PreTrainedModel) or getattr(model, "_is_stateful", False):
        return False
    # Each rank would size its drafts by its own clock.
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return False
    if any(find_setting(name, model, settings) for name in _OTHER_METHODS):
        return False
    if (find_setting("num_beams", model, settings) or 1) > 1:
        return False
    # A batch's rows are moved about in the cache, which must not then reach the caller.
    shows_cache = find_setting("return_dict_in_generate", model, settings) or any(
        settings.get(name) is not None for name in ("cache", "past_key_values")
    )
    if shows_cache and len(settings["input_ids"]) * _copies(model, settings) > 1:
        return False
    config = model.config.get_text_config(decoder=True)
    if config.model_type in _ONE_TOKEN_MODELS:
        return False
    length = settings["input_ids"].shape[1] + settings["max_new_tokens"]
    return all(length < trained for trained in _lengths_where_rope_changes(config))


def _lengths_where_rope_changes(config: Any) -> Iterator[int]:
    given = getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None) or {}
    name = "original_max_position_embeddings"
    for rope in (given, *given.values()):  # There may be one for each type of layer.
        if isinstance(rope, Mapping) and rope.get("rope_type", rope.get("type")) in _CHANGING_ROPES:
            yield rope.get(name) or getattr(config, name, config.max_position_embeddings)


def _copies(model: Any, settings: Mapping[str, Any]) -> int:
    return find_setting("num_return_sequences", model, settings) or 1


def _make_rows(
    model: Any, processor: LogitsProcessor, settings: Mapping[str, Any], memory: guided.DraftMemory
) -> list[Row]:
    width = model.config.get_text_config(decoder=True).vocab_size
    matchers = processor.start_matchers(width)
    ids, masks = settings["input_ids"].tolist(), settings["attention_mask"].tolist()
    rows = []
    for number, (row, mask) in enumerate(zip(ids, masks, strict=True)):
        prompt = [token for token, is_real in zip(row, mask, strict=True) if is_real]
        matcher = matchers[number % len(matchers)]
        for _ in range(_copies(model, settings)):
            rows.append(Row(None if matcher is None else guided.Drafter(matcher, prompt, memory)))
    return rows
