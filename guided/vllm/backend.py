"""The structured-output backend: compiles each request in the engine."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import guided
from guided.decoding.budgets import check_budget
from guided.errors import GuidedError
from guided.serving.sources import from_structured_outputs
from guided.serving.warm_up import warm_up
from guided.util.work import Interrupted
from guided.vllm.grammar import RequestGrammar
from guided.vllm.isolation import COMPILES, wait_if_costly
from guided.vllm.log import PREFIX, logger, report
from guided.vllm.model import Model


class Backend:
    def __init__(self, vllm_config: Any, tokenizer: Any) -> None:
        self._model = Model(vllm_config.model_config, tokenizer)
        warm_up(self._model.vocabulary, tokenizer)
        self._config, config = vllm_config, vllm_config.structured_outputs_config
        may_reason = config.reasoning_parser and not config.enable_in_reasoning
        self._drafts = vllm_config.num_speculative_tokens if may_reason else None

    def create_grammar(self, request: Any) -> Any:
        """Runs in one of the engine's threads, where an exception fails only this request."""

        def is_wanted() -> bool:
            return not request.is_finished() and threading.main_thread().is_alive()

        try:
            with COMPILES.pacing(is_wanted):
                grammar = self._grammar(request, is_wanted)
            request.structured_output_request.guided_grammar = grammar
            return grammar
        except Interrupted:
            raise GuidedError(f"{PREFIX}the request was aborted") from None
        except Exception as error:
            raise GuidedError(report(error, f"refusing request {request.request_id}")) from None

    def _grammar(self, request: Any, is_wanted: Callable[[], bool]) -> RequestGrammar:
        """The server may have left a costly constraint unchecked, so it is checked here too."""
        params, model = request.sampling_params, self._model
        is_compact = self._config.structured_outputs_config.disable_any_whitespace
        index = model.compile(
            from_structured_outputs(params.structured_outputs, is_compact), params
        )
        check_max_tokens(self._config, model, index, params)
        budget, stops = model.budget(params, request.num_prompt_tokens), model.stop_strings(params)
        end = model.vocabulary.eos_token_ids[0]
        grammar = RequestGrammar(index, budget, end, request, self._drafts, stops)
        grammar.prepare(guided.allocate_bitmask(1, model.size))
        wait_if_costly(index, model.size, is_wanted)
        return grammar


def check_max_tokens(vllm_config: Any, model: Model, index: guided.Index, params: Any) -> None:
    budget = model.budget(params, prompt_length=0)
    # Some proxies mark a disaggregated prefill by nothing but its max_tokens.
    transfer = vllm_config.kv_transfer_config
    if not (budget == 1 and transfer is not None and transfer.is_kv_producer):
        check_budget(budget, "max_tokens", [index], needs_end=False)


def start(manager: Any) -> Backend | None:
    """At start-up, so that a setting or a tokenizer that does not fit stops the server at once."""
    config = manager.vllm_config
    chosen = config.structured_outputs_config.backend
    if chosen not in ("auto", "xgrammar"):
        raise GuidedError(
            f"guided is enabled, but the structured-output backend is set to {chosen!r}: "
            "leave that setting out"
        )
    model_config = config.model_config
    if model_config.skip_tokenizer_init or model_config.runner_type != "generate":
        return None  # vLLM refuses every constraint.
    backend = Backend(config, manager.tokenizer)
    logger.info("%sserving structured outputs", PREFIX)
    return backend
