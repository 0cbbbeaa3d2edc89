"""Reads the arguments of `model.generate()` as those of a job."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import torch

from guided import DraftMemory
from guided.chat.requests import Request
from guided.decoding.outputs import TokenLimit
from guided.errors import GuidedError, brief
from guided.hf.batches import OwnLoop
from guided.hf.engine import TransformersEngine
from guided.hf.paged import REFUSAL
from guided.hf.settings import find_setting, find_token_limit, list_token_ids
from guided.jobs.engine import Call, Writer
from guided.jobs.settings import PromptOptions, Settings, read_settings

_MADE_FROM_PROMPTS = ("inputs", "input_ids", "inputs_embeds", "attention_mask")
_FOR_THE_TEMPLATE = ("enable_thinking", "documents")
# Besides any tensor, these tell the rows by their places in one batch.
_BY_ROW = ("prefix_allowed_tokens_fn", "streamer", "past_key_values", "cache", "encoder_outputs")
# These may, so by default they keep the prompts together too.
_CALLERS_CODE = ("logits_processor", "stopping_criteria")
# Each with what `generate()` takes where nothing sets it, and with what switches it off.
_SAMPLING = {"temperature": (1.0, 1.0), "top_k": (50, 0), "top_p": (1.0, 1.0), "min_p": (0.0, 0.0)}
_SERVED = {
    *(*_SAMPLING, "do_sample", "repetition_penalty", "suppress_tokens", "num_return_sequences"),
    *("max_new_tokens", "max_length", "eos_token_id", "pad_token_id", "bos_token_id"),
    *("generation_config", "length_penalty", "early_stopping"),
}
# In a generation config, these change no output.
_HARMLESS = {
    *("use_cache", "cache_implementation", "cache_config", "forced_eos_token_id", "compile_config"),
    *("decoder_start_token_id", "_from_model_config", "transformers_version"),
    *("num_assistant_tokens", "num_assistant_tokens_schedule", "assistant_confidence_threshold"),
    *("assistant_lookbehind", "target_lookbehind"),
}
# The values with which these change nothing.
_OFF = dict.fromkeys(["num_beams", "num_beam_groups", "typical_p", "use_cache"], 1)
_OFF |= dict.fromkeys(["encoder_repetition_penalty", "guidance_scale"], 1)
_OFF |= dict.fromkeys(["min_length", "min_new_tokens", "epsilon_cutoff", "eta_cutoff"], 0)
_OFF |= dict.fromkeys(["no_repeat_ngram_size", "encoder_no_repeat_ngram_size", "is_assistant"], 0)
_OFF |= dict.fromkeys(["output_attentions", "output_hidden_states", "output_scores"], 0)
_OFF |= dict.fromkeys(["return_dict_in_generate", "renormalize_logits", "token_healing"], 0)
_OFF |= dict.fromkeys(["remove_invalid_values", "diversity_penalty", "disable_compile"], 0)

_MEMORIES: WeakKeyDictionary[Any, DraftMemory] = WeakKeyDictionary()


class CallersEngine(TransformersEngine):
    """For one call. It keeps no prefix for the next, as the caller may change the model between."""

    limit_name = "max_new_tokens"

    def __init__(
        self, model: Any, tokenizer: Any, given: dict[str, Any], own: dict[str, Any]
    ) -> None:
        """`given` are for `generate()`, but for those about the prompt. `own` are the job's."""
        self.generate_kwargs = given = dict(given)
        self.settings = read_settings(
            "", own | take_prompt_options(given), Settings.__annotations__
        )
        _check(model, given)
        super().__init__(model, tokenizer, given)
        self.copies = find_setting("num_return_sequences", model, given) or 1
        self.memory = _MEMORIES.setdefault(model, self.memory)
        self._has_batch_size = own.get("batch_size") is not None

    def limit(self, length: int, extra: int, settings: Settings) -> TokenLimit:
        return find_token_limit(self.model, length, self.generate_kwargs, extra)

    def writer(self, requests: Sequence[Request], call: Call) -> Writer:
        if not (self._is_served() and self._suits_the_loop(requests, call)):
            is_tied = self._is_tied(requests)
            settings = self.generate_kwargs
            return OwnLoop(self, self.model, self.tokenizer, settings, call, is_tied=is_tied).write
        sampled = read_settings(
            "", self._sampling(), [*_SAMPLING, "repetition_penalty", "logit_bias"]
        )
        # From torch's generator, so that `torch.manual_seed` makes it repeat.
        seed = int(torch.randint(2**62, ())) if sampled.sampling.temperature else None
        call.settings = replace(call.settings, sampling=sampled.sampling, seed=seed)
        return super().writer(requests, call)

    def _setting(self, name: str) -> Any:
        """As in `generate()`, an argument of None switches off what the config has."""
        given = self.generate_kwargs
        return given[name] if name in given else find_setting(name, self.model, given)

    def _sampling(self) -> dict[str, Any]:
        settings = {"repetition_penalty": self._setting("repetition_penalty")}
        for name, (usual, off) in _SAMPLING.items() if self._setting("do_sample") else ():
            default = off if name in self.generate_kwargs else usual
            settings[name] = default if (own := self._setting(name)) is None else own
        banned, width = list_token_ids(self._setting("suppress_tokens")), self.loop.backend.width
        return settings | {"logit_bias": {each: -math.inf for each in banned if 0 <= each < width}}

    def _is_served(self) -> bool:
        """Whether guided's loop does all that the arguments and the generation config ask."""
        if self.copies > 1 and not self._setting("do_sample"):  # transformers has a message for it.
            return False
        fields = vars(type(self.model.generation_config)()).keys() - _HARMLESS
        values = {
            name: self._setting(name) for name in (fields | {*self.generate_kwargs}) - _SERVED
        }
        return all(
            value is None or (isinstance(value, int | float) and value == _OFF.get(name))
            for name, value in values.items()
        )

    def _is_tied(self, requests: Sequence[Request]) -> bool:
        given = {name: value for name, value in self.generate_kwargs.items() if value is not None}
        tied = [
            name
            for name, value in given.items()
            if name in _BY_ROW or (isinstance(value, torch.Tensor) and value.ndim > 1)
        ]
        if tied and self._has_batch_size and self.settings.batch_size * self.copies < len(requests):
            raise GuidedError(f"{tied[0]} belongs to one batch, so it cannot go with batch_size")
        if tied and self.settings.retries:
            raise GuidedError(f"{tied[0]} belongs to one batch, so it cannot go with retries")
        if "streamer" in given and any(request.sequel for request in requests):
            raise GuidedError(
                "this model reasons in two passes, which would end a streamer: use stream"
            )
        return bool(tied or (not self._has_batch_size and given.keys() & _CALLERS_CODE))


def take_prompt_options(given: dict[str, Any]) -> dict[str, Any]:
    options = {name: given.pop(name) for name in PromptOptions.__annotations__ if name in given}
    template = options.get("chat_template_kwargs") or {}
    if not isinstance(template, Mapping):
        raise GuidedError(f"chat_template_kwargs takes a dict, not {brief(template)}")
    more = {name: given.pop(name) for name in _FOR_THE_TEMPLATE if name in given}
    return options | {"chat_template_kwargs": {**template, **more}}


def _check(model: Any, given: Mapping[str, Any]) -> None:
    for name in _MADE_FROM_PROMPTS:
        if given.get(name) is not None:
            raise GuidedError(
                f"{name} cannot be given with prompts: pass a LogitsProcessor to model.generate()"
            )
    if given.get("cache_implementation") == "paged":
        raise GuidedError(REFUSAL)
    if find_setting("token_healing", model, given):
        raise GuidedError(
            "token_healing cannot be used: it drops the special tokens of a prompt, and writes "
            "text that the constraint does not see"
        )
