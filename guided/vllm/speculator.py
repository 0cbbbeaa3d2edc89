"""The speculative method `guided`, which drafts from each request's constraint."""

from __future__ import annotations

import time
from typing import Any

import torch

import guided
from guided.vllm.drafts import MAX_REQUESTS, RequestDrafts
from guided.vllm.internals import check_signatures, check_subclass, find, misfit
from guided.vllm.isolation import COMPILES, new_executor
from guided.vllm.log import report
from guided.vllm.model import Model
from guided.vllm.sources import has_constraint

_BASE = "vllm.v1.worker.gpu.spec_decode.speculator:BaseSpeculator"
_SIGNATURES = {
    f"{_BASE}.add_request": "self req_index new_req_data",
    f"{_BASE}.on_requests_finished": "self finished_req_ids",
    f"{_BASE}.propose": "self input_batch attn_metadata slot_mappings last_hidden_states "
    "aux_hidden_states num_sampled num_rejected last_sampled ...",
}


class Speculator(find(_BASE)):  # type: ignore[misc]
    """Each step checks what vLLM tells it. After a misfit it logs the cause and drafts no more."""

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
        self._ids: dict[int, str] = {}  # of free requests too
        self._is_drafting: bool = self._ranks.rank_in_group == 0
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
        self._ids[req_index] = new_req_data.req_id
        if self._is_drafting and has_constraint(new_req_data.sampling_params):
            self._requests[req_index] = RequestDrafts(
                new_req_data, self._model, self._is_compact, self._memory, self._compiler
            )

    def on_requests_finished(self, finished_req_ids: set[str]) -> None:
        for slot, request in list(self._requests.items()):
            if request.request_id in finished_req_ids:
                self._requests.pop(slot).close()

    def propose(
        self,
        input_batch: Any,
        attn_metadata: Any,
        slot_mappings: Any,
        last_hidden_states: Any,
        aux_hidden_states: Any,
        num_sampled: torch.Tensor,
        num_rejected: torch.Tensor,
        last_sampled: torch.Tensor,
        *_: Any,
        dummy_run: bool = False,
        **__: Any,
    ) -> Any:
        # vLLM may run an empty slot, so it needs a real id. No draft has an end token.
        filler = self._model.vocabulary.eos_token_ids[0]
        rows = [[filler] * self._width for _ in range(input_batch.num_reqs)]
        if len(rows) > 1:  # The worker may have a process of its own, with no scheduler to say so.
            COMPILES.note_ordinary()
        if self._is_drafting and not dummy_run and len(rows) <= MAX_REQUESTS:
            try:
                for row, tokens in self._find_drafts(input_batch, num_sampled, last_sampled):
                    rows[row][: len(tokens)] = tokens
            except Exception as error:  # It would stop the engine.
                self._is_drafting = False
                report(error, "going on without drafts")
        drafts = torch.tensor(rows, dtype=torch.int64, device=self._device)
        # Every rank must check the same tokens, and each would size them by its own clock.
        return self._ranks.broadcast(drafts.view(len(rows), self._width))

    def _find_drafts(self, batch: Any, counts: Any, last: Any) -> list[tuple[int, list[int]]]:
        slots: list[int] = batch.idx_mapping_np[: batch.num_reqs].tolist()
        if [self._ids.get(slot) for slot in slots] != batch.req_ids:
            raise misfit("the speculator was not told which request has which slot")
        own = {row: slot for row, slot in enumerate(slots) if slot in self._requests}
        if not own:
            self._last_step = None
            return []
        new_tokens = self._read(list(own.values()), counts[list(own)], last)
        if self._last_step is not None and not batch.has_prefill:
            self._costs.record(batch.num_tokens, time.perf_counter() - self._last_step)
        self._last_step = time.perf_counter()
        drafts = {
            row: self._requests[slot].propose(tokens, self._width)
            for (row, slot), tokens in zip(own.items(), new_tokens, strict=True)
        }
        length = self._costs.best_length([draft.chances for draft in drafts.values()])
        return [(row, draft.tokens[:length]) for row, draft in drafts.items()]

    def _read(self, slots: list[int], counts: Any, last: Any) -> list[list[int]]:
        """The tokens that each request has gained. It waits for the device twice."""
        table = self._states.all_token_ids.gpu
        width = table.shape[1]
        columns = (self._states.total_len.gpu[slots], counts, last[slots].view(-1))
        totals, counts, last = torch.stack([column.long() for column in columns]).tolist()
        spans = [
            range(slot * width + len(self._requests[slot]), slot * width + total)
            for slot, total in zip(slots, totals, strict=True)
        ]
        places = [place for span in spans for place in span]
        tokens = iter(table.take(torch.tensor(places, device=table.device).long()).tolist())
        gained = [[next(tokens) for _ in span] for span in spans]
        for new_tokens, count, token in zip(gained, counts, last, strict=True):
            if count and new_tokens[-1:] != [token]:
                raise misfit("the speculator cannot find the tokens that were sampled")
        return gained


check_signatures(_SIGNATURES)
check_subclass(Speculator)
