"""Fits constraints to the model that vLLM serves: its width, its end tokens and its context."""

from __future__ import annotations

from typing import Any

import guided
from guided.errors import BudgetError
from guided.vllm.endings import StopStrings
from guided.vllm.settings import read_settings
from guided.vllm.sources import Source


class Model:
    def __init__(self, model_config: Any, tokenizer: Any) -> None:
        self.config = model_config
        self.tokenizer = tokenizer
        self.size: int = model_config.get_vocab_size()
        configured = model_config.try_get_generation_config().get("eos_token_id")
        ends = configured if isinstance(configured, (list, tuple)) else [configured]
        self._ends = {tokenizer.eos_token_id, *ends} - {None}
        self.vocabulary = self._ending_with(self._ends)

    def vocabulary_for(self, params: Any) -> guided.Vocabulary:
        """A request's stop tokens end it, so they may come only where the output is complete."""
        stops = params.all_stop_token_ids
        return self.vocabulary if stops <= self._ends else self._ending_with(self._ends | stops)

    def _ending_with(self, ends: set[int]) -> guided.Vocabulary:
        within = sorted(token for token in ends if 0 <= token < self.size)
        return guided.Vocabulary.from_tokenizer(self.tokenizer, self.size, within or sorted(ends))

    def compile(self, source: Source, params: Any) -> guided.Index:
        return guided.compile(source.constraint(), self.vocabulary_for(params))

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
        return StopStrings(params, self.vocabulary_for(params)) if params.stop else None


def check_budget(index: guided.Index, budget: int) -> None:
    """The text must fit, though end-of-sequence need not: `max_tokens=1` can pick yes or no."""
    try:
        index.matcher(max_tokens=budget)
    except BudgetError as error:
        if error.needed != budget + 1:
            raise BudgetError(f"max_tokens: {error}", error.needed) from None


def matcher_within(index: guided.Index, budget: int | None) -> guided.Matcher:
    """If nothing fits, head for the shortest output. vLLM cuts it off, and reports `length`."""
    try:
        return index.matcher(max_tokens=budget)
    except BudgetError as error:
        return index.matcher(max_tokens=error.needed)
