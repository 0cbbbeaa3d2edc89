"""Everything that guided changes in vLLM, and the check that vLLM is as these changes expect."""

from __future__ import annotations

import functools
import importlib
import inspect
from typing import Any

from guided.errors import GuidedError
from guided.vllm import backend, settings
from guided.vllm.grammar import RequestGrammar
from guided.vllm.log import PREFIX

TESTED = "0.32 and 0.35"

_OUTPUTS = "vllm.v1.structured_output"
_MANAGER = f"{_OUTPUTS}:StructuredOutputManager"
_XGRAMMAR = f"{_OUTPUTS}:XgrammarBackend"
_VALIDATE = f"{_OUTPUTS}.backend_xgrammar:validate_xgrammar_grammar"
_GRAMMAR = f"{_OUTPUTS}.backend_types:StructuredOutputGrammar"
_PARAMS = "vllm.sampling_params:SamplingParams"
_SCHEDULER = "vllm.v1.core.sched.scheduler:Scheduler"
_REFUSAL = "vllm.exceptions:VLLMValidationError"

# What is replaced, and the parameters that it may have.
_SIGNATURES = {
    _XGRAMMAR: ["vllm_config tokenizer vocab_size"],
    _VALIDATE: ["sampling_params"],
    f"{_PARAMS}._validate_structured_outputs": [
        "self model_config structured_outputs_config tokenizer"
    ],
    f"{_MANAGER}.__init__": ["self vllm_config"],
    f"{_MANAGER}._create_grammar": ["request backend", "self request"],
    f"{_SCHEDULER}.update_from_output": ["self scheduler_output model_runner_output"],
}
# A replacement that vLLM no longer calls would leave its own backend serving, unnoticed.
_USES = {
    _MANAGER: ["XgrammarBackend(", "self._create_grammar", ".reasoning_ended = True"],
    _PARAMS: ["self._validate_structured_outputs(", "import validate_xgrammar_grammar"],
}

_is_installed = False


def check() -> None:
    """Raise a `GuidedError` unless the installed vLLM is as `install` expects."""
    if _is_installed:
        return
    for path, expected in _SIGNATURES.items():
        found = " ".join(inspect.signature(_find(path)).parameters)
        if found not in expected:
            raise _misfit(f"{path} takes ({found}), not ({expected[0]})")
    for path, uses in _USES.items():
        source = inspect.getsource(inspect.getmodule(_find(path)))  # type: ignore[arg-type]
        if missing := [use for use in uses if use not in source]:
            raise _misfit(f"{path} no longer has {missing[0]!r}")
    if missing := sorted(_find(_GRAMMAR).__abstractmethods__ - set(dir(RequestGrammar))):
        raise _misfit(f"{_GRAMMAR} also needs {', '.join(missing)}")
    _find(_REFUSAL)


def install() -> None:
    global _is_installed
    if _is_installed:
        return
    check()
    settings.apply_limits()
    _patch_admission()
    _patch_engine()
    _patch_failures()
    _is_installed = True


def _patch_admission() -> None:
    admission = backend.Admission(_find(_VALIDATE), _find(_REFUSAL))
    vllm_checks = _find(_PARAMS)._validate_structured_outputs

    def validate(params: Any, model_config: Any, config: Any, tokenizer: Any) -> None:
        vllm_checks(params, model_config, config, tokenizer)
        if config is not None and params.structured_outputs is not None:
            admission.check(params, model_config, config, tokenizer)

    _find(_PARAMS)._validate_structured_outputs = validate
    # This one gets no tokenizer, and its callers hide its refusals or turn to another backend.
    _replace(_VALIDATE, lambda sampling_params: None)


def _patch_engine() -> None:
    manager_class = _find(_MANAGER)
    vllm_init, vllm_create = manager_class.__init__, vars(manager_class)["_create_grammar"]

    def init(manager: Any, vllm_config: Any) -> None:
        vllm_init(manager, vllm_config)
        backend.prepare_engine(manager)
        # Python gains nothing from filling a large batch in threads, and pays for the hand-over.
        manager.fill_bitmask_parallel_threshold = vllm_config.scheduler_config.max_num_seqs

    # A backend's compile_grammar is not told of the request, and so not of its budget.
    def create_grammar(manager: Any, request: Any, *given: Any) -> Any:
        chosen = given[0] if given else manager.backend
        if isinstance(chosen, backend.Backend):
            return chosen.create_grammar(request)
        return vllm_create.__get__(manager)(request, *given)

    manager_class.__init__, manager_class._create_grammar = init, create_grammar
    _replace(_XGRAMMAR, functools.partial(backend.Backend, _find(_XGRAMMAR)))
    _find(_GRAMMAR).register(RequestGrammar)


def _patch_failures() -> None:
    """Give the client the cause of a failure in mid-generation, and not a bare 500."""
    if "error" not in _find("vllm.v1.engine:EngineCoreOutput").__struct_fields__:
        return
    request_error = _find("vllm.outputs:RequestError")
    vllm_update = _find(_SCHEDULER).update_from_output

    def update_from_output(*arguments: Any, **keywords: Any) -> Any:
        by_client = vllm_update(*arguments, **keywords)
        for batch in by_client.values():
            for output in batch.outputs:
                reason = output.stop_reason
                if type(reason) is str and reason.startswith(PREFIX) and output.finished:
                    output.error = request_error(code="validation_error", message=reason)
        return by_client

    _find(_SCHEDULER).update_from_output = update_from_output


def _find(path: str) -> Any:
    module, _, names = path.partition(":")
    try:
        return functools.reduce(getattr, names.split("."), importlib.import_module(module))
    except (ImportError, AttributeError) as error:
        raise _misfit(f"{path} is missing ({error})") from None


def _replace(path: str, value: object) -> None:
    module, _, name = path.partition(":")
    setattr(importlib.import_module(module), name, value)


def _misfit(reason: str) -> GuidedError:
    return GuidedError(f"guided's backend does not fit this vLLM (it fits {TESTED}): {reason}")
