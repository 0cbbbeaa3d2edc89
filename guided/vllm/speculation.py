"""Registers the speculative method, in every process. Only workers import `speculator.py`."""

from __future__ import annotations

from itertools import takewhile
from typing import Any

import guided
from guided.errors import GuidedError
from guided.vllm.drafts import MAX_REQUESTS
from guided.vllm.internals import check_subclass, find
from guided.vllm.sources import has_constraint

METHOD = "guided"
_CONFIGS = "vllm.v1.worker.gpu.spec_decode.speculator_config"
_DEFAULT_TOKENS = 8


class Config(find(f"{_CONFIGS}:SpeculatorConfig")):  # type: ignore[misc]
    speculator_class = "guided.vllm.speculator.Speculator"
    supported_options = frozenset(["speculator_options"])
    adaptive_verification_uses_draft_logits = False

    @classmethod
    def configure(cls, spec: Any) -> None:
        super().configure(spec)
        if spec.num_speculative_tokens is None:
            spec.num_speculative_tokens = _DEFAULT_TOKENS
        options = spec.speculator_options or {}
        if unknown := options.keys() - {"share_values"}:
            raise GuidedError(f"speculator_options takes only share_values, not {min(unknown)!r}")
        guided.DraftMemory(**options)


check_subclass(Config)


def _filled(slots: list[int], params: Any) -> list[int]:
    """Those before the end tokens that pad a draft. Tokens that are still on the device are -1."""
    return list(takewhile(lambda token: token not in params.all_stop_token_ids, slots))


def install() -> None:
    find(f"{_CONFIGS}:register_speculative_method")(METHOD, Config)
    scheduler_class = find("vllm.v1.core.sched.scheduler:Scheduler")
    vllm_schedule = scheduler_class.schedule

    def schedule(scheduler: Any, *arguments: Any, **keywords: Any) -> Any:
        """vLLM would run every slot for a draft through the model, even where none can come."""
        config = scheduler.vllm_config.speculative_config
        if config is not None and config.custom_method == METHOD:
            is_crowded = len(scheduler.running) > MAX_REQUESTS
            for request in scheduler.running:
                params = request.sampling_params
                if is_crowded or not has_constraint(params):
                    request.spec_token_ids = []
                elif request.spec_token_ids:
                    request.spec_token_ids = _filled(request.spec_token_ids, params)
        return vllm_schedule(scheduler, *arguments, **keywords)

    scheduler_class.schedule = schedule
