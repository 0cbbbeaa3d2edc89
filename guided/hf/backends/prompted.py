"""Scores what may follow one prompt that has to be read in one call, such as one with media."""

from __future__ import annotations

from typing import Any

import torch

from guided.hf.backends.separate import Separate, State
from guided.hf.backends.traits import CACHE_NAMES, Traits


class Prompted(Separate):
    """A sequence's first token stands for the whole prompt, which is computed once."""

    def __init__(self, traits: Traits, ids: torch.Tensor, more: dict[str, Any]) -> None:
        """`ids` are the decoder's, and `more` are the other arguments of `generate()`."""
        super().__init__(traits)
        self._ids, self._more = ids, dict(more)
        self._first: tuple[State, torch.Tensor, Any] | None = None

    def _feed(self, state: State, tokens: list[int], positions: list[int]) -> list[torch.Tensor]:
        if state.tokens:
            return super()._feed(state, tokens, positions)
        state.tokens = tokens[:1]
        self._restart(state)
        first, rest = self._read_prompt()[1], [each for each in positions if each]
        logits = super()._feed(state, tokens[1:], rest) if tokens[1:] else []
        return [first, *logits] if 0 in positions else logits

    def _restart(self, state: State) -> None:
        state.cache, state.cached, state.floor = self._read_prompt()[0].copy().cache, 1, 1

    def _read_prompt(self) -> tuple[State, torch.Tensor, Any]:
        if self._first is None:
            count, state = self._ids.shape[1], State()
            logits, output = self.call(self._first_inputs(), count, [count - 1])
            self._keep(state, 1, output)
            if self.traits.model.config.is_encoder_decoder:
                self._more = {
                    "attention_mask": self._more.get("attention_mask"),
                    "encoder_outputs": (output.encoder_last_hidden_state,),
                }
            self._first = state, logits.clone(), output
        return self._first

    def _first_inputs(self) -> dict[str, Any]:
        model, ids = self.traits.model, self._ids
        if model.config.is_encoder_decoder:
            return self._more | {"decoder_input_ids": ids}
        if "position_ids" in self.traits.takes:
            # With M-RoPE they depend on the media. Left unsaid, they would be worked out from what
            # the model remembers of its last prompt, which may be another thread's.
            self._more["position_ids"] = model._prepare_position_ids_for_generation(ids, self._more)
        return self._prepare(ids, self.traits.new_cache(), ids.shape[1], self._more)

    def _inputs(self, state: State, stop: int) -> dict[str, Any]:
        model, more, output = self.traits.model, dict(self._more), self._read_prompt()[2]
        for _ in range(1, stop):  # Masks, positions and token types each grow by a token.
            more = model._update_model_kwargs_for_generation(
                output, more, model.config.is_encoder_decoder
            )
        more = {name: each for name, each in more.items() if name not in CACHE_NAMES}
        ids = torch.cat([self._ids, self._ids.new_tensor([state.tokens[1:stop]])], dim=1)
        count = ids.shape[1] if state.cache is None else stop - state.cached
        return self._prepare(ids, state.cache, count, more)
