"""What both routes change in the process that takes vLLM's requests and returns its outputs."""

from __future__ import annotations

import functools
import weakref
from contextlib import suppress
from typing import Any

from guided.decoding.settings import apply_limits
from guided.errors import GuidedError
from guided.serving import settings
from guided.vllm import early_admission, endpoints, outputs
from guided.vllm.admission import Admission, loads_processor
from guided.vllm.endings import Receipts, Replay
from guided.vllm.internals import check_signatures, find, misfit, refusal, replace
from guided.vllm.sources import has_constraint, names_constraint

_INPUTS = "vllm.v1.engine.input_processor:InputProcessor"
_ASYNC_LLM = "vllm.v1.engine.async_llm:AsyncLLM"
_STREAMED_INPUT = f"{_ASYNC_LLM}._validate_streaming_input_sampling_params"
_BEAMS = "vllm.entrypoints.generate.beam_search.offline:BeamSearchOfflineMixin.beam_search"

_SIGNATURES = {
    f"{_INPUTS}._validate_params": "self params supported_tasks",
    _STREAMED_INPUT: "params",
    f"{_ASYNC_LLM}.add_request": "self request_id prompt params ...",
    _BEAMS: "self prompts params ...",
}
_KINDS = ("json", "json_object", "regex", "choice", "grammar", "structural_tag")

_is_installed = False
_has_backend = False
# An engine's input processor owns its admission. The output processor shares only the tokenizer.
_by_tokenizer: weakref.WeakValueDictionary[int, Admission] = weakref.WeakValueDictionary()


def install() -> None:
    """Raise a `GuidedError` unless vLLM fits, whether or not it has been patched already."""
    global _is_installed
    if getattr(find("vllm:envs"), "VLLM_USE_RUST_FRONTEND", False):
        raise GuidedError(
            "guided cannot check requests or finish reasons in vLLM's Rust front end: "
            "unset VLLM_USE_RUST_FRONTEND"
        )
    settings.read_settings()  # so that a bad one stops the start-up
    if not _is_installed:
        check_signatures(_SIGNATURES | endpoints.SIGNATURES | outputs.SIGNATURES)
        apply_limits(settings.LIMITS)
        endpoints.install(lambda config: not _has_backend and loads_processor(config))
        outputs.install(_start)
        _patch_admission()
        _patch_beams()
        _patch_streamed_input()
        _is_installed = True
    outputs.rehearse()


def admit_structured_outputs() -> None:
    """From now on the backend serves them."""
    global _has_backend
    _has_backend = True


def _is_ours(params: Any) -> bool:
    return has_constraint(params) and (_has_backend or names_constraint(params.extra_args))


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
    except Exception as error:
        raise refusal(error) from None


def _start(tokenizer: Any, request: Any) -> Receipts | Replay | None:
    if not _is_ours(request.sampling_params):
        return None
    try:
        if (admission := _by_tokenizer.get(id(tokenizer))) is None:
            raise misfit("a constrained request was not validated by the input processor")
        return admission.start(request)
    except Exception as error:
        raise refusal(error) from None


def _patch_admission() -> None:
    """A server validates on its event loop, where a compile would freeze every client."""
    engine_class, vllm_validate = find(_ASYNC_LLM), find(_INPUTS)._validate_params
    vllm_init, vllm_add = engine_class.__init__, engine_class.add_request

    def validate_as_given(inputs: Any, params: Any, tasks: Any) -> Any:
        """Where vLLM reaches another backend's validator, that rewrites the constraint."""
        given = params.structured_outputs if _is_ours(params) else None
        kinds = {} if given is None else {kind: getattr(given, kind) for kind in _KINDS}
        try:
            return vllm_validate(inputs, params, tasks)
        finally:
            for kind, value in kinds.items():
                setattr(given, kind, value)

    def validate_params(inputs: Any, params: Any, supported_tasks: Any) -> Any:
        with suppress(KeyError):
            return early_admission.verdicts[id(params)]
        verdict = validate_as_given(inputs, params, supported_tasks)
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
        validate = functools.partial(validate_as_given, inputs, params, tasks)
        check = functools.partial(_check, inputs, params)
        async with early_admission.admitted(engine, params, validate, check):
            return await add()

    find(_INPUTS)._validate_params = validate_params
    engine_class.__init__, engine_class.add_request = init, add_request


def _patch_beams() -> None:
    """Offline, vLLM ranks unfinished beams among finished ones."""
    vllm_search = find(_BEAMS)

    def beam_search(llm: Any, prompts: Any, params: Any, *others: Any, **keywords: Any) -> Any:
        if _has_backend and params.structured_outputs is not None:
            raise refusal(endpoints.NO_BEAMS)
        return vllm_search(llm, prompts, params, *others, **keywords)

    replace(_BEAMS, beam_search)


def _patch_streamed_input() -> None:
    """vLLM starts a new output for each chunk of the prompt, but keeps the first one's grammar."""
    vllm_validate = find(_STREAMED_INPUT)

    def validate(params: Any) -> None:
        vllm_validate(params)
        if has_constraint(params):
            raise refusal("a constraint cannot span a streamed prompt: send a request per turn")

    replace(_STREAMED_INPUT, staticmethod(validate))
