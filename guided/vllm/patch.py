"""What the backend changes in vLLM's engine.

If the engine stops calling any of it, outputs arrive without their receipts: see `endings.py`.
"""

from __future__ import annotations

from concurrent.futures import wait
from functools import partial
from typing import Any

from guided.errors import GuidedError
from guided.vllm import backend, front_end, isolation
from guided.vllm.grammar import RequestGrammar
from guided.vllm.internals import check_signatures, find, misfit, replace
from guided.vllm.log import report

_OUTPUTS = "vllm.v1.structured_output"
_MANAGER = f"{_OUTPUTS}:StructuredOutputManager"
_VALIDATE = f"{_OUTPUTS}.backend_xgrammar:validate_xgrammar_grammar"
_VALIDATE_LARK = f"{_OUTPUTS}.backend_guidance:validate_guidance_grammar"
_GRAMMAR = f"{_OUTPUTS}.backend_types:StructuredOutputGrammar"
_SCHEDULE = "vllm.v1.core.sched.scheduler:Scheduler.schedule"

_SIGNATURES = {
    _VALIDATE: "sampling_params ...",
    _VALIDATE_LARK: "sampling_params ...",
    f"{_MANAGER}.__init__": "self vllm_config",
    f"{_MANAGER}.grammar_init": "self request",
    f"{_MANAGER}.accept_tokens": "self request new_token_ids",
    _SCHEDULE: "self ...",
}

_is_installed = False


def check() -> None:
    """Raise a `GuidedError` unless vLLM fits. The front end is patched, to try it out."""
    if not _is_installed:
        check_signatures(_SIGNATURES)
    if missing := sorted(find(_GRAMMAR).__abstractmethods__ - set(dir(RequestGrammar))):
        raise misfit(f"{_GRAMMAR} also needs {', '.join(missing)}")
    front_end.install()


def install() -> None:
    global _is_installed
    check()
    if _is_installed:
        return
    front_end.admit_structured_outputs()
    # These judge by what other backends can enforce.
    replace(_VALIDATE, lambda *_, **__: None)
    replace(_VALIDATE_LARK, lambda *_, **__: None)
    _patch_manager()
    _patch_scheduling()
    _is_installed = True
    try:
        from guided.vllm import speculation

        speculation.install()
    except GuidedError as error:  # vLLM calls this interface experimental.
        report(error, "the speculative method 'guided' is not available")


def _has_scheduler_per_rank(vllm_config: Any) -> bool:
    """Such schedulers must all decide alike, so none may go by its own clock."""
    return bool(vllm_config.parallel_config.distributed_executor_backend == "external_launcher")


def _patch_manager() -> None:
    """vLLM has no way to add a backend, and tells its own nothing of a request's budget."""
    manager_class = find(_MANAGER)
    vllm_init, vllm_accept = manager_class.__init__, manager_class.accept_tokens

    def init(manager: Any, vllm_config: Any) -> None:
        vllm_init(manager, vllm_config)
        manager.guided_backend = backend.start(manager)
        manager.executor = isolation.new_executor()  # which vLLM shuts down
        # Python gains nothing from filling a large batch in threads, and pays for the hand-over.
        manager.fill_bitmask_parallel_threshold = vllm_config.scheduler_config.max_num_seqs

    def grammar_init(manager: Any, request: Any) -> None:
        if request.structured_output_request is not None:
            grammar = manager.executor.submit(manager.guided_backend.create_grammar, request)
            if _has_scheduler_per_rank(manager.vllm_config):
                wait([grammar])
            request.structured_output_request.grammar = grammar

    # Unlike a grammar's `accept_tokens`, the manager's gets reasoning too, and no drafts.
    def accept_tokens(manager: Any, request: Any, new_token_ids: list[int]) -> Any:
        accept = partial(vllm_accept, manager, request, new_token_ids)
        grammar = getattr(request.structured_output_request, "guided_grammar", None)
        return accept() if grammar is None else grammar.commit(request, new_token_ids, accept)

    manager_class.__init__, manager_class.grammar_init = init, grammar_init
    manager_class.accept_tokens = accept_tokens
    find(_GRAMMAR).register(RequestGrammar)


def _patch_scheduling() -> None:
    vllm_schedule = find(_SCHEDULE)

    def schedule(scheduler: Any, *arguments: Any, **keywords: Any) -> Any:
        may_hold = not _has_scheduler_per_rank(scheduler.vllm_config)
        held = isolation.hold_costly(scheduler) if may_hold else {}
        step = vllm_schedule(scheduler, *arguments, **keywords)
        for request_id, grammar in held.items():
            if request_id in step.num_scheduled_tokens:  # It would slow every other request.
                grammar.fail(misfit("the scheduler did not hold back a costly request"))
        return step

    replace(_SCHEDULE, schedule)
