"""Tiny models of mlx-lm with random weights, and a check of a backend against whole passes."""

import importlib
import random

import mlx.core as mx
import mlx.nn as nn
import numpy as np
from mlx.utils import tree_map
from mlx_lm.models.cache import make_prompt_cache

from guided.decoding.backend import Feed

WIDTH, WINDOW, LAYERS = 96, 6, 4
_SLIDING = ["sliding_attention", "full_attention"] * 2
_ROPE = {
    "rope_type": "default",
    "rope_theta": 1e4,
    "llama_4_scaling_beta": 0.1,
    "original_max_position_embeddings": 16,
}


def _each(value, names):
    return dict.fromkeys(names.split(), value)


# The architectures have many names for the same sizes, and each takes those that it knows.
_SIZES = {
    **_each(WIDTH, "vocab_size vocab_size_per_layer_input"),
    **_each(32, "hidden_size hidden_dim n_embd d_model model_dim block_dim"),
    **_each(32, "intermediate_size moe_intermediate_size shared_expert_intermediate_size n_inner"),
    **_each(32, "ffn_hidden_size expert_ffn_hidden_size shared_intermediate_size block_ff_dim"),
    **_each(32, "intermediate_size_mlp ff_intermediate_size dim_model_base"),
    **_each(LAYERS, "num_hidden_layers num_layers n_layer n_layers num_transformer_layers"),
    **_each(4, "num_attention_heads num_heads n_head n_heads swa_num_attention_heads"),
    **_each(2, "num_key_value_heads num_kv_heads n_kv_heads swa_num_key_value_heads"),
    **_each(8, "head_dim v_head_dim qk_rope_head_dim qk_nope_head_dim global_head_dim rotary_dim"),
    **_each(8, "swa_head_dim swa_v_head_dim index_head_dim mamba_head_dim kv_channels"),
    **_each(16, "kv_lora_rank q_lora_rank hidden_size_per_layer_input"),
    **_each(8, "a_low_rank_dim v_low_rank_dim gate_low_rank_dim decay_low_rank_dim laurel_rank"),
    **_each(4, "num_experts n_routed_experts num_local_experts moe_num_experts mamba_num_heads"),
    **_each(2, "num_experts_per_tok moe_topk index_n_heads num_attention_groups mamba_expand"),
    **_each(2, "linear_num_key_heads linear_num_value_heads layer_group_size"),
    **_each(2, "sliding_window_pattern full_attention_interval attn_layer_period"),
    **_each(32, "linear_key_head_dim linear_value_head_dim"),
    **_each(8, "state_size ssm_state_size mamba_d_state time_step_rank"),
    **_each(3, "conv_kernel conv_L_cache linear_conv_kernel_dim mamba_d_conv conv1d_width"),
    **_each(1, "n_shared_experts num_shared_experts n_group topk_group n_groups moe_layer_freq"),
    **_each(1, "first_k_dense_replace decoder_sparse_step group_norm_size num_dense_layers"),
    **_each(1, "attn_layer_offset expert_layer_offset expert_layer_period block_multiple_of"),
    **_each(WINDOW, "sliding_window sliding_window_size window_size attention_window_size"),
    **_each(WINDOW, "attention_chunk_size index_topk loop_window_size"),
    **_each(512, "max_position_embeddings n_positions n_ctx model_max_length block_size"),
    **_each(1e-5, "rms_norm_eps layer_norm_epsilon layer_norm_eps norm_eps layernorm_epsilon"),
    **_each(1e4, "rope_theta rotary_emb_base swa_rope_theta"),
    **_each(1.0, "routed_scaling_factor logits_scaling attention_multiplier embedding_multiplier"),
    **_each(1.0, "residual_multiplier scale_depth scale_emb partial_rotary_factor rotary_pct"),
    **_each(False, "attention_bias mlp_bias use_bias conv_bias use_conv_bias use_qkv_bias"),
    **_each(False, "tie_word_embeddings mamba_proj_bias block_auto_adjust_ff_dim post_norm"),
    **_each(True, "norm_topk_prob use_qk_norm qk_norm use_expert_bias"),
    **_each(0, "num_kv_shared_layers"),
    **_each(True, "mla_scale_q_lora mla_scale_kv_lora"),
    **_each(False, "add_full_attention_sink_bias linear_allow_neg_eigval"),
    **_each(1, "zero_expert_num"),
    "add_swa_attention_sink_bias": True,
    "topk_method": "noaux_tc",
    "scoring_func": "sigmoid",
    "mlp_only_layers": [],
    "rope_scaling": None,
}
_OWN = {
    "gemma3n": {
        "layer_types": _SLIDING,
        "num_kv_shared_layers": 2,
        "activation_sparsity_pattern": [0.0] * LAYERS,
        "rope_local_base_freq": 1e4,
        "final_logit_softcapping": 30.0,
        "query_pre_attn_scalar": 8,
        "altup_num_inputs": 2,
        "altup_coef_clip": 120.0,
        "altup_correct_scale": True,
        "altup_active_idx": 0,
    },
    "gemma4_text": {"layer_types": _SLIDING, "num_kv_shared_layers": 2},
    **_each({"layer_types": _SLIDING}, "gpt_oss afmoe gear"),
    "exaone_moe": {"layer_types": _SLIDING, "is_moe_layer": [False, True] * 2},
    "ministral3": {"layer_types": _SLIDING, "rope_parameters": _ROPE},
    **_each({"rope_parameters": _ROPE, "num_key_value_heads": 4}, "mistral4 glm_moe_dsa"),
    "llama4": {"interleave_moe_layer_step": 2, "num_experts_per_tok": 1},
    "llama4_text": {"no_rope_layers": [1, 1, 1, 0]},
    **_each({"full_attn_idxs": [1, 3], "block_ffn_dim_multiplier": 1.0}, "lfm2 lfm2_moe"),
    "granitemoehybrid": {
        "layer_types": ["mamba", "attention"] * 2,
        "mamba_n_heads": 4,
        "mamba_d_head": 8,
        "mamba_n_groups": 1,
        "mamba_conv_bias": False,
    },
    "kimi_linear": {"linear_attn_config": {"kda_layers": [1, 3], "num_heads": 2, "head_dim": 32}},
    "longcat_flash": {"attention_method": "MLA", "zero_expert_type": "identity"},
    "longcat_flash_ngram": {"ngram_vocab_size_ratio": 2},
    "mimo_v2_flash": {"hybrid_layer_pattern": [0, 1] * 2, "moe_layer_freq": [0, 1] * 2},
    "step3p5": {"layer_types": _SLIDING, "moe_top_k": 2, "share_expert_dim": 32},
    "nemotron": {"hidden_act": "relu2"},
    "nemotron_h": {"hybrid_override_pattern": list("M*-M")},
    "mamba2": {"time_step_limit": (0.0, 100.0)},
    "recurrent_gemma": {"block_types": ["recurrent", "attention"], "logits_soft_cap": 30.0},
    "baichuan_m1": {"sliding_window_layers": [0, 2], "conv_window": 2},
    "afm7": {"num_kv_reuse_layers": 2},
    "exaone4": {"sliding_window_pattern": "LG"},
    **_each({"num_key_value_heads": 4}, "gpt2 gpt_neox deepseek_v2 deepseek_v3 deepseek_v32"),
    "gpt_bigcode": {"num_key_value_heads": None},
}


def tiny(name, seed=0, bits=None, **changes):
    module = importlib.import_module(f"mlx_lm.models.{name}")
    config = {"model_type": name, **_SIZES, **_OWN.get(name, {}), **changes}
    mx.random.seed(seed)
    model = module.Model(module.ModelArgs.from_dict({**config, "text_config": dict(config)}))
    # Some weights begin at zero, which would hide their layers.
    model.update(tree_map(_shaken, model.parameters()))
    if bits:
        nn.quantize(model, group_size=32, bits=bits)
    model.eval()
    return model


def _shaken(weight):
    is_float = mx.issubdtype(weight.dtype, mx.floating)
    return weight + 0.05 * mx.random.normal(weight.shape) if is_float else weight


def whole_pass(model, tokens):
    # Without a cache, the layers of this one do not share their keys.
    cache = make_prompt_cache(model) if getattr(model, "model_type", "") == "gemma3n" else None
    return np.array(model(mx.array([tokens]), cache=cache)[0].astype(mx.float32))


def check_backend(backend, model, seed, steps):
    """Feed, cut and share at random. Gives the share of the cuts that kept all they were asked."""
    rng, held, cuts = random.Random(seed), {n: [] for n in range(6)}, []
    for _ in range(steps):
        usual, most_draft = rng.choice([1, 1, 2, 4]), backend.max_draft
        feeds = []
        for sequence in rng.sample(list(held), rng.choice([1, 3, 5, 5, 6, 6])):
            count = rng.choice([usual] * 6 + [1, 3, 20])
            scored = sorted(rng.sample(range(count), rng.randint(0, min(count, 3))))
            feeds.append(Feed(sequence, rng.choices(range(WIDTH), k=count), scored))
        logits, wanted = backend.score(feeds), []
        for sequence, tokens, scored in feeds:
            held[sequence] += tokens
            if scored:
                wanted += list(whole_pass(model, held[sequence])[-len(tokens) :][scored])
        assert logits.dtype == np.float32 and logits.flags.writeable
        np.testing.assert_allclose(logits, np.reshape(wanted, (-1, WIDTH)), atol=2e-3, rtol=1e-3)
        for sequence, tokens, _ in feeds:
            length = len(held[sequence]) - rng.randint(0, min(len(tokens), most_draft, 2))
            assert backend.truncate(sequence, length) == length
            del held[sequence][length:]
        source, target = rng.sample(list(held), 2)
        length = rng.choice([len(held[source]), rng.randint(0, len(held[source]))])
        if rng.random() < 0.3:
            del held[source][backend.truncate(source, length) :]
            assert len(held[source]) <= length
            cuts.append(len(held[source]) == length)
        elif rng.random() < 0.5:
            assert backend.truncate(target, 0) == 0
            held[target] = held[source][: backend.share(source, target, length)]
            assert len(held[target]) in (length, 0 if length < len(held[source]) else length)
            cuts.append(len(held[target]) == length)
    return np.mean(cuts)
