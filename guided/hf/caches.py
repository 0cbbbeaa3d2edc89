"""Takes the tokens of wrong drafts out of a model's key-value cache.

Lengths here count the tokens of the output, which follow the prompt's.
"""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import transformers

MAX_DRAFT = 32


def _layers_of(cache: Any) -> list[Any]:
    return list(getattr(getattr(cache, "self_attention_cache", cache), "layers", ()))


def is_plain(cache: Any) -> bool:
    """Whether each layer just has the keys and values of every token."""
    plain = getattr(transformers.cache_utils, "DynamicLayer", None)
    return (
        type(cache) is transformers.DynamicCache
        and {type(layer) for layer in _layers_of(cache)} == {plain}
        and not getattr(cache, "offloading", False)
    )


def lengths_in(cache: Any) -> set[int]:
    """How many tokens its layers of attention have seen. A recurrent layer does not count."""
    layers = [layer for layer in _layers_of(cache) if hasattr(layer, "get_seq_length")]
    return {int(layer.get_seq_length()) for layer in layers}


def take_back(cache: Any, count: int) -> None:
    """For a plain cache, in which a layer that the model has skipped has nothing to crop."""
    for layer in _layers_of(cache):
        if count and layer.get_seq_length():
            layer.crop(-count)


def open_cache(
    cache: Any, rows: int, mask: torch.Tensor | None, prompt_length: int, length: int
) -> RowCache | BatchCache | None:
    """After the prefill, which had `length` tokens past the prompt. None if it cannot serve."""
    # A model may put an image's patches before the prompt, or skip the layers that look at images.
    if not lengths_in(cache) <= {prompt_length + length}:
        return None
    if rows > 1:
        return BatchCache(cache, rows, mask, prompt_length) if is_plain(cache) else None
    own = getattr(cache, "self_attention_cache", cache)
    if is_plain(own):
        return RowCache(cache, mask, length, records=False)
    # A sliding window or a recurrent state can go back only if it is told to keep its past.
    if type(own) is transformers.DynamicCache and getattr(own, "is_croppable", False):
        # Before transformers 5.25 it takes no argument, and no recurrent state is croppable.
        takes_count = inspect.signature(own.activate_past_recording).parameters
        cache.activate_past_recording(
            **{"recurrent_states_to_keep": MAX_DRAFT} if takes_count else {}
        )
        return RowCache(cache, mask, length, records=True)
    return None


class RowCache:
    def __init__(self, cache: Any, mask: torch.Tensor | None, length: int, records: bool) -> None:
        self.cache = cache
        self._mask = mask
        self._length = length
        self._records = records

    def prepare(self, fed: Mapping[int, int], rows: Sequence[int], width: int) -> Any:
        """Make room for a call on `width` tokens after those `fed`. Return its attention mask."""
        self._crop(fed[0])
        self._length += width
        if self._mask is None:
            return None
        return torch.nn.functional.pad(self._mask, (0, self._length), value=1)

    def close(self, length: int) -> None:
        self._crop(min(length, self._length))
        for layer in _layers_of(self.cache) if self._records else ():
            layer.record_past = False

    def _crop(self, length: int) -> None:
        if length < self._length or self._records:  # Cropping nothing frees the recorded past.
            self.cache.crop(length - self._length)
        self._length = length


class BatchCache:
    """Shifts the rows so that all end in the last column, as in any batch padded on the left.

    A row that needs no call leaves the batch. Its keys and values wait in case it comes back.
    """

    def __init__(
        self, cache: Any, rows: int, mask: torch.Tensor | None, prompt_length: int
    ) -> None:
        self.cache = cache
        self._prompts = [prompt_length] * rows if mask is None else mask.sum(dim=1).tolist()
        self._prompt_length = prompt_length
        # For each row of the batch, in order, the column where its prompt starts.
        self._starts = {row: prompt_length - own for row, own in enumerate(self._prompts)}
        self._waiting: dict[int, list[torch.Tensor]] = {}

    def prepare(self, fed: Mapping[int, int], rows: Sequence[int], width: int) -> Any:
        """`fed` has every row that has not ended, and `rows` those of the call."""
        tensors = [each for layer in self.cache.layers for each in (layer.keys, layer.values)]
        for layer in self.cache.layers:  # so that each is freed as soon as it has been shifted
            layer.keys = layer.values = None
        lengths = {row: self._prompts[row] + count for row, count in fed.items()}
        places = {row: place for place, row in enumerate(self._starts)}
        self._waiting = {row: kept for row, kept in self._waiting.items() if row in fed}
        for row in (fed.keys() & places.keys()) - set(rows):
            span = slice(self._starts[row], self._starts[row] + lengths[row])
            self._waiting[row] = [each[places[row], :, span].clone() for each in tensors]

        longest = max(lengths[row] for row in rows)
        starts = {row: longest - lengths[row] for row in rows}
        if list(starts.items()) == list(self._starts.items()):
            tensors = [each[:, :, :longest] for each in tensors]
        else:
            sources = torch.tensor([places.get(row, 0) for row in rows])
            shifts = torch.tensor([self._starts.get(row, 0) - starts[row] for row in rows])
            tensors = _shifted(tensors, sources, shifts, longest)
        for place, row in enumerate(rows):
            for each, kept in zip(tensors, self._waiting.pop(row, ()), strict=False):
                each[place, :, starts[row] :] = kept[:, : lengths[row]]
        for layer, keys, values in zip(self.cache.layers, tensors[::2], tensors[1::2], strict=True):
            layer.keys, layer.values = keys, values
        self._starts = starts
        mask = torch.arange(longest + width) >= torch.tensor(list(starts.values()))[:, None]
        return mask.long().to(tensors[0].device)

    def close(self, length: int) -> None:
        """It is used again only if drafts are given up straight after the prefill."""
        if not length:
            take_back(self.cache, self.cache.get_seq_length() - self._prompt_length)


def _shifted(
    tensors: list[torch.Tensor], rows: torch.Tensor, shifts: torch.Tensor, length: int
) -> list[torch.Tensor]:
    """`tensor[rows[n], :, shifts[n] : shifts[n] + length]`, with anything where that is outside."""
    indices: dict[object, torch.Tensor] = {}
    for number, tensor in enumerate(tensors):
        _, heads, columns, size = tensor.shape
        if (index := indices.get((heads, tensor.device))) is None:
            within = (torch.arange(length) + shifts[:, None]).clamp(0, columns - 1)
            lines = (rows[:, None] * heads + torch.arange(heads)) * columns
            index = (lines[:, :, None] + within[:, None]).flatten().to(tensor.device)
            indices[heads, tensor.device] = index
        picked = tensor.reshape(-1, size).index_select(0, index)
        tensors[number] = picked.view(len(rows), heads, length, size)
    return tensors
