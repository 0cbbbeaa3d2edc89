"""Mistral's tool calls, which vLLM asks for as a grammar in llguidance's dialect."""

import json
from importlib import resources

import jsonschema
import pytest
import torch
from cases import TOOL, WEATHER
from mistral_common.tokens.tokenizers.base import SpecialTokens
from servers import serve
from transformers import MistralConfig, MistralForCausalLM

SPECIAL = [each.value for each in SpecialTokens]
SIZE = 1000


@pytest.fixture(scope="module")
def mistral(tmp_path_factory):
    """Random weights, and the start of a real Tekken vocabulary in a version that has grammars."""
    folder = tmp_path_factory.mktemp("mistral")
    tekken = json.loads(
        resources.files("mistral_common").joinpath("data/tekken_240718.json").read_bytes()
    )
    tekken["config"] |= {
        "version": "v13",
        "default_vocab_size": SIZE,
        "default_num_special_tokens": 50,
    }
    tekken["vocab"] = tekken["vocab"][: SIZE - 50]
    tekken["special_tokens"] = [
        {"rank": rank, "token_str": name, "is_control": True} for rank, name in enumerate(SPECIAL)
    ]
    (folder / "tekken.json").write_text(json.dumps(tekken))
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1, "sliding_window": None}
    config = MistralConfig(vocab_size=SIZE, max_position_embeddings=512, **sizes, **heads)
    torch.manual_seed(0)
    MistralForCausalLM(config).save_pretrained(folder)
    flags = ["--tokenizer-mode", "mistral", "--tool-call-parser", "mistral", "--guided-budget"]
    with serve(str(folder), flags, tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.mark.parametrize(
    "choice", ["auto", "required", {"type": "function", "function": {"name": "weather"}}], ids=str
)
def test_tool_calls(mistral, choice):
    bias = {SPECIAL.index("[TOOL_CALLS]"): 20}
    options = {"tools": [TOOL], "tool_choice": choice, "parallel_tool_calls": False}
    (answer,) = mistral.chat(max_tokens=60, seed=1, logit_bias=bias, **options).choices
    (call,) = answer.message.tool_calls
    assert call.function.name.strip() == "weather"
    jsonschema.validate(json.loads(call.function.arguments), WEATHER)


def test_guided_serves_a_response_format(mistral):
    """llguidance refuses `uniqueItems`."""
    schema = {"type": "array", "items": {"enum": [1, 2]}, "uniqueItems": True, "minItems": 2}
    wanted = {
        "type": "json_schema",
        "json_schema": {"name": "pair", "schema": schema, "strict": True},
    }
    (answer,) = mistral.chat(max_tokens=30, seed=1, response_format=wanted).choices
    assert sorted(json.loads(answer.message.content)) == [1, 2]
