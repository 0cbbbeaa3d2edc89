"""What the backend changes in vLLM's engine, and the check that vLLM is as it expects."""

from __future__ import annotations

from typing import Any

from guided.vllm import backend, front_end, isolation
from guided.vllm.grammar import RequestGrammar
from guided.vllm.internals import check_fit, engine_reports_causes, find, misfit, replace
from guided.vllm.log import PREFIX

_OUTPUTS = "vllm.v1.structured_output"
_MANAGER = f"{_OUTPUTS}:StructuredOutputManager"
_XGRAMMAR = f"{_OUTPUTS}:XgrammarBackend"
_VALIDATE = f"{_OUTPUTS}.backend_xgrammar:validate_xgrammar_grammar"
_VALIDATE_LARK = f"{_OUTPUTS}.backend_guidance:validate_guidance_grammar"
_GRAMMAR = f"{_OUTPUTS}.backend_types:StructuredOutputGrammar"
_PARAMS = "vllm.sampling_params:SamplingParams"
_SCHEDULER = "vllm.v1.core.sched.scheduler:Scheduler"

# What is replaced, and the parameters that it may have.
_SIGNATURES = {
    _XGRAMMAR: ["vllm_config tokenizer vocab_size"],
    _VALIDATE: ["sampling_params"],
    _VALIDATE_LARK: ["sampling_params tokenizer"],
    f"{_MANAGER}.__init__": ["self vllm_config"],
    f"{_MANAGER}._create_grammar": ["request backend", "self request"],
    f"{_MANAGER}.accept_tokens": ["self request new_token_ids"],
    f"{_SCHEDULER}.schedule": ["self ..."],
    f"{_SCHEDULER}.update_from_output": ["self scheduler_output model_runner_output"],
}
_USES = {
    _MANAGER: [
        "XgrammarBackend(",
        "self.executor.submit(self._create_grammar",
        ".reasoning_ended = True",
    ],
    _PARAMS: ["import validate_xgrammar_grammar"],
    _SCHEDULER: [
        "structured_output_manager.accept_tokens(",
        "stop_reason=request.stop_reason",
        "self.current_step < request.next_decode_eligible_step",
    ],
}

_NO_TOKEN_LEFT = (
    f"{PREFIX}a token was sampled against the constraint, as happens when allowed_token_ids or "
    "bad_words ban every token that it allows"
)

_is_installed = False


def check() -> None:
    """Raise a `GuidedError` unless the installed vLLM is as `install` expects."""
    if _is_installed:
        return
    check_fit(_SIGNATURES, _USES)
    if missing := sorted(find(_GRAMMAR).__abstractmethods__ - set(dir(RequestGrammar))):
        raise misfit(f"{_GRAMMAR} also needs {', '.join(missing)}")
    front_end.check()


def install() -> None:
    global _is_installed
    if _is_installed:
        return
    check()
    front_end.install()
    front_end.admit_structured_outputs()
    # This one gets no tokenizer, and its callers hide its refusals or turn to another backend.
    replace(_VALIDATE, lambda sampling_params: None)
    replace(_VALIDATE_LARK, lambda sampling_params, tokenizer=None: None)
    _patch_engine()
    _patch_scheduling()
    _patch_endings()
    _patch_failures()
    if _has_custom_speculation():
        from guided.vllm import speculation

        speculation.install()
    _is_installed = True


def _has_custom_speculation() -> bool:
    """vLLM 0.32 has no way to register a method."""
    return hasattr(find("vllm.config:SpeculativeConfig"), "custom_method")


def _patch_engine() -> None:
    manager_class = find(_MANAGER)
    vllm_init = manager_class.__init__

    def init(manager: Any, vllm_config: Any) -> None:
        vllm_init(manager, vllm_config)
        backend.prepare_engine(manager)
        manager.executor = isolation.new_executor()
        # Python gains nothing from filling a large batch in threads, and pays for the hand-over.
        manager.fill_bitmask_parallel_threshold = vllm_config.scheduler_config.max_num_seqs

    # A backend's compile_grammar is not told of the request, and so not of its budget.
    def create_grammar(manager: Any, request: Any, *given: Any) -> Any:
        return (given[0] if given else manager.backend).create_grammar(request)

    manager_class.__init__, manager_class._create_grammar = init, create_grammar
    replace(_XGRAMMAR, backend.Backend)
    find(_GRAMMAR).register(RequestGrammar)


def _patch_scheduling() -> None:
    vllm_schedule = find(_SCHEDULER).schedule

    def schedule(scheduler: Any, *arguments: Any, **keywords: Any) -> Any:
        # Otherwise each rank has a scheduler, and they must not go by their own clocks.
        if scheduler.parallel_config.distributed_executor_backend != "external_launcher":
            isolation.hold_costly(scheduler)
        return vllm_schedule(scheduler, *arguments, **keywords)

    find(_SCHEDULER).schedule = schedule


def _patch_endings() -> None:
    """The manager's `accept_tokens` gets reasoning too, and no drafts, unlike a grammar's."""
    vllm_accept = find(_MANAGER).accept_tokens

    def accept_tokens(manager: Any, request: Any, new_token_ids: list[int]) -> bool:
        is_accepted: bool = vllm_accept(manager, request, new_token_ids)
        reviewer = getattr(request.structured_output_request, "guided_reviewer", None)
        if reviewer is None:
            return is_accepted
        if not is_accepted and not str(request.stop_reason).startswith(PREFIX):
            request.stop_reason = _NO_TOKEN_LEFT
        return is_accepted and reviewer.review(request, new_token_ids)

    find(_MANAGER).accept_tokens = accept_tokens


def _patch_failures() -> None:
    """Give the client the cause of a failure in mid-generation, and not a bare 500."""
    if not engine_reports_causes():
        return
    request_error = find("vllm.outputs:RequestError")
    vllm_update = find(_SCHEDULER).update_from_output

    def update_from_output(*arguments: Any, **keywords: Any) -> Any:
        by_client = vllm_update(*arguments, **keywords)
        for batch in by_client.values():
            for output in batch.outputs:
                reason = output.stop_reason
                if type(reason) is str and reason.startswith(PREFIX) and output.finished:
                    output.error = request_error(code="validation_error", message=reason)
                elif output.error is not None and PREFIX in (message := output.error.message):
                    # A refusal reads the same, whichever process made it.
                    output.error = request_error(
                        code=output.error.code, message=message[message.index(PREFIX) :]
                    )
        return by_client

    find(_SCHEDULER).update_from_output = update_from_output
