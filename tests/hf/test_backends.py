"""The backend for transformers, beside whole forward passes with no cache."""

import copy
import functools
import gc
import weakref
from contextlib import ExitStack
from unittest import mock

import numpy as np
import pytest
import torch
import transformers

import guided
from guided.decoding.backend import Feed
from guided.hf import classify
from guided.hf.backends import caches, cuda, groups
from guided.hf.backends.model import ModelBackend, PromptBackend
from guided.hf.backends.packed import Grouped
from guided.hf.backends.traits import Reach
from random_models import (
    KINDS,
    PROMPTS,
    check_labels,
    counting,
    exercise,
    make_model,
    own_chances,
    own_output,
    tiny,
    tokenizer,
    whole_logits,
)

TEXT = guided.Regex("[a-z]{12}")
TOKENS = list(range(30, 60))


def check(model, seed=0, steps=8, **options):
    backend = ModelBackend(model)
    return exercise(backend, functools.partial(whole_logits, model), seed, steps, **options)


def last_logits(backend, sequence, tokens):
    return backend.score([Feed(sequence, tokens, [len(tokens) - 1])])[0]


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_of_model_gives_its_own_logits(name):
    if ModelBackend(tiny(name)).can_score(200):
        assert check(tiny(name))[1]
    else:
        check_labels(tiny(name))


def test_labels_after_a_prompt_that_is_past_the_trained_length():
    check_labels(tiny("long rotary"), PROMPTS[2] * 3)


@pytest.mark.parametrize("name", ["two kinds of layer", "two kinds of layer, eager"])
def test_long_feeds_that_grow_and_shrink_the_pool(name):
    assert all(check(tiny(name), steps=25, longest=200))


@pytest.mark.parametrize(
    "name", ["rotary", "learnt positions", "two kinds of layer", "layers that share keys", "chunks"]
)
def test_feeds_that_are_stacked_as_on_a_gpu(name, monkeypatch):
    monkeypatch.setattr(Grouped, "_on_cpu", groups.Prices(0, 64, stacked=0))
    with mock.patch.object(caches, "_attend_in_rows", wraps=caches._attend_in_rows) as attend:
        assert all(check(tiny(name), steps=12, longest=50))
    assert attend.called


def test_a_gpu_stacks_unrelated_sequences_but_reads_a_long_shared_prefix_once():
    def kinds(shared, counts):
        own = (np.r_[:shared, 10_000 + 300 * n : 10_300 + 300 * n] for n in range(len(counts)))
        parts = list(map(groups.Part, own, counts))
        found = groups.make_groups(parts, 30_000, Grouped._on_accelerator)
        return [type(group.view(Reach())) for group in found]

    assert kinds(0, [1, 3] * 30 + [300]) == [groups.Stack, groups.View]
    assert set(kinds(10_000, [1, 3] * 30)) == {groups.View}


def test_sequences_share_a_call_and_a_prefix_is_not_fed_again():
    backend = ModelBackend(model := tiny())
    backend.score([Feed(0, TOKENS, [])])
    assert [backend.share(0, n, 10 * n) for n in (1, 2)] == [10, 20]
    with counting(model) as calls:
        backend.score([Feed(0, [40], [0]), Feed(1, [41, 42, 43], [2]), Feed(2, [44, 45], [0])])
    assert calls == [6]


@pytest.mark.parametrize("name", ["rotary", "eager"])
def test_long_unrelated_sequences_do_not_attend_to_each_other_s_cells(name, monkeypatch):
    backend, widths, read = ModelBackend(tiny(name)), [], caches.Places.read
    for sequence in range(5):
        backend.score([Feed(sequence, TOKENS * 25, [])])

    def note(places, pool):
        widths.append((states := read(places, pool)).shape[2])
        return states

    monkeypatch.setattr(caches.Places, "read", note)
    backend.score([Feed(sequence, TOKENS, [0]) for sequence in range(4)])
    assert set(widths) == {26 * len(TOKENS)}


def test_memory_is_given_back():
    backend = ModelBackend(model := tiny())

    def cells():
        return max(map(len, backend._runner._cells._pools.values()))

    backend.score([Feed(0, TOKENS * 40, []), Feed(1, TOKENS, [])])
    assert cells() > 1200
    backend.truncate(0, 0)
    assert cells() < 200
    expected = whole_logits(model, [*TOKENS, 70])[-1]
    np.testing.assert_allclose(last_logits(backend, 1, [70]), expected, atol=1e-3)
    backend.truncate(1, 0)
    assert cells() == 0


@pytest.mark.parametrize("name", ["rotary", "eager", "linear attention"])
def test_running_out_of_memory_halfway_damages_nothing(name):
    backend = ModelBackend(model := tiny(name))
    last_logits(backend, 0, TOKENS)

    def fail(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    with model.model.layers[1].register_forward_pre_hook(fail), pytest.raises(MemoryError):
        backend.score([Feed(0, TOKENS * 9, [0])])
    tokens = [*TOKENS, 70]
    found = last_logits(backend, 0, tokens[backend.truncate(0, len(TOKENS)) :])
    np.testing.assert_allclose(found, whole_logits(model, tokens)[-1], atol=1e-3)


def train(model):
    model(ids := torch.tensor([TOKENS]), labels=ids).loss.backward()
    torch.optim.SGD(model.parameters(), lr=0.5).step()


CHANGES = {
    "a step of an optimizer": train,
    "a state dict": lambda model: model.load_state_dict(
        {name: 2 * each for name, each in model.state_dict().items()}, assign=True
    ),
    "a change through .data": lambda model: model.model.layers[0].mlp.up_proj.weight.data.mul_(3),
    "another dtype": lambda model: model.to(torch.float64),
    "training mode": lambda model: model.train(),
    "a hook that steers": lambda model: model.model.layers[0].mlp.register_forward_hook(
        lambda _, __, output: output + 5
    ),
}


@pytest.mark.parametrize("is_taken_over", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_nothing_is_kept_from_before_a_change(change, is_taken_over):
    backend = ModelBackend(model := copy.deepcopy(tiny()))
    backend.max_sequences = 1 if is_taken_over else 2
    last_logits(backend, 0, TOKENS)
    CHANGES[change](model)
    if is_taken_over:
        found = last_logits(backend, 0, TOKENS[backend.truncate(0, 20) :])
    else:
        assert backend.share(0, 1, 20) == 0
        found = last_logits(backend, 1, TOKENS)
    np.testing.assert_allclose(found, whole_logits(model, TOKENS)[-1], atol=1e-3)


def test_a_model_that_is_cast_before_its_first_call():
    backend = ModelBackend(model := copy.deepcopy(tiny("eager")))
    model.to(torch.float64)
    assert all(exercise(backend, functools.partial(whole_logits, model), 0, 4))


def test_a_model_that_counts_its_cache_s_columns_is_not_packed_even_if_it_is_not_known_to():
    model = make_model("xglm")
    model.config.model_type = "unknown"
    assert all(check(model))


def test_a_model_that_is_trained_between_calls():
    llm = guided.Model(model := copy.deepcopy(tiny()), tokenizer())
    texts = []
    for mode in torch.inference_mode, torch.enable_grad, torch.no_grad:
        with mode():
            texts.append(llm.generate(PROMPTS[2], TEXT, raw=True))
        assert texts[-1] == own_output(model, PROMPTS[2], TEXT)
        train(model)
    assert len(set(texts)) == 3


@pytest.mark.parametrize("name", ["rotary", "eager", "no position ids"])
def test_a_caller_s_autocast_applies_only_while_it_is_on(name):
    backend = ModelBackend(model := tiny(name))
    with torch.autocast("cpu", torch.bfloat16):
        rough = last_logits(backend, 0, TOKENS)
    assert 1e-3 < np.abs(rough - whole_logits(model, TOKENS)[-1]).max() < 1
    expected = whole_logits(model, [*TOKENS, 70])[-1]
    np.testing.assert_allclose(last_logits(backend, 0, [70]), expected, atol=1e-3)


def test_gradient_checkpointing_which_drops_the_cache():
    model = copy.deepcopy(tiny()).train()
    for layer in model.model.layers:  # The method that does this has two names.
        layer.gradient_checkpointing = True
        layer._gradient_checkpointing_func = lambda function, *arguments: function(*arguments)
    found = classify(model, tokenizer(), PROMPTS[0], ["Ada or Bo", "Oslo"], raw=True)
    expected = classify(tiny(), tokenizer(), PROMPTS[0], ["Ada or Bo", "Oslo"], raw=True)
    assert found == pytest.approx(expected, rel=1e-3)


def test_offloaded_weights(tmp_path):
    accelerate = pytest.importorskip("accelerate")
    places = {"model": "disk", "lm_head": "cpu"}
    model = accelerate.dispatch_model(copy.deepcopy(tiny()), places, offload_dir=tmp_path)
    assert model.device.type == "meta"
    assert all(exercise(ModelBackend(model), functools.partial(whole_logits, tiny()), 0, 8))


def test_the_adapters_of_a_peft_model():
    peft = pytest.importorskip("peft")
    config = peft.LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False, lora_alpha=64)
    model = peft.get_peft_model(copy.deepcopy(tiny()), config).eval()
    model.add_adapter("other", config)
    llm, texts = guided.Model(model.eval(), tokenizer()), []

    def write():
        texts.append(llm.generate(PROMPTS[2], TEXT, raw=True))
        assert texts[-1] == own_output(model, PROMPTS[2], TEXT)

    write()
    with counting(model.get_base_model()) as calls:
        llm.generate(PROMPTS[2], TEXT, raw=True, draft=False)
    assert calls[0] == 1
    model.set_adapter("other")
    write()
    with model.disable_adapter():
        write()
    assert len(set(texts)) == 3


def test_a_peft_model_that_adds_tokens_of_its_own():
    peft = pytest.importorskip("peft")
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3)
    model = peft.get_peft_model(copy.deepcopy(tiny()), config).eval()
    text = guided.Model(model, tokenizer()).generate(PROMPTS[2], TEXT, raw=True)
    assert text == own_output(model, PROMPTS[2], TEXT)
    check_labels(model)


def test_the_model_is_left_as_it_was_and_is_not_kept_alive():
    model = make_model("deepseek_v3", num_hidden_layers=1)
    before = model.config.to_dict(), [set(vars(each)) for each in model.modules()]
    check(model, steps=2)
    assert before == (model.config.to_dict(), [set(vars(each)) for each in model.modules()])
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("is_on", [True, False])
def test_overlapping_calls_leave_the_program_s_choice_of_attention_as_it_was(is_on):
    backends, first, second = torch.nn.attention.SDPBackend, ExitStack(), ExitStack()
    with torch.nn.attention.sdpa_kernel(
        [backends.EFFICIENT_ATTENTION, *[backends.CUDNN_ATTENTION] * is_on]
    ):
        for stack in first, second:
            stack.enter_context(cuda.without_cudnn_attention())
        first.close()
        assert not torch.backends.cuda.cudnn_sdp_enabled()
        second.close()
        assert torch.backends.cuda.cudnn_sdp_enabled() == is_on


def test_labels_after_an_image_whose_positions_have_three_axes():
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]}
    text = {"vocab_size": 330, "hidden_size": 32, "intermediate_size": 16, "num_hidden_layers": 2}
    text |= {"num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.3}
    eyes = {"depth": 1, "embed_dim": 16, "hidden_size": 32, "num_heads": 2, "patch_size": 2}
    config = transformers.Qwen2VLConfig(
        text_config=text | {"rope_parameters": rope}, vision_config=eyes, image_token_id=5
    )
    torch.manual_seed(0)
    model = transformers.Qwen2VLForConditionalGeneration(config).eval()
    model.generation_config = transformers.GenerationConfig(eos_token_id=2, pad_token_id=0)

    def inputs_for(side):
        ids = torch.tensor([[30, *[5] * side**2, 31, 32]])
        return {
            "input_ids": ids,
            "attention_mask": torch.ones_like(ids),
            "mm_token_type_ids": (ids == 5).int(),
            "pixel_values": torch.randn(4 * side**2, 24),
            "image_grid_thw": torch.tensor([[1, 2 * side, 2 * side]]),
        }

    backend = PromptBackend(model, inputs := inputs_for(3))
    first = last_logits(backend, 0, backend.tokens)
    model.generate(**inputs_for(2), max_new_tokens=1)  # It now remembers another prompt's offset.
    found = [first, *backend.score([Feed(0, [40, 41], [0, 1])])]
    script = iter([40, 41, 42])
    expected = model.generate(
        **inputs,
        max_new_tokens=3,
        prefix_allowed_tokens_fn=lambda *_: [next(script)],
        output_logits=True,
        return_dict_in_generate=True,
    ).logits
    np.testing.assert_allclose(found, torch.cat(expected), atol=1e-3)
    assert all(check(model))  # and text alone, after an image


@pytest.mark.slow
def test_a_model_that_reads_images_loads_with_its_processor_and_classifies():
    image = pytest.importorskip("PIL.Image").new("RGB", (32, 32), "red")
    name, labels = "HuggingFaceTB/SmolVLM-256M-Instruct", ["Red.", "Dark blue.", "Green."]
    engine = guided.load(name, device="cpu", dtype="float32")._engine
    model, processor = engine.model, engine.tokenizer
    processor.image_processor.do_image_splitting = False
    content = [{"type": "image", "image": image}, {"type": "text", "text": "What colour is it?"}]
    chat = [{"role": "user", "content": content}]
    found = guided.Model(model, processor).classify(chat, labels, describe=False)
    inputs = processor.apply_chat_template(
        chat, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
    )
    labels_ids = [processor.tokenizer.encode(" " + each) for each in labels]
    assert list(found.values()) == pytest.approx(own_chances(model, inputs, labels_ids), rel=5e-3)
    assert found["Red."] > 0.5
