"""The MLX backend against whole passes with no cache, on tiny models with random weights."""

import gc
import threading

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest
from mlx_lm.models import llama
from mlx_lm.tuner.utils import linear_to_lora_layers
from mlx_models import WIDTH, WINDOW, check_backend, tiny, whole_pass

from guided import GuidedError
from guided.decoding.backend import Feed
from guided.mlx import devices, keys
from guided.mlx.backend import MlxBackend

WITH_DRAFTS = """
    llama qwen3 qwen3_moe gpt2 phi3 gemma2 gemma3_text gemma3n gemma4 gpt_oss llama4 ministral3
    deepseek_v32 afm7 gpt_bigcode
""".split()  # noqa: SIM905
RECURRENT = "mamba mamba2 qwen3_5 lfm2 nemotron_h recurrent_gemma longcat_flash_ngram".split()  # noqa: SIM905


@pytest.fixture(autouse=True)
def _small_buffers(monkeypatch):
    monkeypatch.setattr(keys, "STEP", 4)


def as_on_a_gpu(model):
    """It then pads freely, and looks ahead."""
    backend = MlxBackend(model, mx.cpu)
    backend._is_gpu = True
    return backend


def watch(monkeypatch, kind):
    """Gives the shapes of what modules of this kind are called with."""
    shapes, call = [], kind.__call__

    def watched(self, given, *rest, **options):
        shapes.append(given.shape)
        return call(self, given, *rest, **options)

    monkeypatch.setattr(kind, "__call__", watched)
    return shapes


def feed_each(backend, *lengths):
    return backend.score([Feed(n, [n + 1] * size, [size - 1]) for n, size in enumerate(lengths)])


@pytest.mark.parametrize("name", [*WITH_DRAFTS, *RECURRENT])
def test_any_order_of_calls_gives_the_logits_of_whole_passes(name):
    backend = as_on_a_gpu(model := tiny(name))
    assert bool(backend.max_draft) == (name in WITH_DRAFTS)
    assert check_backend(backend, model, seed=0, steps=14) > 0


@pytest.mark.parametrize("seed", [1, 2])
def test_a_quantised_model_on_a_cpu(seed):
    model = tiny("llama", bits=4)
    assert check_backend(MlxBackend(model, mx.cpu), model, seed, steps=20) == 1


def test_a_model_that_reads_the_insides_of_its_cache_keeps_that_cache():
    class Curious(llama.Model):
        def __call__(self, inputs, cache=None):
            assert cache is None or cache[0].size() >= 0
            return super().__call__(inputs, cache)

    model = tiny("llama")
    model.__class__ = Curious
    assert check_backend(as_on_a_gpu(model), model, seed=3, steps=14) == 1


def test_a_window_goes_back_only_as_far_as_it_has_keys():
    backend = MlxBackend(tiny("gemma3_text"), mx.cpu)
    for _ in range(8):
        feed_each(backend, WINDOW)
    assert backend.share(0, 1, 7 * WINDOW) == 7 * WINDOW
    assert backend.share(0, 2, 2 * WINDOW) == backend.truncate(0, 2 * WINDOW) == 0


def test_short_feeds_share_a_pass_and_a_prefill_has_its_own(monkeypatch):
    backend = as_on_a_gpu(tiny("llama"))
    feed_each(backend, 5, 9, 7, 3)
    passes, products = watch(monkeypatch, llama.LlamaModel), watch(monkeypatch, nn.Linear)
    feed_each(backend, 1, 3, 200, 2)
    assert passes == [(3, 3), (1, 200)]
    assert products[-1][:2] == (1, 1)  # The head sees only the scored place.


def test_padding_never_passes_the_last_position():
    backend = as_on_a_gpu(model := tiny("gpt2", n_positions=16))
    assert backend.context == 16
    feed_each(backend, 15, 2, 2)
    np.testing.assert_allclose(
        feed_each(backend, 1, 4, 4)[0], whole_pass(model, [1] * 16)[-1], atol=1e-4
    )


@pytest.mark.parametrize(("name", "rows"), [("llama", 1), ("gemma3_text", 3)])
def test_looking_ahead_changes_no_logits(monkeypatch, name, rows):
    monkeypatch.setattr(keys, "STEP", 32)
    backend = as_on_a_gpu(model := tiny(name))
    held, early = {n: [n + 1] * (n + 2) for n in range(rows)}, 0
    logits = backend.score([Feed(n, tokens, [len(tokens) - 1]) for n, tokens in held.items()])
    for step in range(50):
        guess = backend._places[0].batch.guess
        early += guess is not None and guess.logits is not None
        for n, row in zip(held, logits, strict=True):
            held[n].append((int(row.argmax()) + (step == 14 and n == 0)) % WIDTH)
        if step == 27:
            del held[0][backend.truncate(0, len(held[0]) - 2) : -1]
        logits = backend.score([Feed(n, tokens[-1:], [0]) for n, tokens in held.items()])
        wanted = [whole_pass(model, tokens)[-1] for tokens in held.values()]
        np.testing.assert_allclose(logits, wanted, atol=1e-3)
    assert early > 10


def _adapt(model):
    linear_to_lora_layers(model, 1, {"rank": 2, "scale": 1.0, "dropout": 0.0})


def _add_in_place(model):
    model.model.norm.weight += 1


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.update(tiny("llama", seed=1).parameters()),
        lambda model: model.load_weights([("model.norm.weight", mx.ones(32))], strict=False),
        lambda model: model.set_dtype(mx.bfloat16),
        lambda model: setattr(model.layers[0].self_attn, "scale", 2.0),
        lambda model: nn.quantize(model, group_size=32),
        _adapt,
        _add_in_place,
    ],
)
def test_nothing_is_shared_once_the_weights_change(change):
    backend = MlxBackend(model := tiny("llama"), mx.cpu)
    feed_each(backend, 8)
    change(model)
    assert backend.share(0, 1, 4) == backend.truncate(0, 4) == 0
    feed_each(backend, 8)
    assert backend.share(0, 1, 4) == 4


def test_running_out_of_memory_loses_no_other_sequence(monkeypatch):
    backend = as_on_a_gpu(model := tiny("llama"))
    feed_each(backend, 4, 4, 4)
    feed_each(backend, 1, 1, 1)

    def refuse(*_, **__):
        raise RuntimeError("[metal::malloc] Attempting to allocate 99 bytes")

    with monkeypatch.context() as patch, pytest.raises(MemoryError, match="99 bytes"):
        patch.setattr(nn.RMSNorm, "__call__", refuse)
        feed_each(backend, 1, 1)
    assert [backend.truncate(n, 5) for n in range(3)] == [0, 0, 5]
    np.testing.assert_allclose(
        backend.score([Feed(2, [3], [0])])[0], whole_pass(model, [3] * 6)[-1], atol=1e-4
    )


def test_memory_is_given_back():
    def used():
        mx.synchronize(devices._streams[mx.cpu])
        return mx.get_active_memory()

    gc.collect()
    backend = as_on_a_gpu(tiny("llama"))
    before = used()
    feed_each(backend, *[200] * 8)
    feed_each(backend, *[1] * 8)
    most = used() - before
    assert [backend.truncate(n, 0) for n in range(1, 8)] == [0] * 7
    assert used() - before < most / 6
    assert backend.truncate(0, 10) == 10
    assert used() - before < most / 50


def test_memory_is_wired_while_a_backend_lives(monkeypatch):
    limits = [0]
    monkeypatch.setattr(devices, "_wired_for", [])
    monkeypatch.setattr(mx, "device_info", lambda: {"max_recommended_working_set_size": 9})
    monkeypatch.setattr(mx, "set_wired_limit", lambda limit: limits.append(limit) or limits[-2])
    backends = [MlxBackend(tiny("llama"), mx.cpu) for _ in range(2)]
    del backends[0]
    assert limits[-1] == 9
    del backends[0]
    assert limits[-1] == 0


def test_weights_that_another_thread_left_lazy_are_named():
    backend = MlxBackend(model := tiny("llama"), mx.cpu)
    thread = threading.Thread(target=model.set_dtype, args=[mx.bfloat16])
    thread.start()
    thread.join()
    with pytest.raises(GuidedError, match=r"call mx.eval\(model.state\)"):
        feed_each(backend, 1)


def test_a_token_that_the_model_lacks_is_refused():
    with pytest.raises(GuidedError, match="is this its tokenizer"):
        MlxBackend(tiny("llama"), mx.cpu).score([Feed(0, [WIDTH], [0])])
