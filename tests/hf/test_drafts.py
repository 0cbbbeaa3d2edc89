"""Drafts change how often the model is called, and nothing else."""

import collections
import contextlib
import functools
import inspect
import itertools
import math

import pytest
import torch
import transformers

import guided
from guided.hf import IncompleteOutputError, generate, lookahead
from guided.hf.jobs import prepare
from guided.hf.runs import run_model
from models import FLAN_T5, SMOLLM, load_model, load_tokenizer

SCHEMA = guided.JsonSchema(
    {
        "properties": {
            "first_name": {"type": "string", "maxLength": 12},
            "age_in_years": {"type": "integer", "minimum": 0, "maximum": 120},
            "home_town": {"enum": ["Oslo", "Lisbon", "Cape Town"]},
        },
        "type": "object",
        "required": ["first_name", "age_in_years", "home_town"],
    },
    whitespace="",
)
PROMPTS = [
    "Ada is 36, from Oslo.",
    "Bo, 7.",
    "It is said that Kim, who is 101, likes Lisbon a lot.",
]
LLAMA = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 8,
}
LINEAR = {f"linear_{part}": 8 for part in ("key_head_dim", "value_head_dim")}
LINEAR |= {"linear_num_key_heads": 1, "linear_num_value_heads": 1}
LONG_ROPE = {"rope_type": "dynamic", "factor": 4.0, "rope_theta": 1e4}
_PARAMETERS = inspect.signature(transformers.LlamaForCausalLM.forward).parameters
CACHE = "cache" if "cache" in _PARAMETERS else "past_key_values"
RECORDS_STATES = hasattr(transformers.DynamicCache, "get_recurrent_states_to_keep")
PLAIN_ROPE = {"rope_type": "default", "rope_theta": 1e4}
MODELS = {
    "rotary": ("llama", LLAMA),
    "learnt positions": ("gpt2", {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 60}),
    "sliding window": ("mistral", {**LLAMA, "sliding_window": 6}),
    "no position ids": ("bloom", {"hidden_size": 16, "n_layer": 2, "n_head": 2}),
    "linear attention": (
        "qwen3_5_text",
        {**LLAMA, **LINEAR, "layer_types": ["linear_attention", "full_attention"]},
    ),
    "changing rotary": (
        "llama",
        {**LLAMA, "max_position_embeddings": 45, "rope_parameters": LONG_ROPE},
    ),
    "changing rotary in one type of layer": (
        "gemma3_text",
        {
            **LLAMA,
            "max_position_embeddings": 45,
            "layer_types": ["sliding_attention", "full_attention"],
            "rope_parameters": {"full_attention": LONG_ROPE, "sliding_attention": PLAIN_ROPE},
        },
    ),
    "layers with no attention": (
        "nemotron_h",
        {**LLAMA, "layers_block_type": ["attention", "mlp"]},
    ),
    "a window that is not in the mask": (
        "moshi",
        {**LLAMA, "ffn_dim": 16, "sliding_window": 6},
    ),
    "one token a call": (
        "prophetnet",
        {"hidden_size": 16, "decoder_ffn_dim": 16, "num_decoder_layers": 1, "pad_token_id": 0},
    ),
    "a learnt prefix": (
        "cpmant",
        {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "dim_ff": 16},
    ),
}


@functools.cache
def tokenizer():
    """Small, so that a step is quick."""
    texts = [*PROMPTS, '{"first_name":"Ada","age_in_years":36,"home_town":"Oslo"}'] * 2
    return load_tokenizer(SMOLLM).train_new_from_iterator(texts, 330, show_progress=False)


@functools.cache
def tiny(name="rotary"):
    kind, sizes = MODELS[name]
    ids = {"eos_token_id": tokenizer().eos_token_id, "bos_token_id": None, "pad_token_id": None}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(tokenizer()), initializer_range=0.5, **ids | sizes
    )
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


@contextlib.contextmanager
def counting(model):
    calls = []
    with model.register_forward_hook(lambda *_: calls.append(None)):
        yield calls


class Witness(transformers.LogitsProcessor):
    """A processor and a streamer that notes all that it is shown of running rows."""

    def __init__(self, stop):
        self.stop, self.ids, self.scores, self.streamed = stop, [], [], []

    def __call__(self, input_ids, scores):
        self.ids.append(input_ids.tolist())
        new = input_ids[:, len(self.ids[0][0]) :]
        self.scores.append(scores[~(new == self.stop).any(dim=1)].clone())
        return scores

    def put(self, tokens):
        self.streamed.append(tokens.tolist())

    def end(self):
        self.streamed.append(None)


def watch(model, prompts, constraint=SCHEMA, draft=True, budget=False, words=None, **settings):
    words = words or tokenizer()
    witness = Witness(words.eos_token_id)
    settings = {"max_new_tokens": 80, **settings, "logits_processor": [witness]}
    if settings.get("num_beams", 1) == 1:
        settings["streamer"] = witness
    torch.manual_seed(1)
    with counting(model) as calls:
        run = run_model(
            *prepare(model, words, prompts, constraint, budget, draft, False, settings, raw=True)
        )
    return run, witness, len(calls)


def compare(model, prompts, *arguments, **settings):
    """The model's calls with drafts and without, once the runs are seen to be the same."""
    plain, expected, plain_calls = watch(model, prompts, *arguments, draft=False, **settings)
    for _ in range(2):  # The second knows the layout.
        run, witness, calls = watch(model, prompts, *arguments, **settings)
        assert run.outputs == plain.outputs
        assert (witness.ids, witness.streamed) == (expected.ids, expected.streamed)
        torch.testing.assert_close(witness.scores, expected.scores, atol=2e-3, rtol=0)
    return calls, plain_calls


@pytest.fixture(autouse=True)
def cheap_tokens(monkeypatch):
    """Size drafts as if a longer call cost nothing more, and not by this machine's clock."""
    monkeypatch.setattr(
        guided.CallCosts, "best_length", lambda _, chances: max(map(len, chances)) + 1
    )


@pytest.mark.parametrize(
    "name, drafts_one, drafts_many",
    [
        ("rotary", True, True),
        ("learnt positions", True, True),
        ("sliding window", True, False),
        ("no position ids", True, False),
        ("linear attention", RECORDS_STATES, False),
        ("changing rotary", False, False),
        ("changing rotary in one type of layer", False, False),
        ("a window that is not in the mask", False, False),
        ("one token a call", False, False),
        ("a learnt prefix", False, False),
    ],
)
def test_each_kind_of_model_writes_the_same(name, drafts_one, drafts_many):
    for prompts, drafts in (PROMPTS[0], drafts_one), (PROMPTS, drafts_many):
        calls, plain_calls = compare(tiny(name), prompts)
        assert calls < plain_calls if drafts else calls == plain_calls


@pytest.mark.parametrize("prompts", [PROMPTS[0], PROMPTS], ids=["one", "batch"])
@pytest.mark.parametrize(
    "settings",
    [
        {"do_sample": True, "temperature": 1.5, "top_p": 0.9},
        {"do_sample": True, "num_return_sequences": 2},
        {"repetition_penalty": 3.0},
        {"stop_strings": ["age_"]},
        {"stop_strings": ["age_"], "pad_token_id": 40},
        {"max_new_tokens": 11},
        {"max_new_tokens": 1},
        {"max_new_tokens": 2},
        {"max_new_tokens": 30, "budget": True},
    ],
    ids=str,
)
def test_the_settings_of_a_call_keep_their_effect(prompts, settings):
    calls, plain_calls = compare(tiny(), prompts, **settings)
    assert calls <= plain_calls


@pytest.mark.parametrize("prompts", [PROMPTS[:1], PROMPTS], ids=["one", "batch"])
def test_a_cache_that_also_holds_an_image(prompts):
    eyes = {**LLAMA, "num_hidden_layers": 1, "image_size": 8, "patch_size": 4}
    config = transformers.GitConfig(
        vision_config=eyes, vocab_size=len(tokenizer()), initializer_range=0.5, **LLAMA
    )
    torch.manual_seed(0)
    model = transformers.GitForCausalLM(config).eval()
    compare(model, prompts, pixel_values=torch.randn(len(prompts), 3, 8, 8), max_new_tokens=30)


@pytest.mark.parametrize("prompts", [PROMPTS[:1], PROMPTS], ids=["one", "batch"])
def test_layers_that_are_skipped_without_an_image(prompts):
    config = transformers.MllamaTextConfig(
        vocab_size=len(tokenizer()),
        initializer_range=0.5,
        pad_token_id=0,
        eos_token_id=tokenizer().eos_token_id,
        cross_attention_layers=[1],
        **LLAMA | {"num_hidden_layers": 3},
    )
    torch.manual_seed(0)
    compare(transformers.MllamaForCausalLM(config).eval(), prompts, max_new_tokens=30)


def test_layers_that_keep_nothing():
    compare(tiny("layers with no attention"), PROMPTS[0], max_new_tokens=20)


def test_a_cache_that_the_caller_has_begun():
    model, ids = tiny(), torch.tensor([tokenizer().encode(PROMPTS[0])])
    runs = []
    for draft in False, True:
        cache = transformers.DynamicCache(config=model.config)
        with torch.no_grad():
            model(ids[:, :3], **{CACHE: cache})
        runs.append(watch(model, PROMPTS[0], draft=draft, **{CACHE: cache}))
    (plain, _, plain_calls), (run, _, calls) = runs
    assert run.outputs == plain.outputs and calls < plain_calls


def test_guidance_calls_the_model_by_itself():
    calls, plain_calls = compare(tiny(), PROMPTS[0], guidance_scale=1.5)
    assert calls < plain_calls


@pytest.mark.parametrize(
    "settings",
    [
        {"num_beams": 2},
        {"use_cache": False},
        {"cache_implementation": "static"},
        {"prompt_lookup_num_tokens": 3},
        {"prefill_chunk_size": 4},
        {"output_hidden_states": True, "return_dict_in_generate": True},
    ],
    ids=str,
)
def test_where_drafts_cannot_apply_it_runs_plainly(settings):
    (plain, _, plain_calls), (run, _, calls) = (
        watch(tiny(), PROMPTS[0], draft=draft, **settings) for draft in (False, True)
    )
    assert (run.outputs, calls) == (plain.outputs, plain_calls)


def test_rows_with_different_constraints_and_a_free_one():
    constraints = [SCHEMA, None, guided.Regex("Kim likes [a-c]{3}, and Lisbon")]
    compare(tiny(), PROMPTS, constraints, max_new_tokens=40)


@pytest.mark.parametrize("settings", [{}, {"do_sample": True}], ids=str)
def test_a_row_that_is_far_ahead_waits_and_comes_back(monkeypatch, settings):
    monkeypatch.setattr(lookahead, "_MAX_KEPT_BYTES", 2 * 4 * 3 * len(tokenizer()))
    constraints = [SCHEMA, guided.Regex("[a-z]{30}"), guided.Regex("(Ada is 36, ){4}[a-z]{9}")]
    compare(tiny(), PROMPTS, constraints, **settings)


@pytest.mark.parametrize("name", ["rotary", "sliding window"])
def test_the_caller_s_cache_ends_as_it_would_without_drafts(name):
    caches = [transformers.DynamicCache(config=tiny(name).config) for _ in range(2)]
    for cache, draft in zip(caches, (False, True), strict=True):
        watch(tiny(name), PROMPTS[0], draft=draft, stop_strings=["age_"], **{CACHE: cache})
    for plain, drafted in zip(*(cache.layers for cache in caches), strict=True):
        torch.testing.assert_close((plain.keys, plain.values), (drafted.keys, drafted.values))
        assert not getattr(drafted, "record_past", False)


def test_sampling_keeps_the_masked_model_s_distribution():
    model, words = tiny(), tokenizer()
    index = guided.compile(
        constraint := guided.Regex("[~|]{3}"), guided.Vocabulary.from_tokenizer(words)
    )
    prompt, temperature, count = "~|~|~|~|", 4.0, 3000

    def chance(text):
        ids, matcher, product = words.encode(prompt), index.matcher(), 1.0
        for token in map(words.convert_tokens_to_ids, text):
            with torch.no_grad():
                logits = model(torch.tensor([ids])).logits[:, -1].float() / temperature
            matcher.fill_bitmask(bitmask := guided.allocate_bitmask(1, len(words)))
            guided.apply_bitmask(logits, bitmask)
            product *= float(logits.softmax(dim=1)[0, token])
            ids.append(token)
            matcher.advance(token)
        return product

    memory = guided.DraftMemory(share_values=True)
    sampling = {
        "do_sample": True,
        "temperature": temperature,
        "top_k": 0,
        "draft": memory,
        "raw": True,
    }
    torch.manual_seed(0)
    seen = collections.Counter(
        text
        for _ in range(count // 50)
        for text in generate(model, words, prompt, constraint, num_return_sequences=50, **sampling)
    )
    right, judged = map(sum, zip(*memory.acceptance.values(), strict=True))
    assert 100 < right < judged - 100
    expected = {"".join(each): count * chance(each) for each in itertools.product("~|", repeat=3)}
    assert math.isclose(sum(expected.values()), count, rel_tol=1e-4)
    chi_square = sum((seen[text] - mean) ** 2 / mean for text, mean in expected.items())
    assert chi_square < 24.3  # the 99.9th percentile, for 7 degrees of freedom


def test_a_trained_model_needs_under_half_the_calls():
    schema = guided.JsonSchema(SCHEMA.schema)
    chat = [{"role": "user", "content": "As JSON: Ada is 36 years old, and lives in Cape Town."}]
    calls, plain_calls = compare(load_model(SMOLLM), chat, schema, words=load_tokenizer(SMOLLM))
    assert 2 * calls < plain_calls


def test_an_encoder_decoder():
    constraint = guided.Regex(r"The capital of France is (Paris|Lyon), and that is all\.")
    words = load_tokenizer(FLAN_T5)
    calls, plain_calls = compare(load_model(FLAN_T5), "Capital?", constraint, words=words)
    assert calls < plain_calls


def test_an_output_that_is_cut_off_is_still_an_error():
    with pytest.raises(IncompleteOutputError):
        generate(tiny(), tokenizer(), PROMPTS, SCHEMA, max_new_tokens=9)


def test_draft_must_be_a_switch_or_a_memory():
    with pytest.raises(guided.GuidedError, match="draft must be True, False or"):
        generate(tiny(), tokenizer(), PROMPTS, SCHEMA, draft=8)
