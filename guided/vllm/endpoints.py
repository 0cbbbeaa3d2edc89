"""What both routes change in vLLM's HTTP endpoints, which would drop some constraints."""

from __future__ import annotations

import functools
from collections.abc import Callable
from http import HTTPStatus
from importlib import util
from typing import Any

from guided.errors import GuidedError
from guided.serving.sources import top_level_fields
from guided.vllm import fields
from guided.vllm.admission import IS_COMPLETION
from guided.vllm.internals import Function, find, misfit, refusal, replace
from guided.vllm.log import report

_API = "vllm.entrypoints"
_CHAT = f"{_API}.openai.chat_completion"
_COMPLETIONS = f"{_API}.openai.completion.serving:OpenAIServingCompletion.create_completion"
_HANDLERS = [
    _COMPLETIONS,
    f"{_CHAT}.serving:OpenAIServingChat.create_chat_completion",
    f"{_CHAT}.batch_serving:OpenAIServingChatBatch.create_batch_chat_completion",
    f"{_API}.openai.responses.serving:OpenAIServingResponses.create_responses",
    f"{_API}.anthropic.serving:AnthropicServingMessages.create_messages",
]
_COHERE = f"{_API}.cohere.serving:CohereServingChatV2.create_chat_v2"
_CHECK_MODEL = f"{_API}.serve.engine.serving:BaseServing._check_model"
_PROTOCOL = f"{_API}.serve.engine.protocol"
_BEAMS = [
    f"{_API}.{request}.to_beam_search_params"
    for request in (
        "openai.chat_completion.protocol:ChatCompletionRequest",
        "openai.completion.protocol:CompletionRequest",
        "speech_to_text.transcription.protocol:TranscriptionRequest",
        "speech_to_text.translation.protocol:TranslationRequest",
    )
]

SIGNATURES = {
    **dict.fromkeys(_HANDLERS, "self request raw_request"),
    _CHECK_MODEL: "self request",
    **dict.fromkeys(_BEAMS, "self ..."),
}
NO_BEAMS = "beam search cannot keep to a constraint: sample instead, with n for several outputs"


def install(uses_processor: Callable[[Any], bool]) -> None:
    """`uses_processor` says, of a model's config, which route serves the top-level fields."""
    vllm_check_model = find(_CHECK_MODEL)

    def move_fields(serving: Any, request: Any) -> Any:
        try:
            if top_level_fields(getattr(request, "model_extra", None)):
                fields.move_constraint(request, uses_processor(serving.model_config))
        except GuidedError as error:
            return serving.create_error_response(refusal(error))

    # For the endpoints that only render a request, or that cannot take these fields.
    async def check_model(serving: Any, request: Any) -> Any:
        return await vllm_check_model(serving, request) or move_fields(serving, request)

    replace(_CHECK_MODEL, check_model)
    has_cohere = find("vllm.envs:VLLM_ENABLE_COHERE_API") and util.find_spec("cohere")
    for path in [*_HANDLERS, _COHERE] if has_cohere else _HANDLERS:
        replace(path, _guarded(path, move_fields))
    for path in _BEAMS:
        replace(path, _refusing_constraints(find(path)))
    # vLLM would log that the output is not constrained.
    replace(f"{_PROTOCOL}:_REMOVED_GUIDED_FIELDS", frozenset())


def _guarded(path: str, move_fields: Function) -> Function:
    """The handler at `path`, which gives no answer unless the constraint has been passed on."""
    vllm_handle, error_class = find(path), find(f"{_PROTOCOL}:ErrorResponse")

    @functools.wraps(vllm_handle)
    async def handle(serving: Any, request: Any, raw_request: Any = None) -> Any:
        # /v1/messages and /cohere/v2/chat keep no unknown field, and come back here as a chat.
        unread = {} if raw_request is None else top_level_fields(await raw_request.json())
        if unread and "structured_outputs" in type(request).model_fields:
            request.model_extra.update(unread)
            raw_request.state.guided_has_fields = True
        if (error_response := move_fields(serving, request)) is not None:
            return error_response
        if path == _COMPLETIONS and fields.is_constrained(request):
            request.vllm_xargs = (request.vllm_xargs or {}) | {IS_COMPLETION: 1}
        response = await vllm_handle(serving, request, raw_request)
        if isinstance(response, error_class):
            return response
        if (unread and not hasattr(raw_request.state, "guided_has_fields")) or (
            getattr(request, "use_beam_search", False) and fields.is_constrained(request)
        ):
            cause = report(misfit(f"{path} dropped the constraint"), "withholding the answer")
            return serving.create_error_response(
                cause, "InternalServerError", HTTPStatus.INTERNAL_SERVER_ERROR
            )
        return response

    return handle


def _refusing_constraints(vllm_convert: Function) -> Function:
    def to_beam_search_params(request: Any, *others: Any, **keywords: Any) -> Any:
        if fields.is_constrained(request):
            raise refusal(f"use_beam_search: {NO_BEAMS}")
        return vllm_convert(request, *others, **keywords)

    return to_beam_search_params
