"""Runs each sequence with a cache and a call of its own, which suits any model."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from transformers.cache_utils import DynamicLayer

from guided.decoding.backend import Feed
from guided.hf.backends.runner import Runner
from guided.hf.backends.traits import CACHE_NAMES, Traits

# A prefill takes about so many tokens in the time of a call on one.
_PREFILL_RATE = 16


@dataclass
class State:
    tokens: list[int] = field(default_factory=list)
    cache: Any = None
    cached: int = 0  # Any further tokens wait for a call that wants logits.
    floor: int = 0  # The cache cannot go back to fewer.

    def copy(self) -> State:
        # Keys and values are replaced and never written to, so only recurrent states are copied.
        layers = _layers(self.cache) + _layers(getattr(self.cache, "cross_attention_cache", None))
        dynamic = [layer for layer in layers if isinstance(layer, DynamicLayer)]
        same = {id(each): each for layer in dynamic for each in (layer.keys, layer.values)}
        return replace(self, tokens=list(self.tokens), cache=copy.deepcopy(self.cache, same))


class Separate(Runner):
    def __init__(self, traits: Traits) -> None:
        super().__init__(traits)
        self._states: dict[int, State] = {}

    def score(self, feeds: Sequence[Feed]) -> list[torch.Tensor]:
        logits = []
        for sequence, tokens, scored in feeds:
            # It is put back only if all goes well, as a call that fails leaves half a cache.
            state = self._states.pop(sequence, None) or State()
            logits += self._feed(state, tokens, [len(state.tokens) + each for each in scored])
            self._states[sequence] = state
        return logits

    def truncate(self, sequence: int, length: int) -> int:
        state = self._states.pop(sequence, None)
        if state is None or length < max(state.floor, 1):
            return 0
        if length < state.cached:
            self._crop(state, length)
        del state.tokens[length:]
        self._states[sequence] = state
        return len(state.tokens)

    def share(self, source: int, target: int, length: int) -> int:
        if source not in self._states or length < self._states[source].floor:
            return 0
        self._states[target] = self._states[source].copy()
        return self.truncate(target, length)

    def _feed(self, state: State, tokens: list[int], positions: list[int]) -> list[torch.Tensor]:
        state.tokens += tokens
        end, step = len(state.tokens), self.traits.step
        if step is None:
            return [self._advance(state, end, positions)]
        if not positions:
            return []
        if (positions[0] - state.cached) * _PREFILL_RATE > positions[0]:
            self._restart(state)
        # Counted from the end, so that a draft is all in the last call.
        stops = range(end, state.cached or positions[0], -step)[::-1]
        return [
            self._advance(state, stop, [each for each in positions if stop - step <= each < stop])
            for stop in stops
        ]

    def _restart(self, state: State) -> None:
        state.cache, state.cached = None, 0

    def _advance(self, state: State, stop: int, positions: list[int]) -> torch.Tensor:
        """Call the model on the tokens up to `stop`."""
        start, undoable = state.cached, stop - 1 - positions[0] if positions else 0
        if state.cache is None:
            state.cache = self.traits.new_cache()
        elif _is_recording(state.cache):
            self._crop(state, start)  # That frees the past.
        if (step := self.traits.step) != 1 and not _is_plain(state.cache):
            _record_past(state.cache, stop - start if step and start else undoable)
        scored = [each - start for each in positions]
        logits, output = self.call(self._inputs(state, stop), stop - start, scored)
        self._keep(state, stop, output)
        if step != 1 and _is_plain(state.cache):
            state.floor = 0
        elif step != 1 and getattr(state.cache, "is_croppable", False):
            state.floor -= undoable
        return logits  # type: ignore[no-any-return]

    def _keep(self, state: State, stop: int, output: Any) -> None:
        names = CACHE_NAMES if self.traits.keeps_cache else ()
        state.cache = next((output[name] for name in names if name in output), None)
        state.cached = state.floor = 0 if state.cache is None else stop

    def _inputs(self, state: State, stop: int) -> dict[str, Any]:
        ids = torch.tensor([state.tokens[:stop]], device=self.device)
        more = {"attention_mask": torch.ones_like(ids)}
        if "position_ids" in self.traits.takes:
            more["position_ids"] = torch.arange(stop, device=self.device)[None]
        return self._prepare(ids, state.cache, stop - state.cached, more)

    def _prepare(self, ids: Any, cache: Any, count: int, more: dict[str, Any]) -> dict[str, Any]:
        """As `generate()` does, for the last `count` ids."""
        if self.traits.is_peft:  # Its `forward` does all that preparing would.
            return {name: more[name] for name in more.keys() - {"position_ids"}} | {
                "input_ids": ids
            }
        is_first = count == ids.shape[1]
        if cache is not None:
            more = more | {str(self.traits.cache_name): cache}
        return dict(
            self.traits.model.prepare_inputs_for_generation(
                ids,
                next_sequence_length=None if is_first else count,
                is_first_iteration=is_first,
                **more | {"use_cache": True},
            )
        )

    def _crop(self, state: State, length: int) -> None:
        for layer in _layers(state.cache):
            # A layer that the model skips, as one for images, has nothing to crop.
            if _has_states(layer):
                layer.crop(length - state.cached)
        state.cached = length
        if not _is_plain(state.cache):
            state.floor = length


def _layers(cache: Any) -> list[Any]:
    return list(getattr(getattr(cache, "self_attention_cache", cache), "layers", ()))


def _has_states(layer: Any) -> bool:
    return bool(
        getattr(layer, "is_initialized", False)
        or any(getattr(layer, "is_conv_states_initialized", {}).values())
        or any(getattr(layer, "is_recurrent_states_initialized", {}).values())
    )


def _is_plain(cache: Any) -> bool:
    """Whether it just has the keys and values of every token."""
    return all(type(layer) is DynamicLayer for layer in _layers(cache))


def _is_recording(cache: Any) -> bool:
    return any(getattr(layer, "record_past", False) for layer in _layers(cache))


def _record_past(cache: Any, count: int) -> None:
    """A window or a recurrent state can go back only if it is told to keep its past."""
    takes_count = inspect.signature(cache.activate_past_recording).parameters  # from 5.25
    cache.activate_past_recording(**{"recurrent_states_to_keep": count} if takes_count else {})
