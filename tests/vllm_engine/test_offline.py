"""`LLM` in this process, on a model narrower than its tokenizer. Both releases run this."""

import pytest
import vllm
from cases import AMBIGUOUS, CASES, ROUTES
from vllm.sampling_params import SamplingParams, StructuredOutputsParams

import guided
import guided.vllm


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


def params(route, kind, value, **options):
    if route == "backend":
        return SamplingParams(
            structured_outputs=StructuredOutputsParams(**{kind: value}), **options
        )
    return SamplingParams(extra_args={f"guided_{kind}": value}, **options)


def generate(llm, requests):
    prompts = [f"request {number} " * 4 for number in range(len(requests))]
    return [each.outputs[0] for each in llm.generate(prompts, requests, use_tqdm=False)]


def test_a_batch_of_both_routes_and_a_free_request(llm):
    free = SamplingParams(max_tokens=12, temperature=0)
    (alone,) = generate(llm, [free])
    cases = [(route, case) for case in CASES.values() for route in ROUTES]
    requests = [params(route, *case[:2], max_tokens=48) for route, case in cases]
    beside, *outputs = generate(llm, [free, *requests])
    assert beside.token_ids == alone.token_ids
    for (_, case), output in zip(cases, outputs, strict=True):
        assert output.finish_reason == "stop" and case.check(output.text)


@pytest.mark.parametrize("route", ROUTES)
def test_a_bad_constraint_raises_with_its_cause(llm, route):
    with pytest.raises(vllm.exceptions.VLLMValidationError, match="backreference"):
        generate(llm, [params(route, "regex", r"(a)\1")])


def test_a_limit_in_mid_generation(llm):
    never_end = {llm.get_tokenizer().eos_token_id: -100}
    requests = [
        params(r, "grammar", AMBIGUOUS, max_tokens=60, logit_bias=never_end) for r in ROUTES
    ]
    usual = guided.set_limits(guided.Limits(partial_parses=300))
    try:
        backend, processor, other = generate(llm, [*requests, params("backend", "choice", ["no"])])
    finally:
        guided.set_limits(usual)
    assert backend.finish_reason == "error" and "Limits.partial_parses" in backend.stop_reason
    assert processor.finish_reason == "length" and " [guided: " in processor.text
    assert (other.finish_reason, other.text) == ("stop", "no")
