"""The speculative method `guided`, which drafts from each request's constraint."""

from __future__ import annotations

import time
from typing import Any

import torch

import guided
from guided.vllm.drafts import MAX_REQUESTS, RequestDrafts
from guided.vllm.internals import find
from guided.vllm.isolation import COMPILES, new_executor
from guided.vllm.model import Model
from guided.vllm.sources import has_constraint


class Speculator(find("vllm.v1.worker.gpu.spec_decode.speculator:BaseSpeculator")):  # type: ignore[misc]
    def __init__(self, vllm_config: Any, device: torch.device, req_states: Any) -> None:
        config, model_config = vllm_config.speculative_config, vllm_config.model_config
        tokenizer = find("vllm.tokenizers:cached_tokenizer_from_config")(model_config)
        self._model = Model(model_config, tokenizer)
        self._is_compact = vllm_config.structured_outputs_config.disable_any_whitespace
        self._options = config.speculator_options or {}
        self._width: int = config.num_speculative_tokens
        self._device = device
        self._states = req_states
        self._ranks = find("vllm.distributed:get_tp_group")()
        self._compiler = new_executor()
        self._requests: dict[int, RequestDrafts] = {}  # by slot
        self.reset_state()

    def reset_state(self) -> None:
        self._memory = guided.DraftMemory(**self._options)
        self._costs = guided.CallCosts()
        self._last_step: float | None = None

    def init_cudagraph_manager(self, cudagraph_mode: Any) -> None:
        """It runs on the host, so it has no graphs."""

    def capture(self) -> None:
        """Likewise."""

    def shutdown(self) -> None:
        for request in self._requests.values():
            request.close()
        self._compiler.shutdown(wait=False, cancel_futures=True)
        super().shutdown()

    def add_request(self, req_index: int, new_req_data: Any) -> None:
        """Called again after a preemption, perhaps with another slot."""
        self.on_requests_finished({new_req_data.req_id})
        if (former := self._requests.pop(req_index, None)) is not None:
            former.close()
        if self._ranks.rank_in_group == 0 and has_constraint(new_req_data.sampling_params):
            self._requests[req_index] = RequestDrafts(
                new_req_data, self._model, self._is_compact, self._memory, self._compiler
            )

    def on_requests_finished(self, finished_req_ids: set[str]) -> None:
        for slot, request in list(self._requests.items()):
            if request.request_id in finished_req_ids:
                self._requests.pop(slot).close()

    def propose(self, input_batch: Any, *_: Any, dummy_run: bool = False, **__: Any) -> Any:
        # vLLM may run an empty slot, so it needs a real id. No draft has an end token.
        filler = self._model.vocabulary.eos_token_ids[0]
        rows = [[filler] * self._width for _ in range(input_batch.num_reqs)]
        if len(rows) > 1:  # The worker may have a process of its own, with no scheduler to say so.
            COMPILES.note_ordinary()
        if not dummy_run and len(rows) <= MAX_REQUESTS:
            for number, tokens in self._find_drafts(input_batch).items():
                rows[number][: len(tokens)] = tokens
        drafts = torch.tensor(rows, dtype=torch.int64, device=self._device)
        # Every rank must check the same tokens, and each would size them by its own clock.
        return self._ranks.broadcast(drafts.view(len(rows), self._width))

    def _find_drafts(self, batch: Any) -> dict[int, list[int]]:
        slots: list[int] = batch.idx_mapping_np[: batch.num_reqs].tolist()
        own = {number: slot for number, slot in enumerate(slots) if slot in self._requests}
        if not own:
            self._last_step = None
            return {}
        new_tokens = self._read(list(own.values()))
        if self._last_step is not None and not batch.has_prefill:
            self._costs.record(batch.num_tokens, time.perf_counter() - self._last_step)
        self._last_step = time.perf_counter()
        drafts = {
            number: self._requests[slot].propose(tokens, self._width)
            for (number, slot), tokens in zip(own.items(), new_tokens, strict=True)
        }
        length = self._costs.best_length([draft.chances for draft in drafts.values()])
        return {number: draft.tokens[:length] for number, draft in drafts.items()}

    def _read(self, slots: list[int]) -> list[list[int]]:
        """The tokens that each request has gained. It waits for the device twice."""
        table = self._states.all_token_ids.gpu
        totals = self._states.total_len.gpu[slots].tolist()
        spans = [
            range(slot * table.shape[1] + len(self._requests[slot]), slot * table.shape[1] + total)
            for slot, total in zip(slots, totals, strict=True)
        ]
        places = [place for span in spans for place in span]
        tokens = iter(table.take(torch.tensor(places, device=table.device).long()).tolist())
        return [[next(tokens) for _ in span] for span in spans]
