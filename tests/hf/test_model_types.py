"""Every type of causal language model in transformers, with tiny random weights."""

import functools

import pytest
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

import guided
from guided.hf import generate
from guided.hf.backends.model import ModelBackend
from random_models import (
    PROMPTS,
    cheap_tokens,
    check_labels,
    counting,
    exercise,
    make_model,
    own_output,
    tokenizer,
    whole_logits,
)

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

TEXT = guided.Regex("(Ada is [0-9], ){2}[a-z]{3}")
# These run in transformers' own loop, with no drafts.
OUTSIDE = """big_bird cpmant doge megatron-bert minimax moshi openai-gpt prophetnet recurrent_gemma
    reformer rembert roformer rwkv xlm xlnet zamba zaya"""
# These have drafts, and a call for each sequence. All others share a call.
SEPARATE = """axk2 bailing_hybrid bamba bart bigbird_pegasus blenderbot blenderbot-small bloom
    deepseek_v32 deepseek_v4 dory falcon_h1 falcon_mamba git glm_moe_dsa gpt_neo granitemoehybrid
    hy_v4 inkling2_loop_text inkling2_text inkling_text jamba kimi_linear kolibri1_1 lara_mini lfm2
    lfm2_moe lfm3 llama4 llama4_text mamba mamba2 marian mbart moss_transcribe_diarize mpt mvp
    nemotron_h olmo_hybrid pegasus plbart qwen3_5 qwen3_5_moe qwen3_5_moe_text qwen3_5_text
    qwen3_next qwen4 qwen4_moe qwen4_moe_text qwen4_text trocr whisper xglm zamba2"""
# `make_model` cannot make these small, or they write no text by themselves.
UNBUILT = """blt dbrx dots3_note dots3_note_text gemma3n gemma4_assistant gemma4_unified_assistant
    musicgen musicgen_melody qwen4_exp qwen4_exp_text xlstm"""


@pytest.mark.parametrize("kind", sorted({*MODEL_FOR_CAUSAL_LM_MAPPING_NAMES} - {*UNBUILT.split()}))
def test_it_gives_what_transformers_gives(kind):
    model, counts = make_model(kind), []
    expected = own_output(model, PROMPTS[0], TEXT)
    for draft in False, guided.DraftMemory():
        with cheap_tokens(), counting(model) as calls:
            assert generate(model, tokenizer(), PROMPTS[0], TEXT, raw=True, draft=draft) == expected
        counts.append(len(calls))
    assert (counts[1] < counts[0]) == (kind not in OUTSIDE.split())
    check_labels(model)

    backend = ModelBackend(model)
    if kind not in OUTSIDE.split():
        assert all(exercise(backend, functools.partial(whole_logits, model), seed=0, steps=6))
        assert backend.can_generate(50, count=2) == (kind not in SEPARATE.split())
