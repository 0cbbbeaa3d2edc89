"""A vLLM whose meaning has changed gives no free text as valid. Each test edits its source."""

import gc
import importlib
import sys
from pathlib import Path
from types import CodeType, FunctionType

import pytest
import vllm
from test_offline import params, slow_steps  # noqa: F401  (a fixture)
from vllm.platforms import current_platform
from vllm.v1.engine.output_processor import OutputProcessor, RequestState
from vllm.v1.structured_output import StructuredOutputManager, backend_xgrammar

import guided.vllm
from guided.decoding import pacing
from guided.doctor.installation import check_vllm
from guided.vllm import front_end, isolation

CORE = "v1/engine/core.py:EngineCore"
INPUTS = "v1/engine/input_processor.py:InputProcessor"
MANAGER = "v1/structured_output/__init__.py:StructuredOutputManager"
OUTPUTS = "v1/engine/output_processor.py:OutputProcessor"
RUNNER = "v1/worker/gpu/model_runner.py:GPUModelRunner"
SAMPLER = "v1/worker/gpu/sample/sampler.py:Sampler"
SCHEDULER = "v1/core/sched/scheduler.py:Scheduler"
MISFIT = "guided does not fit this vLLM"

# Second names, under which an edited vLLM finds its own functions and not guided's.
StructuredOutputManager.own_init = StructuredOutputManager.grammar_init
StructuredOutputManager.own_accept = StructuredOutputManager.accept_tokens
OutputProcessor.own_add = OutputProcessor.add_request
OutputProcessor.own_process = OutputProcessor.process_outputs
RequestState.own_make = RequestState.make_request_output
backend_xgrammar.own_validate = backend_xgrammar.validate_xgrammar_grammar


@pytest.fixture(scope="module")
def llm(wide_model):
    guided.vllm.enable()
    engine = vllm.LLM(
        wide_model,
        logits_processors=[guided.vllm.LogitsProcessor],
        speculative_config={"method": "guided", "num_speculative_tokens": 2},
        reasoning_parser="qwen3",
        dtype="float32",
        enforce_eager=True,
        compilation_config={"custom_ops": ["none"]},
        distributed_executor_backend="uni",
        max_model_len=128,
        max_num_seqs=4,
    )
    yield engine
    engine.llm_engine.engine_core.shutdown()


def codes_in(code):
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from (each, *codes_in(each))


@pytest.fixture
def edit(llm, monkeypatch):
    """Replace a text in a file, and give the new code to one function, wherever that is held."""

    def replace(place, old, new):
        file, name = place.split(":")
        path = Path(vllm.__file__).parent / file
        before, after = (
            next(c for c in codes_in(compile(text, path, "exec")) if c.co_qualname == name)
            for text in (path.read_text(), path.read_text().replace(old, new))
        )
        assert before != after, f"{name} has no {old!r}"
        gc.unfreeze()  # vLLM hides its start-up objects from the collector.
        (function,) = (
            f for f in gc.get_objects() if type(f) is FunctionType and f.__code__ == before
        )
        monkeypatch.setattr(function, "__code__", after)

    return replace


def ask(llm, route, kind="regex", value="7{6}", prompt="So</think>", **options):
    """The model would rather write "q" for a while, and then end."""
    token_id = llm.get_tokenizer().convert_tokens_to_ids
    bias = {token_id("q"): 100, token_id("<|im_end|>"): 90}
    usual = {"max_tokens": 20, "temperature": 0, "logit_bias": bias, "frequency_penalty": 2}
    request = params(route, kind, value, **usual | options)
    return llm.generate(prompt, request, use_tqdm=False)[0].outputs[0]


def ask_after_reasoning(llm):
    """The pattern takes an empty text, so an output that never reached it might pass."""
    return ask(llm, "backend", value="7*", prompt="So<think>", thinking_token_budget=2)


def assert_serves(llm):
    for route in ("backend", "processor"):
        output = ask(llm, route)
        assert (output.finish_reason, output.stop_reason, output.text) == ("stop", None, "777777")


def test_unchanged_it_serves(llm, caplog_of_vllm):
    assert_serves(llm)
    output = ask_after_reasoning(llm)
    assert output.finish_reason == "stop" and output.text.endswith("</think>")
    seven = llm.get_tokenizer().convert_tokens_to_ids("7")
    output = ask(llm, "backend", value="q", stop_token_ids=[seven], logit_bias={seven: 100})
    assert (output.finish_reason, output.stop_reason) == ("stop", seven)
    assert MISFIT not in caplog_of_vllm.text


@pytest.fixture
def caplog_of_vllm(caplog, monkeypatch):
    monkeypatch.setattr(guided.vllm.log.logger, "handlers", [caplog.handler])
    monkeypatch.setattr(guided.vllm.log.logger, "propagate", False)
    return caplog


UPDATE = f"{SCHEDULER}.update_from_output"
ACCEPT = "structured_output_manager.accept_tokens("
UNCHECKED = {
    "another backend": (f"{CORE}.preprocess_add_request", ".grammar_init(", ".own_init("),
    "tokens pass by guided": (UPDATE, ACCEPT, "structured_output_manager.own_accept("),
    "the last step is skipped": (
        UPDATE,
        f"not self.{ACCEPT}",
        f"not stopped and not self.{ACCEPT}",
    ),
    "no stop_reason": (UPDATE, "stop_reason=request.stop_reason", "stop_reason=None"),
}


@pytest.mark.parametrize("change", UNCHECKED.values(), ids=UNCHECKED)
@pytest.mark.parametrize("stop", [None, "7"])
def test_tokens_that_guided_has_not_checked_fail_their_request(llm, edit, change, stop):
    edit(*change)
    output = ask(llm, "backend", stop=stop)
    if stop is None:
        assert output.finish_reason == "error" and MISFIT in output.stop_reason
    else:
        assert output.finish_reason == "length"
    assert not llm.llm_engine.engine_core.engine_core.scheduler.get_num_unfinished_requests()
    assert ask(llm, "processor").finish_reason == "stop"


def test_an_end_of_reasoning_that_is_forgotten(llm, edit):
    edit(f"{MANAGER}.accept_tokens", ".reasoning_ended = True", ".reasoning_ended = False")
    output = ask_after_reasoning(llm)
    assert output.finish_reason == "error" and "kept tokens of the answer" in output.stop_reason


@pytest.mark.parametrize("heeds_refusals", [True, False])
def test_a_mask_that_is_not_applied(llm, edit, heeds_refusals):
    edit(
        f"{RUNNER}.sample",
        "self.structured_outputs_worker.apply_grammar_bitmask(",
        "(lambda *_: 0)(",
    )
    if not heeds_refusals:
        edit(UPDATE, f"not self.{ACCEPT}", f"None is self.{ACCEPT}")
    output = ask(llm, "backend")
    assert output.finish_reason == "error" and "against the constraint" in output.stop_reason


def test_a_processor_that_is_not_applied(llm, edit):
    old = "logits = processor.apply(logits, ctx)"
    new = f"{old} if 'guided' not in type(processor).__module__ else logits"
    edit(f"{SAMPLER}.apply_sampling_params", old, new)
    output = ask(llm, "processor")
    assert output.text.startswith("qq")
    assert (output.finish_reason, output.stop_reason) == ("length", "guided_incomplete")


def test_a_runner_that_has_no_processors_stops_that_route(llm, monkeypatch):
    monkeypatch.setattr(current_platform, "uses_standalone_cpu_model_runner", lambda: True)
    monkeypatch.delitem(sys.modules, "guided.vllm.processor")
    with pytest.raises(guided.GuidedError, match="ignores logits processors"):
        importlib.import_module("guided.vllm.processor")


def test_another_backends_validator_does_not_rewrite_the_constraint(llm, edit):
    place = "sampling_params.py:SamplingParams._validate_structured_outputs"
    name = "validate_xgrammar_grammar"
    edit(place, f"import {name}", f"import own_validate as {name}")
    request = params("backend", "choice", ["7"])
    backend_xgrammar.own_validate(request)
    assert request.structured_outputs.choice is None  # So it does, given the chance.
    request = params("backend", "choice", ["7"])
    (output,) = llm.generate("So</think>", request, use_tqdm=False)[0].outputs
    assert (output.finish_reason, output.text) == ("stop", "7")
    assert (request.structured_outputs.choice, request.structured_outputs.grammar) == (["7"], None)


@pytest.mark.parametrize("route", ["backend", "processor"])
def test_a_request_that_is_not_validated(llm, edit, monkeypatch, route):
    edit(f"{INPUTS}.process_inputs", "self._validate_params(params, supported_tasks)", "False")
    monkeypatch.setattr(front_end, "_by_tokenizer", {})  # as in an engine that never did
    with pytest.raises(vllm.exceptions.VLLMValidationError, match=f"{MISFIT}.*not validated"):
        ask(llm, route)


@pytest.mark.usefixtures("slow_steps")
def test_a_scheduler_that_holds_nothing_back_fails_the_costly_request(llm, edit, monkeypatch):
    monkeypatch.setattr(pacing, "_LINGER", 60)  # On a busy machine, a step can outlast it.
    for share in (isolation.COMPILES, isolation.STEPS):
        monkeypatch.setattr(share, "_contended_until", 0)  # to be put back
    edit(f"{SCHEDULER}.schedule", "self.current_step < request.next_decode_eligible_step", "False")
    requests = [params("backend", "regex", each, max_tokens=60) for each in ("x{8}", "[0-9]{30}")]
    costly, other = (each.outputs[0] for each in llm.generate(["</think>"] * 2, requests))
    assert costly.finish_reason == "error" and "did not hold back" in costly.stop_reason
    assert other.finish_reason == "stop"


@pytest.mark.parametrize(
    "change",
    [
        ("process_outputs", "req_state.make_request_output(", "req_state.own_make("),
        ("add_request", "self.request_states[request_id]", "self.request_states[request_id,]"),
    ],
    ids=["finish reasons", "states"],
)
def test_a_changed_output_processor_stops_the_start_up_and_the_doctor_says_so(edit, change):
    edit(f"{OUTPUTS}.{change[0]}", *change[1:])
    with pytest.raises(guided.GuidedError, match=f"{MISFIT}.*trial output") as refusal:
        guided.vllm.enable()
    assert f"no backend: {refusal.value}" in check_vllm().detail


@pytest.mark.parametrize(
    "change",
    [
        ("add_request", "output_processor.add_request(", "output_processor.own_add("),
        ("step", "output_processor.process_outputs(", "output_processor.own_process("),
    ],
    ids=["adding", "processing"],
)
def test_a_request_that_evades_the_output_processors_patches(llm, edit, change):
    edit(f"v1/engine/llm_engine.py:LLMEngine.{change[0]}", *change[1:])
    assert [ask(llm, route).finish_reason for route in ("backend", "processor")] == ["length"] * 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            ("add_requests", "speculator.add_request(req_index,", "speculator.add_request(-1,"),
            "slot",
        ),
        (
            ("sample_tokens", "req_states.last_sampled_tokens,", "req_states.total_len.gpu,"),
            "tokens",
        ),
    ],
    ids=["slots", "tokens"],
)
def test_a_speculator_that_is_misinformed_says_so_and_harms_no_request(
    llm, edit, monkeypatch, caplog_of_vllm, change, cause
):
    gc.unfreeze()
    (drafter,) = (each for each in gc.get_objects() if type(each).__name__ == "Speculator")
    monkeypatch.setattr(drafter, "_is_drafting", True)  # to be put back
    edit(f"{RUNNER}.{change[0]}", *change[1:])
    assert_serves(llm)
    (message,) = caplog_of_vllm.messages
    assert MISFIT in message and cause in message and "without drafts" in message


@pytest.mark.parametrize(
    ("module", "base", "name", "part"),
    [
        ("speculator", "BaseSpeculator", "reset_state", "drafts"),
        ("speculation", "SpeculatorConfig", "supported_options", "drafts"),
        ("processor", "LogitsProcessor", "validate_params", "logits processor"),
    ],
)
def test_a_hook_that_vllm_has_dropped_is_named(llm, monkeypatch, module, base, name, part):
    classes = vars(sys.modules[f"guided.vllm.{module}"]).values()
    (owner,) = (c.__base__ for c in classes if isinstance(c, type) and c.__base__.__name__ == base)
    monkeypatch.delattr(owner, name)
    monkeypatch.delitem(sys.modules, f"guided.vllm.{module}")
    finding = check_vllm()
    assert finding.state == "warning"
    assert f"no {part}: {MISFIT}" in finding.detail and f"no longer has {name}" in finding.detail
