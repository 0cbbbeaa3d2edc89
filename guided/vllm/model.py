"""Fits constraints to the model that vLLM serves: its width, its end tokens and its context."""

from __future__ import annotations

import json
from typing import Any

import guided
from guided.errors import BudgetError
from guided.vllm.sources import Source

# Members of a structural tag that name no token of the output.
_NOT_MARKERS = {"excludes", "exclude_tokens", "grammar", "json_schema", "pattern", "schema", "type"}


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
        constraint, vocabulary = source.constraint(), self.vocabulary_for(params)
        if source.kind == "structural_tag":
            refuse_end_tokens(source.text, vocabulary)
        return guided.compile(constraint, vocabulary)

    def budget(self, params: Any, prompt_length: int) -> int:
        """vLLM stops at the end of the context, whatever `max_tokens` says."""
        room: int = self.config.max_model_len - prompt_length
        return room if params.max_tokens is None else min(room, params.max_tokens)


def check_budget(index: guided.Index, budget: int) -> None:
    """The text must fit, though end-of-sequence need not: `max_tokens=1` can pick yes or no."""
    try:
        index.matcher(max_tokens=budget)
    except BudgetError as error:
        if error.needed != budget + 1:
            raise BudgetError(f"max_tokens: {error}", error.needed) from None


def matcher_within(index: guided.Index, budget: int) -> guided.Matcher:
    """If nothing fits, head for the shortest output. vLLM cuts it off, and reports `length`."""
    try:
        return index.matcher(max_tokens=budget)
    except BudgetError as error:
        return index.matcher(max_tokens=error.needed)


def refuse_end_tokens(tag: str, vocabulary: guided.Vocabulary) -> None:
    """guided could only spell such a marker as text, which no tool parser would recognise."""
    ends = vocabulary.eos_token_ids
    names = [name for name, token in vocabulary.special_tokens.items() if token in ends]
    pending: list[tuple[str, object]] = [("", json.loads(tag.removeprefix("\ufeff")))]
    for key, value in pending:
        if isinstance(value, dict):
            pending += [member for member in value.items() if member[0] not in _NOT_MARKERS]
        elif isinstance(value, list):
            pending += [(key, item) for item in value]
        elif (isinstance(value, str) and any(name in value for name in names)) or (
            key in ("token", "trigger_tokens", "rules") and value in ends
        ):
            raise guided.UnsupportedTagError(
                f"the tag's {key!r} is {value!r}, which holds a token that ends the sequence"
            )
