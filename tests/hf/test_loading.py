"""`guided.load`, with transformers."""

import copy
import re

import numpy as np
import pytest
import torch

import guided
from guided import pretrained
from guided.pretrained import devices, prepacking
from random_models import PROMPTS, make_model, own_output, tiny, tokenizer, whole_logits

CPU, GPU = torch.device("cpu"), torch.device("cuda")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("model")
    copy.deepcopy(tiny()).to(torch.bfloat16).save_pretrained(path)
    tokenizer().save_pretrained(path)
    return path


@pytest.mark.parametrize("dtype", ["float32", torch.float32, "bfloat16"], ids=str)
def test_it_loads_in_the_dtype_that_is_named(folder, dtype):
    llm = guided.load(folder, engine="transformers", device="cpu", dtype=dtype)
    assert str(llm._engine.model.dtype).endswith(str(dtype))
    text = guided.Regex("[a-z]")
    assert llm.generate(PROMPTS[0], text, raw=True) == own_output(tiny(), PROMPTS[0], text)


@pytest.mark.parametrize("is_native", [False, True])
def test_a_cpu_gets_bfloat16_only_if_it_has_it(folder, is_native, monkeypatch):
    features = {"avx512_f": True, "avx512_bf16": is_native}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features, raising=False)
    model = guided.load(folder, engine="transformers", device="cpu")._engine.model
    assert model.dtype == (torch.bfloat16 if is_native else torch.float32)


@pytest.mark.parametrize(
    ("stored", "device", "has_bfloat16", "expected"),
    [
        (torch.float32, CPU, True, torch.float32),
        (None, CPU, True, torch.float32),
        (torch.float16, CPU, True, torch.bfloat16),
        (torch.float16, GPU, True, torch.float16),
        (torch.float32, GPU, False, torch.float32),
        (torch.bfloat16, GPU, True, torch.bfloat16),
        (torch.bfloat16, GPU, False, torch.float16),
    ],
)
def test_the_dtype_suits_the_device(stored, device, has_bfloat16, expected, monkeypatch):
    monkeypatch.setattr(devices, "has_bfloat16", lambda _: has_bfloat16)
    assert devices.pick_dtype(stored, device) == expected


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("missing", {}, "there is no such folder"),
        ("model.gguf", {}, "a GGUF file needs the engine llama.cpp"),
        ("config.json", {}, "takes a folder or a Hub name, not a file"),
        (".", {"dtype": "int8"}, "dtype must be one of float32, bfloat16, float16, not 'int8'"),
        (".", {"device": "abacus"}, "cannot use the device 'abacus'"),
    ],
)
def test_a_mistake_is_named_before_any_weights_load(folder, source, options, message, monkeypatch):
    monkeypatch.delattr(pretrained, "load_model")
    with pytest.raises(guided.GuidedError, match=re.escape(message)):
        guided.load(folder / source, engine="transformers", **options)


def test_a_name_that_the_hub_cannot_have():
    with pytest.raises(guided.GuidedError, match="cannot load the model 'no such model'"):
        guided.load("no such model", engine="transformers")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("kind", ["qwen2", "mamba"])
def test_prepacked_weights_give_the_same_logits(kind, dtype, monkeypatch):
    """The first has biases, and the second reads its layers' weights."""
    monkeypatch.setattr(prepacking, "_SMALLEST", 0)
    model, tokens = make_model(kind).to(dtype), list(range(30, 40))
    expected = whole_logits(model, tokens)
    prepacking.prepack(model)
    if type(model.lm_head) is torch.nn.Linear:
        pytest.skip("this CPU has no such kernels")
    error = np.abs(whole_logits(model, tokens) - expected).mean() / expected.std()
    assert error < (1e-4 if dtype == torch.float32 else 0.05)
