"""guided's own loop and its jobs on a real GPU, beside the CPU. `scripts/check_gpu` runs them."""

import asyncio
import contextlib
import copy
import functools
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import guided
from gpu_models import ON_GPU, PROMPTS, make_model, tokenizer
from guided.decoding.backend import Feed
from guided.hf.backends.model import ModelBackend
from random_models import KINDS, counting, exercise, whole_logits

PATTERN = r"\{name: [a-z]{3,12}, age: [0-9]{1,3}\}"
RECORD = guided.Regex(PATTERN)
LABELS = ["ada", "age", "and more", "and a third"]
UNEQUAL = [*PROMPTS, "It is said that Kim likes Lisbon. " * 30, "Bo, 7. " * 9]
# One for each way in which the backend runs a model, and each kind of cache.
MAIN_KINDS = ["rotary", "eager", "two kinds of layer", "linear attention", "no position ids"]
SAMPLED = {"temperature": 1.0, "seed": 1}
PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string", "maxLength": 8}, "is_old": {"type": "boolean"}},
    "required": ["name", "is_old"],
}


@pytest.fixture(
    params=[pytest.param("cpu", marks=pytest.mark.slow), pytest.param("cuda", marks=ON_GPU)]
)
def device(request):
    """The CPU's turn keeps these tests themselves in working order."""
    return request.param


def load(device, name="rotary", **options):
    return guided.Model(make_model(device, name), tokenizer(), **options)


def write(llm, prompts=UNEQUAL, **options):
    return llm.generate(prompts, RECORD, raw=True, **options)


@functools.cache
def plainly(name="rotary", prompts=tuple(UNEQUAL), **options):
    """On the CPU, one at a time, with no drafts and nothing kept."""
    return write(load("cpu", name, cache_tokens=0), prompts, draft=False, batch_size=1, **options)


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_of_model_scores_as_a_whole_pass_on_the_cpu_does(device, name):
    backend = ModelBackend(make_model(device, name))
    if backend.can_score(200):
        exercise(backend, functools.partial(whole_logits, make_model("cpu", name)), 0, 8)
    else:
        found, expected = (load(d, name).classify("One", LABELS, raw=True) for d in (device, "cpu"))
        assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", ["rotary", "two kinds of layer", "two kinds of layer, eager"])
def test_long_feeds_that_grow_and_shrink_the_pool(device, name):
    expected = functools.partial(whole_logits, make_model("cpu", name))
    assert all(exercise(ModelBackend(make_model(device, name)), expected, 0, 25, longest=200))


@pytest.mark.parametrize("name", ["rotary", "two kinds of layer", "layers that share keys"])
def test_a_feed_whose_last_token_is_alone_in_a_kernels_block(device, name):
    for count in 33, 65, 129, 193, 257:
        backend, tokens = ModelBackend(make_model(device, name)), [*range(20, 30 + count)]
        backend.score([Feed(0, tokens[:10], [])])
        (found,) = backend.score([Feed(0, tokens[10:], [count - 1])])
        expected = whole_logits(make_model("cpu", name), tokens)[-1]
        assert abs(found - expected).max() <= 2e-3 * expected.std()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("name", ["rotary", "two kinds of layer"])
def test_16_bit_scores_are_near_those_of_a_whole_pass(device, name, dtype):
    """A GPU has other kernels for attention in these types."""
    model = make_model(device, name).to(dtype)
    expected = functools.partial(whole_logits, make_model("cpu", name).to(dtype).float())
    exercise(ModelBackend(model), expected, 0, 15, longest=200, tolerance=0.5)


@pytest.mark.parametrize("options", [{}, SAMPLED], ids=["greedy", "sampled"])
@pytest.mark.parametrize("name", MAIN_KINDS)
def test_a_batch_of_unequal_prompts_gives_what_each_gives_on_the_cpu(device, name, options):
    assert write(load(device, name), **options) == plainly(name, **options)


@pytest.mark.parametrize(
    "options", [{"top_k": 5}, {"top_p": 0.8}, {"min_p": 0.1}, {"repetition_penalty": 1.5}], ids=str
)
def test_a_seed_draws_what_it_does_on_the_cpu(device, options):
    assert write(load(device), **SAMPLED, **options) == plainly(**SAMPLED, **options)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("name", MAIN_KINDS)
def test_16_bit_outputs_are_valid(device, name, dtype):
    llm = guided.Model(make_model(device, name).to(dtype), tokenizer())
    texts = [*write(llm), *write(llm, **SAMPLED), write(llm, PROMPTS[0])]
    assert all(re.fullmatch(PATTERN, text) for text in texts)
    assert sum(llm.classify(PROMPTS[0], LABELS).values()) == pytest.approx(1)


@pytest.mark.parametrize("name", ["rotary", "two kinds of layer"])
def test_a_shared_prefix_is_computed_once(device, name):
    prompts = tuple(f"{UNEQUAL[3]}{each}" for each in PROMPTS * 4)
    llm = guided.Model(model := make_model(device, name), tokenizer())
    expected = plainly(name, prompts, **SAMPLED)
    with counting(model) as calls:
        assert write(llm, prompts, draft=False, **SAMPLED) == expected
    assert sum(calls) < len(tokenizer().encode(UNEQUAL[3])) + 50 * len(prompts)


def test_drafts_save_calls(device):
    counts = []
    for draft in True, False:
        with counting(model := make_model(device)) as calls:
            assert write(guided.Model(model, tokenizer()), PROMPTS[0], draft=draft) == plainly()[0]
        counts.append(len(calls))
    assert counts[0] < counts[1]


@pytest.mark.parametrize("name", MAIN_KINDS)
def test_a_stream_ends_with_the_whole_text(device, name):
    texts = list(load(device, name).stream(PROMPTS[0], RECORD, raw=True))
    assert len(texts) > 1 and texts[-1] == plainly(name)[0]


@pytest.mark.parametrize("name", MAIN_KINDS)
def test_labels_get_the_scores_that_they_get_on_the_cpu(device, name):
    found, expected = (load(each, name).classify(PROMPTS, LABELS) for each in (device, "cpu"))
    assert found == [pytest.approx(each, abs=1e-3) for each in expected]


def test_an_extraction_has_the_values_and_confidence_that_it_has_on_the_cpu(device):
    found, expected = (load(d).extract(["Ada is 36.", "Bo, 7."], PERSON) for d in (device, "cpu"))
    for one, other in zip(found, expected, strict=True):
        assert one.value == other.value and one.fields.keys() == {"/name", "/is_old"}
        for pointer, field in one.fields.items():
            assert field.confidence == pytest.approx(other.fields[pointer].confidence, rel=1e-2)


def test_tokens_get_the_probabilities_that_they_get_on_the_cpu(device):
    found, expected = (
        [step.taken.probability for step in load(each).explain("One", RECORD, raw=True).steps]
        for each in (device, "cpu")
    )
    assert found == pytest.approx(expected, rel=1e-2)


def test_threads_share_the_loop_even_on_streams_of_their_own(device):
    llm = load(device)

    def work(prompt):
        own = torch.cuda.stream(torch.cuda.Stream()) if device == "cuda" else None
        with own or contextlib.nullcontext():
            return write(llm, prompt)

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(work, UNEQUAL * 4)) == plainly() * 4


def test_async_calls_run_together(device):
    llm = load(device)

    async def last_of_stream():
        return [text async for text in llm.astream(PROMPTS[1], RECORD, raw=True)][-1]

    async def run():
        texts = llm.agenerate(UNEQUAL, RECORD, raw=True)
        others = llm.aclassify("One", LABELS), llm.aextract("Ada is 36.", PERSON)
        return await asyncio.gather(texts, last_of_stream(), *others)

    texts, text, scores, found = asyncio.run(run())
    assert (texts, text) == (plainly(), plainly()[1])
    assert scores == pytest.approx(load("cpu").classify("One", LABELS), abs=1e-3)
    assert found.value == load("cpu").extract("Ada is 36.", PERSON).value


def test_a_model_may_move_between_calls(device):
    llm = guided.Model(model := make_model("cpu"), tokenizer())
    for place in "cpu", device, "cpu":
        model.to(place)
        assert write(llm) == plainly()


@pytest.mark.parametrize("name", ["rotary", "linear attention"], ids=["own loop", "generate()"])
def test_a_token_that_the_model_lacks_fails_its_prompt_and_spares_the_device(device, name):
    words = copy.deepcopy(tokenizer())
    words.add_tokens(["[new]"])
    llm = guided.Model(make_model(device, name), words)
    *texts, error = write(llm, [*PROMPTS, "One [new]"], return_exceptions=True)
    assert isinstance(error, guided.GuidedError) and "resize_token_embeddings" in str(error)
    assert texts == write(llm, PROMPTS) == plainly(name)[:3]


@contextlib.contextmanager
def running_out_of_memory(model, tokens):
    """The allocator itself refuses, halfway through any call on more than so many tokens."""

    def allocate(_, inputs):
        if inputs[0].shape[1] > tokens:
            torch.empty(2**50, dtype=torch.uint8, device=model.device)

    with model.model.layers[1].register_forward_pre_hook(allocate):
        yield


def test_a_batch_that_runs_out_of_memory_goes_on_in_parts(device):
    llm = guided.Model(model := make_model(device), tokenizer())
    with running_out_of_memory(model, 8):
        assert write(llm, PROMPTS * 6, draft=False) == plainly()[:3] * 6


def test_a_prompt_that_runs_out_of_memory_fails_alone(device):
    llm = guided.Model(model := make_model(device), tokenizer())
    with running_out_of_memory(model, 100):
        texts = write(llm, return_exceptions=True)
    with pytest.raises(guided.GenerationError, match="ran out of memory"):
        raise texts.pop(3)
    assert texts == plainly()[:3] + plainly()[4:]
    assert write(llm) == plainly()


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=ON_GPU)])
def test_no_memory_stays_taken_after_a_job(device):
    llm = load(device, cache_tokens=0)
    write(llm, PROMPTS[0])
    before = torch.cuda.memory_allocated()
    write(llm, UNEQUAL * 8, **SAMPLED)
    write(llm, PROMPTS[0])
    assert torch.cuda.memory_allocated() <= before


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_saved_folder_is_loaded_onto_the_gpu_in_its_own_dtype(device, dtype, tmp_path):
    make_model("cpu").to(dtype).save_pretrained(tmp_path)
    tokenizer().save_pretrained(tmp_path)
    llm = guided.load(tmp_path, **{} if device == "cuda" else {"device": "cpu", "dtype": dtype})
    assert (llm._engine.model.device.type, llm._engine.model.dtype) == (device, dtype)
    texts = write(llm)
    assert all(re.fullmatch(PATTERN, text) for text in texts)
    assert texts == plainly() or dtype != torch.float32
