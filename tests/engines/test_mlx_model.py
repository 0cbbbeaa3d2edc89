"""`guided.Model`, `guided.load` and `guided.mlx.generate` on MLX, against mlx-lm's own loop."""

import asyncio
import gc
import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import mlx.core as mx
import mlx.nn as nn
import mlx_lm
import pytest
from asks import MODEL, model_folder
from mlx.utils import tree_flatten
from mlx_lm.models.cache import make_prompt_cache
from mlx_lm.sample_utils import make_sampler
from mlx_lm.tokenizer_utils import TokenizerWrapper
from mlx_lm.utils import load_tokenizer
from mlx_models import tiny
from transformers import AutoTokenizer

import guided
from guided.mlx import LogitsProcessor, devices, generate

RECORD = guided.Regex(r'\{"name": "[a-z]{2,5}", "town": "(Oslo|Rome)", "age": [0-9]{2}\}')
SHARED = "Here are some instructions that every one of these prompts begins with, at some length. "
PROMPTS = [SHARED + ending for ending in ("One:", "And two:", "Then a third one:", "4")]


@pytest.fixture(scope="module")
def tokenizer():
    return load_tokenizer(model_folder())


def small(name="llama", **changes):
    return tiny(name, vocab_size=49152, **changes)


def own_loop(model, tokenizer, prompt, constraint=None, most=60):
    processors = [LogitsProcessor(constraint, tokenizer)] if constraint else []
    steps = mlx_lm.stream_generate(model, tokenizer, prompt, most, logits_processors=processors)
    return tokenizer.decode([step.token for step in steps], skip_special_tokens=True)


def free_texts(llm, prompts, most):
    results = llm.generate(prompts, raw=True, max_tokens=most, return_exceptions=True)
    return [getattr(each, "partial_text", each) for each in results]


def save(folder, model, **config):
    for each in Path(model_folder()).glob("tokenizer*"):
        shutil.copyfile(each, folder / each.name)
    (folder / "config.json").write_text(json.dumps(asdict(model.args) | config))
    mx.save_safetensors(str(folder / "model.safetensors"), dict(tree_flatten(model.parameters())))
    return folder


@pytest.mark.parametrize("name", ["llama", "gemma3_text", "qwen3_5"])
def test_greedy_output_is_that_of_the_own_loop(tokenizer, name):
    llm = guided.Model(model := small(name), tokenizer)
    llm._engine.loop.backend._is_gpu = True
    wanted = [own_loop(model, tokenizer, prompt, RECORD) for prompt in PROMPTS]
    assert llm.generate(PROMPTS, RECORD, raw=True) == wanted
    assert llm.generate(PROMPTS[1], RECORD, raw=True) == wanted[1]
    wanted = [own_loop(model, tokenizer, prompt, most=16) for prompt in PROMPTS[:2]]
    assert free_texts(llm, PROMPTS[:2], 16) == wanted


def test_so_it_is_with_a_real_model(engine):
    model, tokenizer, prompt = engine.model, engine.tokenizer, "Ann of Oslo:"
    llm, short = guided.Model(model, tokenizer), guided.Regex(r' \{"name": "[A-Za-z]{3}"\}')
    assert llm.engine == "mlx"
    assert llm.generate(prompt, short, raw=True) == own_loop(model, tokenizer, prompt, short)
    assert free_texts(llm, [prompt], 5) == [own_loop(model, tokenizer, prompt, most=5)]


def test_threads_and_tasks_get_what_one_caller_does(tokenizer):
    llm = guided.Model(model := small(), tokenizer)  # Its weights are still lazy.

    async def together():
        return await asyncio.gather(*(llm.agenerate(each, RECORD, raw=True) for each in PROMPTS))

    by_tasks = asyncio.run(together())
    with ThreadPoolExecutor(4) as pool:
        shared = pool.map(lambda each: llm.generate(each, RECORD, raw=True), PROMPTS)
        apart = pool.map(lambda each: generate(model, tokenizer, each, RECORD, raw=True), PROMPTS)
        assert list(shared) == list(apart) == by_tasks
    assert by_tasks[0] == own_loop(model, tokenizer, PROMPTS[0], RECORD)


def test_new_weights_are_used_at_once(tokenizer):
    llm, other = guided.Model(model := small(), tokenizer), small(seed=1)
    labels = ["yes", "no", "not at all"]
    before = llm.classify(PROMPTS[0], labels, raw=True)
    model.update(other.parameters())
    wanted = guided.Model(other, tokenizer).classify(PROMPTS[0], labels, raw=True)
    assert llm.classify(PROMPTS[0], labels, raw=True) == pytest.approx(wanted, abs=1e-4) != before


def test_prompts_are_the_same_with_or_without_the_wrapper():
    plain = AutoTokenizer.from_pretrained(model_folder())
    plain.chat_template += "{% if enable_thinking is defined %}{{ enable_thinking }}{% endif %}"
    wrapper, fed = TokenizerWrapper(plain, eos_token_ids=[0]), []
    chat = [{"role": "user", "content": "Hi"}]
    assert wrapper.apply_chat_template(chat, tokenize=False).endswith("False")
    for each, ends in (wrapper, (0, 2)), (plain, (2,)):
        llm = guided.Model(small(), each)
        assert llm._engine.target.vocabulary.eos_token_ids == ends
        llm.generate(chat, guided.Regex("[ab]"), describe=False)
        fed += llm._engine.loop.prefixes.held.values()
    wanted = plain.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
    assert fed == [wanted, wanted]


def test_options_go_to_the_own_loop(tokenizer):
    model, seen = small(head_dim=32), []

    def ask(**options):
        return generate(model, tokenizer, "A", RECORD, raw=True, **options)

    cache = make_prompt_cache(model)
    watchers = [lambda tokens, logits: seen.append(len(tokens)) or logits]
    assert ask() == ask(prompt_cache=cache, logits_processors=watchers) == ask(draft_model=model)
    assert seen[:2] == [1, 2] and cache[0].offset > 1 and len(watchers) == 1
    assert json.loads(ask(sampler=make_sampler(1.0), kv_bits=8, kv_group_size=32))["town"]
    for options in {}, {"prefill_step_size": 8}:
        with pytest.raises(guided.IncompleteOutputError, match="3 tokens: raise max_tokens"):
            ask(max_tokens=3, **options)
    with pytest.raises(guided.GenerationError, match="overruled the mask"):
        ask(sampler=lambda _: mx.array([500]))
    with pytest.raises(guided.GuidedError, match="takes no temperature"):
        ask(temperature=1)


def test_generate_keeps_nothing(tokenizer):
    mx.eval((model := small()).state)
    gc.collect()
    before = len(devices._wired_for)
    generate(model, tokenizer, "A", RECORD, raw=True)
    assert len(devices._wired_for) == before  # Its backend is gone, with no wait for the collector.


def test_the_context_ends_an_output(tokenizer):
    model = small(max_position_embeddings=8)
    with pytest.raises(guided.IncompleteOutputError, match="8 positions are full"):
        generate(model, tokenizer, "A", RECORD, raw=True, max_tokens=None)
    with pytest.raises(guided.GuidedError, match="not a text model"):
        guided.Model(nn.Linear(2, 2), tokenizer)


@pytest.mark.parametrize(
    ("stored", "bits", "asked", "used"),
    [
        ("bfloat16", None, None, "bfloat16"),
        ("float16", None, None, "float32"),
        ("bfloat16", 4, None, "float32"),
        ("float32", None, mx.bfloat16, "bfloat16"),
    ],
)
def test_load_picks_a_dtype(tmp_path, capfd, stored, bits, asked, used):
    model = small(bits=bits)
    model.set_dtype(getattr(mx, stored))
    quantization = {"group_size": 32, "bits": bits} if bits else None
    folder = save(tmp_path, model, quantization=quantization, eos_token_id=[0, 2])
    capfd.readouterr()
    llm = guided.load(folder, device="cpu", dtype=asked)
    assert llm._engine.loop.backend._runner.dtype == getattr(mx, used)
    assert llm._engine.target.vocabulary.eos_token_ids == (0, 2)
    assert capfd.readouterr() == ("", "")


def test_load_says_what_is_wrong(tmp_path):
    def refused(match, source=tmp_path, **options):
        with pytest.raises(guided.GuidedError, match=match):
            guided.load(source, engine="mlx", **options)

    refused("has no config.json")
    refused("dtype must be one of", dtype="int4")
    refused("device must be 'cpu' or 'gpu'", device="tpu")
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    refused("takes a folder or a Hub name", tmp_path / "own.py")
    refused("running a custom module", save(tmp_path, tiny("llama"), model_file="own.py"))
    assert not (tmp_path / "ran").exists()
    refused("unheard_of not supported", save(tmp_path, tiny("llama"), model_type="unheard_of"))


def test_the_command_line_writes_only_the_output():
    command = [sys.executable, "-m", "guided", "generate", "--engine", "mlx", "--model", MODEL]
    flags = ["--quiet", "--raw", "--regex", "[0-9]{2}", "It was 19"]
    done = subprocess.run([*command, *flags], capture_output=True, text=True, check=True)
    assert re.fullmatch("[0-9]{2}\n", done.stdout) and not done.stderr
