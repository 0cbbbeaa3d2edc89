"""What both routes change in the process that takes vLLM's requests and returns its outputs."""

from __future__ import annotations

import functools
import weakref
from contextlib import suppress
from typing import Any

from guided.decoding.settings import apply_limits
from guided.errors import GuidedError
from guided.serving import settings
from guided.serving.sources import top_level_fields
from guided.vllm import early_admission, fields
from guided.vllm.admission import COMPLETION_ID, Admission, loads_processor
from guided.vllm.endings import CAUSES
from guided.vllm.internals import Function, check_fit, find, replace
from guided.vllm.log import PREFIX, describe
from guided.vllm.sources import has_constraint, names_constraint

_INPUTS = "vllm.v1.engine.input_processor:InputProcessor"
_OUTPUTS = "vllm.v1.engine.output_processor:OutputProcessor"
_STATE = "vllm.v1.engine.output_processor:RequestState"
_ASYNC_LLM = "vllm.v1.engine.async_llm:AsyncLLM"
_STREAMED_INPUT = f"{_ASYNC_LLM}._validate_streaming_input_sampling_params"
_FINISH_REASON = "vllm.v1.engine:FinishReason"
_REFUSAL = "vllm.exceptions:VLLMValidationError"

_API = "vllm.entrypoints"
_COMPLETIONS = f"{_API}.openai.completion.serving:OpenAIServingCompletion"
_CHAT = f"{_API}.openai.chat_completion.serving:OpenAIServingChat"
_SERVING = f"{_API}.serve.engine.serving:BaseServing"
_WARNED_FIELDS = f"{_API}.serve.engine.protocol:_REMOVED_GUIDED_FIELDS"
_MESSAGES = f"{_API}.anthropic.serving:AnthropicServingMessages"
_OFFLINE_BEAMS = f"{_API}.generate.beam_search.offline:BeamSearchOfflineMixin.beam_search"
_ONLINE_BEAMS = [
    f"{_API}.{request}.to_beam_search_params"
    for request in (
        "openai.chat_completion.protocol:ChatCompletionRequest",
        "openai.completion.protocol:CompletionRequest",
        "speech_to_text.transcription.protocol:TranscriptionRequest",
        "speech_to_text.translation.protocol:TranslationRequest",
    )
]

_SIGNATURES = {
    f"{_INPUTS}._validate_params": ["self params supported_tasks"],
    f"{_OUTPUTS}.add_request": ["self request ..."],
    f"{_OUTPUTS}.process_outputs": ["self engine_core_outputs ..."],
    f"{_STATE}.make_request_output": [
        "self new_token_ids pooling_output finish_reason stop_reason ..."
    ],
    _STREAMED_INPUT: ["params"],
    f"{_ASYNC_LLM}.add_request": ["self request_id prompt params ..."],
    f"{_SERVING}._check_model": ["self request"],
    f"{_CHAT}.create_chat_completion": ["self request raw_request"],
    _OFFLINE_BEAMS: ["self prompts params ..."],
    **{path: ["self ..."] for path in _ONLINE_BEAMS},
}
_CHECKS_MODEL = "self._check_model(request)"
_USES = {
    _INPUTS: ["self._validate_params("],
    _OUTPUTS: ["req_state.make_request_output(", "self.request_states["],
    _MESSAGES: ["self.create_chat_completion("],
    _COMPLETIONS: [_CHECKS_MODEL, f'f"{COMPLETION_ID}'],
    _CHAT: [_CHECKS_MODEL],
    f"{_API}.openai.responses.serving:OpenAIServingResponses": [_CHECKS_MODEL],
}

_is_installed = False
_has_backend = False
# An engine's input processor owns its admission. The output processor shares only the tokenizer.
_by_tokenizer: weakref.WeakValueDictionary[int, Admission] = weakref.WeakValueDictionary()


def check() -> None:
    """Raise a `GuidedError` unless the installed vLLM is as `install` expects."""
    if _is_installed:
        return
    check_fit(_SIGNATURES, _USES)
    for path in (_REFUSAL, _FINISH_REASON, _WARNED_FIELDS):
        find(path)
    if getattr(find("vllm:envs"), "VLLM_USE_RUST_FRONTEND", False):
        raise GuidedError(
            "guided cannot check requests or finish reasons in vLLM's Rust front end: "
            "unset VLLM_USE_RUST_FRONTEND"
        )


def install() -> None:
    global _is_installed
    if _is_installed:
        return
    check()
    settings.read_settings()  # so that a bad one stops the start-up
    apply_limits(settings.LIMITS)
    _patch_admission()
    _patch_finish_reasons()
    _patch_fields()
    _patch_beams()
    _patch_streamed_input()
    _is_installed = True


def admit_structured_outputs() -> None:
    """From now on the backend serves them."""
    global _has_backend
    _has_backend = True


def _is_ours(params: Any) -> bool:
    return has_constraint(params) and (_has_backend or names_constraint(params.extra_args))


def _refusal(cause: Exception | str) -> Exception:
    """What vLLM answers with HTTP 400."""
    message = PREFIX + cause if isinstance(cause, str) else describe(cause)
    refusal: Exception = find(_REFUSAL)(message)
    return refusal


def _admission_of(inputs: Any) -> Admission:
    if not hasattr(inputs, "guided_admission"):
        vars(inputs).setdefault(  # Requests are validated in several threads.
            "guided_admission", Admission(inputs.vllm_config, inputs.tokenizer)
        )
    admission: Admission = inputs.guided_admission
    _by_tokenizer[id(inputs.tokenizer)] = admission
    return admission


def _check(inputs: Any, params: Any) -> None:
    try:
        _admission_of(inputs).check(params, _has_backend)
    except find(_REFUSAL):
        raise
    except Exception as error:
        raise _refusal(error) from None


def _patch_admission() -> None:
    """A server validates on its event loop, where a compile would freeze every client."""
    engine_class, vllm_validate = find(_ASYNC_LLM), find(_INPUTS)._validate_params
    vllm_init, vllm_add = engine_class.__init__, engine_class.add_request

    def validate_params(inputs: Any, params: Any, *others: Any, **keywords: Any) -> Any:
        with suppress(KeyError):
            return early_admission.verdicts[id(params)]
        verdict = vllm_validate(inputs, params, *others, **keywords)
        if has_constraint(params):
            _check(inputs, params)
        return verdict

    @functools.wraps(vllm_init)
    def init(engine: Any, *arguments: Any, **keywords: Any) -> None:
        vllm_init(engine, *arguments, **keywords)
        _admission_of(engine.input_processor).prepare()

    @functools.wraps(vllm_add)
    async def add_request(
        engine: Any, request_id: str, prompt: Any, params: Any, *others: Any, **keywords: Any
    ) -> Any:
        add = functools.partial(vllm_add, engine, request_id, prompt, params, *others, **keywords)
        if not _is_ours(params):
            return await add()
        inputs, tasks = engine.input_processor, await engine.get_supported_tasks()
        validate = functools.partial(vllm_validate, inputs, params, tasks)
        check = functools.partial(_check, inputs, params)
        async with early_admission.admitted(engine, params, validate, check):
            return await add()

    find(_INPUTS)._validate_params = validate_params
    engine_class.__init__, engine_class.add_request = init, add_request


def _patch_finish_reasons() -> None:
    """`stop` becomes `length` only here: any earlier, the end token would be decoded as text."""
    outputs_class, state_class, reasons = find(_OUTPUTS), find(_STATE), find(_FINISH_REASON)
    vllm_add, vllm_process = outputs_class.add_request, outputs_class.process_outputs
    vllm_make = state_class.make_request_output

    def add_request(outputs: Any, request: Any, *others: Any, **keywords: Any) -> None:
        params = request.sampling_params
        if not _is_ours(params):
            vllm_add(outputs, request, *others, **keywords)
            return
        try:
            if (admission := _by_tokenizer.get(id(outputs.tokenizer))) is None:
                raise GuidedError("a constrained request must pass this engine's input processor")
            replay = admission.start(request)
        except Exception as error:
            raise _refusal(error) from None
        vllm_add(outputs, request, *others, **keywords)
        state = outputs.request_states[request.request_id]
        state.guided_replay = replay
        if params.ignore_eos and hasattr(state.detokenizer, "decode_next"):
            _hide_tokens(state.detokenizer, params.all_stop_token_ids - set(params.stop_token_ids))

    def process_outputs(outputs: Any, engine_core_outputs: Any, *others: Any, **named: Any) -> Any:
        # Read first, since vLLM overwrites the engine's stop_reason with a stop string.
        for output in engine_core_outputs:
            if output.stop_reason in CAUSES and output.request_id in outputs.request_states:
                outputs.request_states[output.request_id].guided_cause = output.stop_reason
        return vllm_process(outputs, engine_core_outputs, *others, **named)

    def make_request_output(
        state: Any,
        new_token_ids: list[int],
        pooling_output: Any,
        finish_reason: Any,
        stop_reason: int | str | None,
        *others: Any,
        **keywords: Any,
    ) -> Any:
        replay = state.guided_replay
        cause = state.guided_cause if replay is None else replay.read(new_token_ids)
        if cause is not None:
            if finish_reason == reasons.STOP:
                finish_reason = reasons.LENGTH
                stop_reason = stop_reason if isinstance(stop_reason, str) else cause
            elif stop_reason == cause:  # The output did not get to its end.
                stop_reason = None
        return vllm_make(
            state, new_token_ids, pooling_output, finish_reason, stop_reason, *others, **keywords
        )

    state_class.guided_replay = state_class.guided_cause = None
    outputs_class.add_request, outputs_class.process_outputs = add_request, process_outputs
    state_class.make_request_output = make_request_output


def _hide_tokens(detokenizer: Any, tokens: set[int]) -> None:
    """End tokens pad an output under `ignore_eos`, and a parser may have them decoded."""
    vllm_decode = detokenizer.decode_next

    def decode_next(token: int) -> str:
        text: str = vllm_decode(token)
        return "" if token in tokens else text

    detokenizer.decode_next = decode_next


def _patch_fields() -> None:
    """Every endpoint checks the model's name first, before a parser reads the constraint."""
    vllm_check_model = find(_SERVING)._check_model
    vllm_chat = find(_CHAT).create_chat_completion

    async def check_model(serving: Any, request: Any) -> Any:
        error_response = await vllm_check_model(serving, request)
        if error_response is None and top_level_fields(getattr(request, "model_extra", None)):
            to_processor = not _has_backend and loads_processor(serving.model_config)
            try:
                fields.move_constraint(request, to_processor)
            except GuidedError as error:
                return serving.create_error_response(_refusal(error))
        return error_response

    # /v1/messages and /cohere/v2/chat keep no unknown field, so the body is read again.
    async def create_chat_completion(serving: Any, request: Any, raw_request: Any = None) -> Any:
        if raw_request is not None:
            request.model_extra.update(top_level_fields(await raw_request.json()))
        return await vllm_chat(serving, request, raw_request)

    find(_SERVING)._check_model = check_model
    find(_CHAT).create_chat_completion = create_chat_completion
    replace(_WARNED_FIELDS, frozenset())  # vLLM would log that the output is not constrained.


def _patch_beams() -> None:
    """Online, vLLM drops the constraint. Offline, it ranks unfinished beams among finished ones."""
    cause = "beam search cannot keep to a constraint: sample instead, with n for several outputs"

    def refusing(vllm_convert: Function) -> Function:
        def to_beam_search_params(request: Any, *others: Any, **keywords: Any) -> Any:
            if fields.is_constrained(request):
                raise _refusal(f"use_beam_search: {cause}")
            return vllm_convert(request, *others, **keywords)

        return to_beam_search_params

    for path in _ONLINE_BEAMS:
        replace(path, refusing(find(path)))
    vllm_search = find(_OFFLINE_BEAMS)

    def beam_search(llm: Any, prompts: Any, params: Any, *others: Any, **keywords: Any) -> Any:
        if _has_backend and params.structured_outputs is not None:
            raise _refusal(cause)
        return vllm_search(llm, prompts, params, *others, **keywords)

    replace(_OFFLINE_BEAMS, beam_search)


def _patch_streamed_input() -> None:
    """vLLM starts a new output for each chunk of the prompt, but keeps the first one's grammar."""
    vllm_validate = find(_STREAMED_INPUT)

    def validate(params: Any) -> None:
        vllm_validate(params)
        if has_constraint(params):
            raise _refusal("a constraint cannot span a streamed prompt: send a request per turn")

    replace(_STREAMED_INPUT, staticmethod(validate))
