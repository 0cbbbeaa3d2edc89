"""`--logits-processors guided.vllm:LogitsProcessor`."""

from __future__ import annotations

from typing import Any

import torch

import guided
from guided.errors import ConstraintError, GuidedError
from guided.serving.sources import from_extra_args
from guided.serving.warm_up import warm_up
from guided.vllm import front_end
from guided.vllm.internals import check_subclass, find
from guided.vllm.log import describe
from guided.vllm.model import Model
from guided.vllm.sequence import GuidedSequence

_INTERFACE = "vllm.v1.worker.gpu.sample.logits_processor:LogitsProcessor"


class LogitsProcessor(find(_INTERFACE)):  # type: ignore[misc]
    """Constrains each request that has `guided_json`, `guided_regex`, `guided_choice` or
    `guided_grammar` in its `extra_args`."""

    def __init__(self, vllm_config: Any, req_states: Any) -> None:
        model_config = vllm_config.model_config
        if model_config.skip_tokenizer_init:
            raise GuidedError("guided needs the tokenizer: leave out skip_tokenizer_init")
        tokenizer = find("vllm.tokenizers:cached_tokenizer_from_config")(model_config)
        self._model = Model(model_config, tokenizer)
        warm_up(self._model.vocabulary, tokenizer)
        self._states = req_states
        guided.warm_up(req_states.device)
        self._sequences: dict[int, GuidedSequence] = {}  # by slot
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
        self._sequences.pop(req_idx, None)
        try:
            is_free = from_extra_args(sampling_params.extra_args) is None
        except GuidedError:
            is_free = False  # It came past validation somehow. The sequence reports the cause.
        if not is_free:
            prompt_length = int(self._states.prompt_len.np[req_idx])
            self._sequences[req_idx] = GuidedSequence(self._model, sampling_params, prompt_length)
        return not is_free

    def apply(self, logits: torch.Tensor, ctx: Any) -> torch.Tensor:
        if self._sequences and (batch := self._read_slots(ctx)):
            self._mask(logits, batch)
        return logits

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


check_subclass(LogitsProcessor)
if getattr(find("vllm.platforms:current_platform"), "uses_standalone_cpu_model_runner", bool)():
    raise GuidedError(
        "vLLM's runner for this CPU ignores logits processors: use guided's backend instead"
    )
# The server's process imports this module too, and has no other moment at which to do this.
front_end.install()
