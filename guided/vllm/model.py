"""The model that vLLM serves: its width, its end tokens and its context."""

from __future__ import annotations

from typing import Any

import guided
from guided.decoding.indexes import fit_vocabulary
from guided.decoding.stop_strings import StopStrings
from guided.serving.settings import read_settings
from guided.serving.sources import Source, from_extra_args
from guided.vllm.endings import stop_strings_of


class Model:
    def __init__(self, model_config: Any, tokenizer: Any) -> None:
        self.config = model_config
        self.tokenizer = tokenizer
        self.size: int = model_config.get_vocab_size()
        configured = model_config.try_get_generation_config().get("eos_token_id")
        ends = configured if isinstance(configured, (list, tuple)) else [configured]
        self._ends = {tokenizer.eos_token_id, *ends} - {None}
        self.vocabulary = fit_vocabulary(tokenizer, self.size, sorted(self._ends))

    def vocabulary_for(self, params: Any) -> guided.Vocabulary:
        """A request's stop tokens end it, so they may come only where the output is complete."""
        if params.all_stop_token_ids <= self._ends:
            return self.vocabulary
        ends = sorted(self._ends | params.all_stop_token_ids)
        return fit_vocabulary(self.tokenizer, self.size, ends)

    def compile(self, source: Source, params: Any) -> guided.Index:
        return guided.compile(source.constraint(), self.vocabulary_for(params))

    def compile_extra_args(self, params: Any) -> guided.Index:
        source = from_extra_args(params.extra_args)
        assert source is not None
        return self.compile(source, params)

    def budget(self, params: Any, prompt_length: int) -> int | None:
        """None unless the server asks for one, and the request is more than a remote's prefill."""
        transfer = (params.extra_args or {}).get("kv_transfer_params")
        is_prefill = isinstance(transfer, dict) and transfer.get("do_remote_decode")
        if is_prefill or not read_settings().budget:
            return None
        # vLLM stops at the end of the context, whatever `max_tokens` says.
        room: int = self.config.max_model_len - prompt_length
        return room if params.max_tokens is None else min(room, params.max_tokens)

    def stop_strings(self, params: Any) -> StopStrings | None:
        return stop_strings_of(params, self.vocabulary_for(params)) if params.stop else None
