"""`--logits-processors guided.vllm:LogitsProcessor`, for both of vLLM's interfaces."""

from __future__ import annotations

import importlib
from typing import Any

import torch

import guided
from guided.errors import ConstraintError, GuidedError
from guided.serving.sources import from_extra_args
from guided.serving.warm_up import warm_up
from guided.vllm import front_end
from guided.vllm.internals import find
from guided.vllm.log import describe
from guided.vllm.model import Model
from guided.vllm.plugin import require_vllm
from guided.vllm.sequence import GuidedSequence

# One keeps a request in a slot. The earlier one moves it from row to row, with `BatchUpdate`.
_INTERFACES = ("vllm.v1.worker.gpu.sample.logits_processor", "vllm.v1.sample.logits_processor")


def _find_bases() -> tuple[type, ...]:
    require_vllm()
    bases = []
    for name in _INTERFACES:
        try:
            bases.append(importlib.import_module(name).LogitsProcessor)
        except ModuleNotFoundError as error:
            if not name.startswith(error.name or name):
                raise
    if not bases:
        raise GuidedError(f"this vLLM has neither {' nor '.join(_INTERFACES)}")
    return tuple(bases)


class LogitsProcessor(*_find_bases()):  # type: ignore[misc]
    """Constrains each request that has `guided_json`, `guided_regex`, `guided_choice` or
    `guided_grammar` in its `extra_args`."""

    def __init__(
        self, vllm_config: Any, states_or_device: Any, is_pin_memory: bool = False
    ) -> None:
        model_config = vllm_config.model_config
        if model_config.skip_tokenizer_init:
            raise GuidedError("guided needs the tokenizer: leave out skip_tokenizer_init")
        self._model = Model(model_config, _load_tokenizer(model_config))
        warm_up(self._model.vocabulary, self._model.tokenizer)
        self._states = states_or_device
        guided.warm_up(getattr(states_or_device, "device", states_or_device))
        self._sequences: dict[int, GuidedSequence] = {}  # by slot, or in the earlier one by row
        self._outputs: dict[int, list[int]] = {}  # vLLM's own lists, in the earlier interface
        self._bitmask = guided.allocate_bitmask(1, self._model.size)

    @classmethod
    def validate_params(cls, sampling_params: Any) -> None:
        """vLLM answers a `ValueError` with HTTP 400. `Admission` then compiles the constraint."""
        try:
            source = from_extra_args(sampling_params.extra_args)
            if source is not None and sampling_params.structured_outputs is not None:
                raise ConstraintError(
                    f"guided_{source.kind} cannot be combined with structured_outputs, "
                    "response_format or a constrained tool call"
                )
        except Exception as error:
            raise ValueError(describe(error)) from None

    def add_request(self, req_idx: int, sampling_params: Any) -> bool:
        return self._place(req_idx, sampling_params, int(self._states.prompt_len.np[req_idx]))

    def is_argmax_invariant(self) -> bool:
        return False

    def update_state(self, batch_update: Any) -> None:
        if batch_update is None:
            return
        sequences, outputs = self._sequences, self._outputs
        for row in batch_update.removed:
            sequences.pop(row, None)
            outputs.pop(row, None)
        for row, params, prompt, output in batch_update.added:
            self._place(row, params, len(prompt or ()))
            outputs[row] = output
        for source, target, direction in batch_update.moved:
            _move(sequences, source, target, direction.name == "SWAP")
            _move(outputs, source, target, direction.name == "SWAP")

    def apply(self, logits: torch.Tensor, ctx: Any = None) -> torch.Tensor:
        if not self._sequences:
            return logits
        batch = self._read_rows() if ctx is None else self._read_slots(ctx)
        if batch:
            self._mask(logits, batch)
        return logits

    def _place(self, place: int, params: Any, prompt_length: int) -> bool:
        self._sequences.pop(place, None)
        try:
            is_free = from_extra_args(params.extra_args) is None
        except GuidedError:
            is_free = False  # It came past validation somehow. The sequence reports the cause.
        if not is_free:
            self._sequences[place] = GuidedSequence(self._model, params, prompt_length)
        return not is_free

    def _read_rows(self) -> list[tuple[GuidedSequence, int, list[int]]]:
        for row, sequence in self._sequences.items():
            output = self._outputs[row]
            length = len(output)
            while length and output[length - 1] < 0:  # a placeholder
                length -= 1
            if length < sequence.length:
                sequence.truncate(length)
            sequence.extend(output[sequence.length : length])
        return [(sequence, row, []) for row, sequence in self._sequences.items()]

    def _read_slots(self, ctx: Any) -> list[tuple[GuidedSequence, int, list[int]]]:
        """Each constrained sequence, with its first row and its draft tokens."""
        sequences, states = self._sequences, self._states
        if sequences.keys().isdisjoint(ctx.idx_mapping_np.tolist()):
            return []
        # Every read waits for the device, so there are two for the whole batch.
        slots = ctx.expanded_idx_mapping.long()
        columns = (slots, ctx.expanded_local_pos, ctx.input_ids, states.total_len.gpu[slots])
        table = torch.stack([column.long() for column in columns], dim=1).tolist()
        batch: list[tuple[GuidedSequence, int, list[int]]] = []
        unread: list[int] = []  # places in the flattened table of all tokens
        counts = []
        all_tokens = states.all_token_ids.gpu
        for row, (slot, offset, token, total) in enumerate(table):
            if (sequence := sequences.get(slot)) is None:
                continue
            if offset:
                batch[-1][2].append(token)
                continue
            batch.append((sequence, row, []))
            first, start = slot * all_tokens.shape[1], int(states.prompt_len.np[slot])
            places = range(first + start + sequence.length, first + total)
            unread += places
            counts.append(len(places))
        if unread:
            tokens = all_tokens.take(torch.tensor(unread, device=all_tokens.device)).tolist()
            done = 0
            for (sequence, _, _), count in zip(batch, counts, strict=True):
                sequence.extend(tokens[done : done + count])
                done += count
        return batch

    def _mask(
        self, logits: torch.Tensor, batch: list[tuple[GuidedSequence, int, list[int]]]
    ) -> None:
        if len(self._bitmask) < len(logits):
            self._bitmask = guided.allocate_bitmask(2 * len(logits), self._model.size)
        rows: list[int] = []
        contested: list[int] = []
        for sequence, row, drafts in batch:
            filled = range(row, row + sequence.fill(self._bitmask, row, drafts))
            rows += filled
            if sequence.is_contested:
                contested += filled
        if rows:
            guided.apply_bitmask(logits, self._bitmask[: len(logits)], rows)
        if contested:
            # From a row with nothing left, vLLM would emit token 0. The constraint wins instead.
            scores = logits[contested]
            uniform = torch.zeros_like(scores)
            guided.apply_bitmask(uniform, self._bitmask[contested])
            is_empty = scores.amax(dim=1, keepdim=True).isneginf()
            logits[contested] = torch.where(is_empty, uniform, scores)


def _move(by_row: dict[int, Any], source: int, target: int, is_swap: bool) -> None:
    moving, displaced = by_row.pop(source, None), by_row.pop(target, None)
    if moving is not None:
        by_row[target] = moving
    if displaced is not None and is_swap:
        by_row[source] = displaced


_load_tokenizer = find("vllm.tokenizers:cached_tokenizer_from_config")
# The server's process imports this module too, and has no other moment at which to do this.
front_end.install()
