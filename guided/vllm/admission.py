"""Refuses a request before it reaches the engine, while the cause can still be reported."""

from __future__ import annotations

import functools
import pkgutil
from contextlib import suppress
from importlib import metadata
from typing import Any

from guided.decoding.budgets import matcher_within
from guided.errors import ConstraintError, GuidedError
from guided.serving.sources import from_structured_outputs
from guided.serving.warm_up import warm_up
from guided.vllm.backend import check_max_tokens
from guided.vllm.endings import Bans, Receipts, Replay
from guided.vllm.model import Model
from guided.vllm.sources import names_constraint

IS_COMPLETION = "is_guided_completion"  # in the extra_args of a request to /v1/completions
_PROCESSOR_MODULE = "guided.vllm.processor"


class Admission:
    """For one engine, and both routes."""

    def __init__(self, vllm_config: Any, tokenizer: Any) -> None:
        self._config = vllm_config
        self._tokenizer = tokenizer

    @functools.cached_property
    def _model(self) -> Model:
        return Model(self._config.model_config, self._tokenizer)

    @functools.cached_property
    def _has_processor(self) -> bool:
        return loads_processor(self._config.model_config)

    def prepare(self) -> None:
        """Read the vocabulary as a server starts, or the first request would stop its loop."""
        config = self._config.model_config
        if not config.skip_tokenizer_init and config.runner_type == "generate":
            with suppress(GuidedError):  # The engine has stopped already if it needs it.
                warm_up(self._model.vocabulary, self._tokenizer)

    def check(self, params: Any, has_backend: bool) -> None:
        if names_constraint(params.extra_args):
            if not self._has_processor:
                raise ConstraintError(
                    "a constraint in vllm_xargs or extra_args needs guided.vllm:LogitsProcessor, "
                    "which this engine has not loaded: use structured_outputs"
                )
            self._model.compile_extra_args(params)
        elif has_backend:
            self._check_structured_outputs(params)

    def start(self, request: Any) -> Receipts | Replay:
        """Just before a sequence goes to the engine. Gives what will follow its output."""
        params = request.sampling_params
        if not names_constraint(params.extra_args):
            if IS_COMPLETION in (params.extra_args or ()) and self._lacks_reasoning(request):
                # The engine would wait for an end of reasoning, and return free text till then.
                request.reasoning_ended = True
            return Receipts()
        if self._opens_with_reasoning(request):
            raise GuidedError(
                "the logits processor constrains from the first token, so the reasoning parser "
                "would take the answer for reasoning: use structured_outputs, or turn thinking off"
            )
        embeds = request.prompt_embeds
        prompt = request.prompt_token_ids if embeds is None else embeds
        budget = self._model.budget(params, len(prompt))
        bans = Bans(params) if params.allowed_token_ids or params.bad_words else None
        index = self._model.compile_extra_args(params)
        return Replay(matcher_within(index, budget), index, self._model.stop_strings(params), bans)

    def _check_structured_outputs(self, params: Any) -> None:
        is_compact = self._config.structured_outputs_config.disable_any_whitespace
        source = from_structured_outputs(params.structured_outputs, is_compact)
        check_max_tokens(self._config, self._model, self._model.compile(source, params), params)

    def _lacks_reasoning(self, request: Any) -> bool:
        """Whether the server has a marker that starts reasoning, and the prompt is without it."""
        config = self._config.reasoning_config
        if config is None or not (marker := config.reasoning_start_token_ids):
            return False
        prompt = request.prompt_token_ids or []
        starts = (place for place, token in enumerate(prompt) if token == marker[0])
        return all(prompt[start : start + len(marker)] != marker for start in starts)

    def _opens_with_reasoning(self, request: Any) -> bool:
        """As the engine decides it. Only an endpoint that parses reasoning sends the arguments."""
        if request.reasoning_parser_kwargs is None:
            return False
        if request.reasoning_ended is not None:
            return not request.reasoning_ended
        from vllm.reasoning import ReasoningParserManager

        name = self._config.structured_outputs_config.reasoning_parser
        parser_class = ReasoningParserManager.get_reasoning_parser(name)
        parser = parser_class(tokenizer=self._tokenizer, **request.reasoning_parser_kwargs)
        return not parser.is_reasoning_end(request.prompt_token_ids or [])


def loads_processor(model_config: Any) -> bool:
    """Whether the engine has guided's logits processor, or a subclass of it."""
    classes = [
        pkgutil.resolve_name(each) if isinstance(each, str) else each
        for each in model_config.logits_processors or ()
    ]
    return any(map(_is_processor, classes)) or _is_processor_registered()


@functools.cache
def _is_processor_registered() -> bool:
    entry_points = metadata.entry_points(group="vllm.logits_processors")
    return any(_is_processor(entry_point.load()) for entry_point in entry_points)


def _is_processor(loaded: type) -> bool:
    # By name, since the processor's module imports this one.
    return any(base.__module__ == _PROCESSOR_MODULE for base in loaded.__mro__)
