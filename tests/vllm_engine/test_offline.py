"""`LLM` in this process, on a model narrower than its tokenizer."""

import json
import time
from types import SimpleNamespace

import pytest
import vllm
from cases import AMBIGUOUS, CASES, PRESSED, ROUTES, is_whole
from vllm.sampling_params import BeamSearchParams, SamplingParams, StructuredOutputsParams
from vllm.v1.engine.async_llm import AsyncLLM

import guided
import guided.vllm
from guided.decoding.guarded import GuardedMatcher
from guided.serving.sources import from_structured_outputs
from guided.vllm.admission import Admission


@pytest.fixture(scope="module")
def llm(narrow_model):
    guided.vllm.enable()
    engine = vllm.LLM(
        narrow_model,
        logits_processors=[guided.vllm.LogitsProcessor],
        dtype="float32",
        enforce_eager=True,
        compilation_config={"custom_ops": ["none"]},
        distributed_executor_backend="uni",
        max_model_len=256,
        max_num_seqs=8,
        max_num_batched_tokens=48,
    )
    yield engine
    engine.llm_engine.engine_core.shutdown()


@pytest.fixture
def budget(monkeypatch):
    """The engine is in this process, so it sees a setting change."""
    monkeypatch.setenv("GUIDED_VLLM_BUDGET", "1")


def params(route, kind, value, **options):
    if route == "backend":
        return SamplingParams(
            structured_outputs=StructuredOutputsParams(**{kind: value}), **options
        )
    return SamplingParams(extra_args={f"guided_{kind}": value}, **options)


def never_end(llm):
    return {llm.get_tokenizer().eos_token_id: -100}


def generate(llm, requests):
    prompts = [f"request {number} " * 4 for number in range(len(requests))]
    return [each.outputs[0] for each in llm.generate(prompts, requests, use_tqdm=False)]


def test_a_batch_of_both_routes_and_a_free_request(llm, budget):
    free = SamplingParams(max_tokens=12, temperature=0)
    (alone,) = generate(llm, [free])
    cases = [(route, case) for case in CASES.values() for route in ROUTES]
    requests = [params(route, *case[:2], max_tokens=48) for route, case in cases]
    beside, *outputs = generate(llm, [free, *requests])
    assert beside.token_ids == alone.token_ids
    for (_, case), output in zip(cases, outputs, strict=True):
        assert is_whole(output) and case.check(output.text)


@pytest.mark.parametrize("route", ROUTES)
def test_a_bad_constraint_raises_with_its_cause(llm, route):
    with pytest.raises(vllm.exceptions.VLLMValidationError, match="backreference"):
        generate(llm, [params(route, "regex", r"(a)\1")])


def test_a_limit_in_mid_generation(llm):
    requests = [
        params(r, "grammar", AMBIGUOUS, max_tokens=60, logit_bias=never_end(llm)) for r in ROUTES
    ]
    usual = guided.set_limits(guided.Limits(partial_parses=300))
    try:
        backend, processor, other = generate(llm, [*requests, params("backend", "choice", ["no"])])
    finally:
        guided.set_limits(usual)
    assert backend.finish_reason == "error" and "Limits.partial_parses" in backend.stop_reason
    assert processor.finish_reason == "length" and " [guided: " in processor.text
    assert (other.finish_reason, other.text) == ("stop", "no")


@pytest.fixture
def slow_steps(llm, monkeypatch):
    """Each mask of the pattern `x{8}` takes a fifth of a second. Gives the masks in order."""
    matcher, steps = GuardedMatcher.__init__, []

    class Slow(guided.Matcher):
        __slots__ = ()

        def fill_bitmask(self, *arguments):
            time.sleep(0.2)
            steps.append("costly")
            super().fill_bitmask(*arguments)

    class Quick(guided.Matcher):
        __slots__ = ()

        def fill_bitmask(self, *arguments):
            steps.append("ordinary")
            super().fill_bitmask(*arguments)

    def init(guard, index, *arguments, **options):
        matcher(guard, index, *arguments, **options)
        guard.matcher.__class__ = Slow if guard.matcher.forced_bytes() == b"x" * 8 else Quick

    monkeypatch.setattr(GuardedMatcher, "__init__", init)
    return steps


def test_a_costly_request_sits_out_steps_while_another_runs(llm, slow_steps):
    ordinary = params("backend", "regex", "[0-9]{90}", max_tokens=20)
    costly, other = generate(llm, [params("backend", "regex", "x{8}", max_tokens=20), ordinary])
    assert (costly.text, costly.finish_reason) == ("x" * 8, "stop") and other.text.isdigit()
    last_ordinary = len(slow_steps) - slow_steps[::-1].index("ordinary")
    assert slow_steps[:last_ordinary].count("costly") <= 5 < slow_steps.count("costly")


@pytest.mark.parametrize("route", ROUTES)
def test_all_steps_of_a_request_are_limited_together(llm, slow_steps, route):
    usual = guided.set_limits(guided.Limits(request_seconds=0.5))
    try:
        (output,) = generate(llm, [params(route, "regex", "x{8}", max_tokens=100)])
    finally:
        guided.set_limits(usual)
    assert output.finish_reason in ("error", "length")
    assert "Limits.request_seconds" in f"{output.stop_reason} {output.text}"


def endless(llm, route, **options):
    """A model that would never write the semicolon."""
    bias = {llm.get_tokenizer().convert_tokens_to_ids(";"): -100}
    return params(route, "regex", "[0-9]+;", max_tokens=6, logit_bias=bias, **options)


def test_by_default_the_limit_cuts_off_and_refuses_nothing(llm):
    requests = [endless(llm, route) for route in ROUTES]
    requests += [params(route, "regex", "7{30}", max_tokens=6) for route in ROUTES]
    for output in generate(llm, requests):
        assert (output.finish_reason, output.stop_reason) == ("length", None)
        assert output.text.isdigit() and len(output.token_ids) == 6


@pytest.mark.parametrize("route", ROUTES)
def test_a_budget_that_changed_a_mask_is_reported(llm, budget, route):
    ample = params(route, "choice", ["yes"], max_tokens=20)
    pressed, whole = generate(llm, [endless(llm, route, skip_special_tokens=False), ample])
    assert (pressed.finish_reason, pressed.stop_reason) == PRESSED and pressed.text.endswith(";")
    assert (whole.finish_reason, whole.stop_reason, whole.text) == ("stop", None, "yes")


@pytest.mark.parametrize("route", ROUTES)
def test_a_stop_string_is_a_stop_only_after_a_valid_text(llm, route):
    cases = [
        ("7;7", {"stop": ";"}, ("7", "length", ";")),
        (
            "7(;7)?",
            {"stop": ";", "min_tokens": 1, "logit_bias": never_end(llm)},
            ("7", "stop", ";"),
        ),
        ("7;", {"stop": ";"}, ("7", "length", ";")),
        ("7;", {"stop": ";", "include_stop_str_in_output": True}, ("7;", "stop", ";")),
        ("7;7", {"stop": "q"}, ("7;7", "stop", None)),
    ]
    requests = [params(route, "regex", regex, **options) for regex, options, _ in cases]
    endings = [
        (each.text, each.finish_reason, each.stop_reason) for each in generate(llm, requests)
    ]
    assert endings == [expected for _, _, expected in cases]


def test_ignore_eos_adds_no_text(llm):
    requests = [params(r, "choice", ["yes"], max_tokens=9, ignore_eos=True) for r in ROUTES]
    assert [(each.text, len(each.token_ids)) for each in generate(llm, requests)] == [
        ("yes", 9)
    ] * 2


def test_beam_search_is_refused_only_with_a_constraint(llm):
    constraint = StructuredOutputsParams(regex="a+")
    with pytest.raises(vllm.exceptions.VLLMValidationError, match="beam search cannot keep"):
        llm.beam_search([{"prompt": "a"}], BeamSearchParams(2, 2, structured_outputs=constraint))
    (free,) = llm.beam_search([{"prompt": "a"}], BeamSearchParams(2, 2))
    assert len(free.sequences) == 2


@pytest.mark.parametrize("route", ROUTES)
def test_a_streamed_prompt_is_refused_only_with_a_constraint(llm, route):
    AsyncLLM._validate_streaming_input_sampling_params(SamplingParams())
    with pytest.raises(vllm.exceptions.VLLMValidationError, match="streamed prompt"):
        AsyncLLM._validate_streaming_input_sampling_params(params(route, "regex", "a"))


def test_extra_args_are_refused_where_no_processor_reads_them(llm, monkeypatch):
    inputs = llm.llm_engine.input_processor
    monkeypatch.setattr(inputs.model_config, "logits_processors", None)
    admission = Admission(inputs.vllm_config, inputs.tokenizer)
    monkeypatch.setattr(inputs, "guided_admission", admission, raising=False)
    with pytest.raises(vllm.exceptions.VLLMValidationError, match="has not loaded"):
        generate(llm, [params("processor", "regex", "a")])


def test_a_prefill_instance_takes_one_token_from_any_proxy(llm, budget, monkeypatch):
    inputs, request = (
        llm.llm_engine.input_processor,
        params("backend", "regex", "7{9}", max_tokens=1),
    )
    with pytest.raises(vllm.exceptions.VLLMValidationError, match=r"max_tokens: .* needs 10"):
        inputs._validate_params(request, ("generate",))
    producer = SimpleNamespace(is_kv_producer=True)
    monkeypatch.setattr(inputs.vllm_config, "kv_transfer_config", producer)
    inputs._validate_params(request, ("generate",))


@pytest.mark.parametrize("ban", ["allowed_token_ids", "bad_words"])
def test_a_ban_on_all_that_the_constraint_allows_is_never_a_stop(llm, ban):
    q = llm.get_tokenizer().convert_tokens_to_ids("q")
    options = {ban: [q] if ban == "allowed_token_ids" else ["7"]}
    requests = [params(route, "regex", "q7", **options) for route in ROUTES]
    backend, processor, unharmed = generate(
        llm, [*requests, params("processor", "regex", "qq", **options)]
    )
    assert backend.finish_reason == "error" and "ban every token" in backend.stop_reason
    assert (processor.finish_reason, processor.stop_reason) == ("length", "guided_incomplete")
    assert (unharmed.finish_reason, unharmed.text) == ("stop", "qq")


PAIR = {"type": "object", "properties": {"a": {"const": 1}, "b": {"const": 1}, "c": {"const": 1}}}
PAIR["required"] = ["b", "c"]


def scores(llm, **by_text):
    """Biases that a greedy model follows wherever the constraint lets it."""
    token_id = llm.get_tokenizer().convert_tokens_to_ids
    return {"temperature": 0, "logit_bias": {token_id(k): v for k, v in by_text.items()}}


@pytest.mark.parametrize(
    ("settings", "favourite", "keys"),
    [
        ({}, {"z": 100, "c": 75, "a": 50}, "a"),
        ({}, {"b": 100, "a": 75, "c": 50}, "ba"),
        ({"PROPERTY_ORDER": "schema"}, {"b": 100, "a": 75, "c": 50}, "bc"),
        ({"PROPERTY_ORDER": "any"}, {"z": 100, "c": 75, "a": 50}, "ca"),
        ({"PROPERTY_ORDER": "any", "UNDECLARED_KEYS": "1"}, {"z": 100}, "z"),
    ],
)
def test_the_settings_for_keys_reach_schemas_and_tags(llm, monkeypatch, settings, favourite, keys):
    for name, value in settings.items():
        monkeypatch.setenv(f"GUIDED_VLLM_{name}", value)
    options = scores(llm, **favourite, **{'"': 25, "{": 25, ":": 25, "1": 25, ",": 25})
    tag = json.dumps({"type": "json_schema", "json_schema": PAIR})
    asked = [*((route, "json", PAIR) for route in ROUTES), ("backend", "structural_tag", tag)]
    for output in generate(llm, [params(*each, max_tokens=9, **options) for each in asked]):
        assert "".join(filter(str.isalpha, output.text)).startswith(keys), output.text


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        (PAIR, {"b": 1, "c": 1}, {"b": 1, "c": 1, "z": 1}),
        ({"patternProperties": {"^a": {}}}, {"ab": 1}, {"z": 1}),
        ({"allOf": [PAIR, {"properties": {"d": {}}}]}, {"b": 1, "c": 1, "d": 1}, {"b": 1}),
        (
            PAIR | {"not": {"properties": {"a": {}}, "required": ["a"]}},
            {"b": 1, "c": 1},
            {"a": 1, "b": 1, "c": 1},
        ),
    ],
    ids=["properties", "patterns", "allOf", "not"],
)
def test_disable_additional_properties_only_narrows(llm, monkeypatch, schema, valid, invalid):
    monkeypatch.setenv("GUIDED_VLLM_UNDECLARED_KEYS", "1")
    tokenizer = llm.get_tokenizer()
    outputs = StructuredOutputsParams(json=schema, disable_additional_properties=True)
    constraint = from_structured_outputs(outputs, is_compact=False).constraint()
    index = guided.compile(constraint, guided.Vocabulary.from_tokenizer(tokenizer))
    for document, is_valid in ((valid, True), (invalid, False)):
        tokens = [*tokenizer.encode(json.dumps(document)), tokenizer.eos_token_id]
        assert (index.matcher().count_allowed(tokens) == len(tokens)) == is_valid


@pytest.mark.parametrize("options", [{"share_values": "yes"}, {"shared": True}])
def test_a_bad_option_for_drafts_is_refused(llm, options):
    config = llm.llm_engine.vllm_config
    with pytest.raises(guided.GuidedError, match="share_values"):
        vllm.config.SpeculativeConfig(
            method="guided",
            speculator_options=options,
            target_model_config=config.model_config,
            target_parallel_config=config.parallel_config,
        )
