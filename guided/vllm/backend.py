"""The structured-output backend: compiles each request in the engine."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import guided
from guided.errors import GuidedError
from guided.vllm.endings import HandedOver
from guided.vllm.grammar import RequestGrammar
from guided.vllm.log import PREFIX, logger, report
from guided.vllm.model import Model
from guided.vllm.sources import from_structured_outputs
from guided.vllm.warm_up import warm_up

# vLLM has no way to add a backend by name, so guided answers to this one.
NAME = "xgrammar"


class Backend:
    """Stands where vLLM's XGrammar backend did, and makes that one only if a request needs it."""

    def __init__(
        self, vllm_backend: Callable[..., Any], vllm_config: Any, tokenizer: Any, vocab_size: int
    ) -> None:
        self._model = Model(vllm_config.model_config, tokenizer)
        self._config = config = vllm_config.structured_outputs_config
        may_reason = config.reasoning_parser and not config.enable_in_reasoning
        self._drafts = vllm_config.num_speculative_tokens if may_reason else None
        self._make_fallback = partial(vllm_backend, vllm_config, tokenizer, vocab_size)
        self._fallback: Any = None
        self._lock = threading.Lock()

    def create_grammar(self, request: Any) -> Any:
        """Runs in one of the engine's threads, where an exception fails only this request."""
        params, model = request.sampling_params, self._model
        outputs, compact = request.structured_output_request, self._config.disable_any_whitespace
        try:
            end, stops = model.vocabulary.eos_token_ids[0], model.stop_strings(params)
            source = from_structured_outputs(params.structured_outputs, compact)
            index = model.compile(source, params)
            budget = model.budget(params, request.num_prompt_tokens)
            grammar = RequestGrammar(index, budget, end, request, self._drafts, stops)
            outputs.guided_reviewer = grammar
            return grammar
        except guided.UnsupportedTagError:
            kind, text = outputs.structured_output_key
            vllm_grammar = self.compile_grammar(kind, text, params.all_stop_token_ids)
            outputs.guided_reviewer = HandedOver(vllm_grammar, end, stops)
            return vllm_grammar
        except Exception as error:
            raise GuidedError(report(error, f"refusing request {request.request_id}")) from None

    def compile_grammar(self, kind: Any, text: str, stop_token_ids: set[int] | None = None) -> Any:
        """A grammar of vLLM's own."""
        with self._lock:
            if self._fallback is None:
                self._fallback = self._make_fallback()
        return self._fallback.compile_grammar(kind, text, stop_token_ids=stop_token_ids)

    def allocate_token_bitmask(self, max_num_seqs: int) -> Any:
        import torch

        return torch.from_numpy(guided.allocate_bitmask(max_num_seqs, self._model.size))

    def destroy(self) -> None:
        if self._fallback is not None:
            self._fallback.destroy()


def prepare_engine(manager: Any) -> None:
    """At start-up, so that a setting or a tokenizer that does not fit stops the server at once."""
    config = manager.vllm_config
    chosen = config.structured_outputs_config.backend
    if chosen not in ("auto", NAME):
        raise GuidedError(
            f"guided is enabled, but the structured-output backend is set to {chosen!r}: "
            "leave that setting out"
        )
    model_config = config.model_config
    if not model_config.skip_tokenizer_init and model_config.runner_type == "generate":
        warm_up(Model(model_config, manager.tokenizer))
        logger.info("%sserving structured outputs", PREFIX)
