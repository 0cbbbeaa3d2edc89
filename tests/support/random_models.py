"""Tiny random models of any type, and transformers' own answers to hold guided's loop to."""

import contextlib
import functools
import inspect
import random
from unittest import mock

import numpy as np
import torch
import transformers

from guided.decoding.backend import Feed
from guided.hf import LogitsProcessor, classify
from guided.hf.backends.model import ModelBackend
from models import SMOLLM, load_tokenizer

PROMPTS = [
    "Ada is 36, from Oslo.",
    "Bo, 7.",
    "It is said that Kim, who is 101, likes Lisbon a lot.",
]
# Each value, with the names that configs have for it.
_SIZES = {
    32: """hidden_size n_embd d_model dim emb_dim embed_dim embedding_size word_embed_proj_dim
        input_embedding_size output_embedding_size attention_hidden_size lru_width embedding_dim
        hidden_size_global""",
    16: """intermediate_size ffn_dim n_inner d_inner dff dim_ff ffn_hidden_size decoder_ffn_dim
        encoder_ffn_dim moe_intermediate_size shared_expert_intermediate_size head_dim d_head
        shared_intermediate_size intermediate_size_mlp expert_ffn_hidden_size kv_channels dim_head
        dense_intermediate_size kv_lora_rank q_lora_rank v_head_dim global_head_dim qk_head_dim
        moe_shared_expert_intermediate_size mamba_d_head mamba_head_dim index_head_dim swa_head_dim
        mamba_headdim attention_head_dim
        linear_key_head_dim linear_value_head_dim linear_head_dim hidden_size_per_layer_input""",
    8: """qk_rope_head_dim qk_nope_head_dim rotary_dim state_size mamba_d_state ssm_state_size
        chunk_size mamba_chunk_size laurel_rank""",
    6: "sliding_window sliding_window_size attention_chunk_size window_size attention_window_size",
    4: """num_experts num_local_experts n_routed_experts moe_num_experts mamba_n_heads
        mamba_num_heads num_hidden_layers n_layer n_layers num_layers decoder_layers encoder_layers
        num_decoder_layers num_encoder_layers""",
    2: """num_attention_heads n_head n_heads num_heads attention_heads decoder_attention_heads
        encoder_attention_heads num_decoder_attention_heads num_encoder_attention_heads moe_topk
        num_experts_per_tok num_experts_per_token index_num_heads moe_k top_k_experts
        linear_num_key_heads linear_num_value_heads linear_num_heads index_n_heads
        swa_num_attention_heads""",
    1: """num_key_value_heads num_kv_heads n_group num_expert_group topk_group n_groups
        mamba_n_groups first_k_dense_replace swa_num_key_value_heads""",
    0: "num_kv_shared_layers num_nextn_predict_layers",
}
_SMALL = {name: size for size, names in _SIZES.items() for name in names.split()}
_VOCABULARIES = ("vocab_size", "vocab_size_per_layer_input", "unpadded_vocab_size")
_NEEDED = ("head_dim", "num_key_value_heads", "num_experts_per_tok", "n_routed_experts")
_HYBRID = ["linear_attention", "full_attention"] * 2
_ZAMBA = {"attention_hidden_size": 64, "attention_head_dim": 32, "num_key_value_heads": 2}
_PLAIN_ROPE = {"rope_type": "default", "rope_theta": 1e4}
# What some types need besides, to be built at all or to have all their kinds of layer.
_EXTRAS = {
    "bamba": {"attn_layer_indices": [1]},
    "cohere_compass_text": {"rope_parameters": {"full_attention": _PLAIN_ROPE}},
    "diffllama": {"num_key_value_heads": 2},
    "dory": {"n_input_layers": 1, "n_recurrent_layers": 2, "n_output_layers": 1},
    "dots1": {"n_shared_experts": 1},
    "falcon_h1": {"mamba_d_ssm": 64},
    "gpt_neo": {"attention_types": [[["global", "local"], 2]]},
    "granitemoehybrid": {"layer_types": _HYBRID},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "lfm2": {"layer_types": ["conv", "full_attention"] * 2},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 2},
    "mamba2": {"num_heads": 4},
    "qwen2": {"use_sliding_window": True, "sliding_window": 6, "layer_types": None}
    | {"max_window_layers": 2},
    "reformer": {"axial_pos_embds": False, "attn_layers": ["local"] * 2},
    "xmod": {"default_language": "en_XX"},
    "zamba": _ZAMBA | {"layers_block_type": ["linear_attention", "hybrid"] * 2},
    "zamba2": _ZAMBA | {"n_mamba_heads": 4, "time_step_min": 1e-9},
    "zaya": {"num_experts_per_tok": 1},
}
_DYNAMIC_ROPE = {"rope_type": "dynamic", "factor": 4.0, "rope_theta": 1e4}
_LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.0] * 8, "long_factor": [4.0] * 8}
_TWO_LAYERS = {"num_hidden_layers": 2}
_TWO_KINDS = _TWO_LAYERS | {"layer_types": ["sliding_attention", "full_attention"]}
KINDS = {
    "rotary": ("llama", _TWO_LAYERS),
    "eager": ("llama", _TWO_LAYERS | {"attention": "eager"}),
    "learnt positions": ("gpt2", {"n_layer": 2}),
    "sliding window": ("mistral", _TWO_LAYERS),
    "two kinds of layer": ("gemma3_text", _TWO_KINDS),
    "two kinds of layer, eager": ("gemma3_text", _TWO_KINDS | {"attention": "eager"}),
    "layers that share keys": ("gemma3n_text", {"num_kv_shared_layers": 2}),
    "chunks": ("llama4_text", {"attn_temperature_tuning": False}),
    "chunks, and a scale from the cache's length": ("llama4_text", {"floor_scale": 4}),
    "latent attention": ("deepseek_v3", _TWO_LAYERS),
    "layers that are skipped without an image": ("mllama", {}),
    "no position ids": ("bloom", {"n_layer": 2}),
    "position ids that go unused": ("falcon", _TWO_LAYERS | {"alibi": True}),
    "linear attention": ("qwen3_5_text", _TWO_LAYERS | {"layer_types": _HYBRID[:2]}),
    "state space": ("mamba", _TWO_LAYERS),
    "layers with no attention": ("nemotron_h", {"layers_block_type": ["attention", "mlp"]}),
    "changing rotary": (
        "llama",
        _TWO_LAYERS | {"max_position_embeddings": 30, "rope_parameters": _DYNAMIC_ROPE},
    ),
    "changing rotary in one type of layer": (
        "gemma3_text",
        _TWO_KINDS
        | {"max_position_embeddings": 30}
        | {"rope_parameters": {"full_attention": _DYNAMIC_ROPE, "sliding_attention": _PLAIN_ROPE}},
    ),
    "long rotary": (
        "phi3",
        _TWO_LAYERS | {"original_max_position_embeddings": 40, "rope_parameters": _LONG_ROPE},
    ),
    "a window that is not in the mask": ("moshi", _TWO_LAYERS),
    "one token a call": ("prophetnet", {"num_decoder_layers": 1}),
    "a learnt prefix": ("cpmant", {"num_hidden_layers": 1}),
    "a cache of its own kind": ("rwkv", _TWO_LAYERS),
}


@functools.cache
def tokenizer():
    """Small, so that a step is quick."""
    texts = [*PROMPTS, '{"first_name":"Ada","age_in_years":36,"home_town":"Oslo"}'] * 2
    return load_tokenizer(SMOLLM).train_new_from_iterator(texts, 330, show_progress=False)


def make_config(kind, words=None, **given):
    config_type = transformers.CONFIG_MAPPING[kind]
    return config_type(
        **_shrunk(config_type(), words or tokenizer()) | _EXTRAS.get(kind, {}) | given
    )


def _shrunk(config, words):
    """The arguments that differ from the defaults."""
    own = vars(config)
    values = _SMALL | {name: len(words) for name in _VOCABULARIES}
    changes = {name: size for name, size in values.items() if type(own.get(name)) is int}
    changes |= {name: values[name] for name in _NEEDED if own.get(name, 0) is None}
    if "kv_lora_rank" in changes:  # Latent attention has a key for each head.
        changes |= {"num_key_value_heads": 2, "head_dim": 8}
        changes = {name: value for name, value in changes.items() if name in own}
    always = {"eos_token_id": words.eos_token_id, "bos_token_id": 1, "pad_token_id": 0}
    always |= {"is_decoder": True, "initializer_range": 0.3, "init_std": 0.3}
    changes |= {name: value for name, value in always.items() if name in own}
    for name, value in own.items():
        if isinstance(value, transformers.PreTrainedConfig):
            changes[name] = type(value)(**_shrunk(value, words))
        elif isinstance(value, list) and len(value) == getattr(config, "num_hidden_layers", 0) > 4:
            kinds = [each for n, each in enumerate(value) if each not in value[:n]]
            changes[name] = (kinds * 4)[:4]
    return changes


def make_model(kind, loader=transformers.AutoModelForCausalLM, attention=None, words=None, **given):
    words = words or tokenizer()
    config = make_config(kind, words, **given)
    with torch.device("meta"):
        size = loader.from_config(config).num_parameters()
    assert size < 30_000_000, "it is not tiny"
    torch.manual_seed(0)
    model = loader.from_config(config, attn_implementation=attention, dtype=torch.float32).eval()
    model.generation_config = transformers.GenerationConfig(
        eos_token_id=words.eos_token_id, pad_token_id=0
    )
    return model


@functools.cache
def tiny(name="rotary"):
    """Tests must not change it."""
    kind, given = KINDS[name]
    return make_model(kind, **given)


@contextlib.contextmanager
def counting(model):
    """The number of tokens in each call."""
    calls = []

    def note(_, __, inputs, ___):
        calls.append(inputs["input_ids"].numel())

    with model.register_forward_hook(note, with_kwargs=True):
        yield calls


def cheap_tokens():
    """Size drafts as if a longer call cost hardly more."""
    return mock.patch.object(ModelBackend, "cost", lambda _, tokens: 1 + tokens / 1000)


def own_output(model, prompt, constraint, words=None, **settings):
    """From transformers' loop."""
    words = words or tokenizer()
    ids = torch.tensor([words.encode(prompt)])
    output = model.generate(
        input_ids=ids,
        attention_mask=torch.ones_like(ids),
        logits_processor=[LogitsProcessor(constraint, words)],
        **{"max_new_tokens": 80} | settings,
    )
    return words.decode(output[0, ids.shape[1] :], skip_special_tokens=True)


def own_chances(model, inputs, labels_ids):
    """Of each label, from the logits that transformers' loop gives when it is made to write it."""
    weights = []
    for label in labels_ids:
        script = [*label, model.generation_config.eos_token_id]
        tokens = iter(script)
        output = model.generate(
            **inputs,
            max_new_tokens=len(script),
            prefix_allowed_tokens_fn=lambda *_, tokens=tokens: [next(tokens)],
            output_logits=True,
            return_dict_in_generate=True,
        )
        logprobs = torch.cat(output.logits).double().log_softmax(dim=1)
        weights.append(logprobs[range(len(script)), script].sum())
    return torch.stack(weights).softmax(dim=0).tolist()


def check_labels(model, prompt=PROMPTS[0], labels=("Ada is 3", "Oslo", "Ada", "Ada or Bo")):
    words = tokenizer()
    ids = torch.tensor([words.encode(prompt)])
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    found = classify(model, words, prompt, labels, raw=True)
    expected = own_chances(model, inputs, map(words.encode, labels))
    np.testing.assert_allclose(list(found.values()), expected, rtol=5e-3)


@torch.no_grad()
def whole_logits(model, tokens):
    """With no cache, and the positions that `generate()` gives."""
    inputs = {"input_ids": torch.tensor([tokens])}
    if "position_ids" in inspect.signature(model.forward).parameters:
        inputs["position_ids"] = torch.arange(len(tokens))[None]
    return model(**inputs, use_cache=False).logits[0].float().numpy()


def exercise(backend, logits_of, seed, steps, longest=12, tolerance=2e-3):
    """Score, truncate and share at random. Return how many tokens were taken back and shared."""
    rng, held, undone, shared = random.Random(seed), {n: [] for n in range(4)}, 0, 0
    for step in range(steps):
        feeds = []
        for sequence in rng.sample(list(held), rng.randint(1, 3)):
            count = rng.choice([1, 2, rng.randint(1, longest)])
            scored = sorted(rng.sample(range(count), rng.randint(0, min(count, 3))))
            feeds.append(Feed(sequence, [rng.randrange(20, 300) for _ in range(count)], scored))
        logits, expected = backend.score(feeds), []
        for sequence, tokens, scored in feeds:
            held[sequence] = held[sequence] + tokens
            if scored:
                expected += list(logits_of(held[sequence])[-len(tokens) :][scored])
        assert logits.dtype == np.float32 and logits.shape == (len(expected), backend.width)
        for row, whole in zip(logits, expected, strict=True):
            assert np.abs(row - whole).max() <= tolerance * whole.std()

        sequence, tokens, scored = rng.choice(feeds)
        if scored:  # as for a wrong draft
            length = len(held[sequence]) - rng.randrange(len(tokens) - scored[0])
            left = backend.truncate(sequence, length)
            assert left == length or not backend.max_draft or len(tokens) > backend.max_draft
            undone += (left == length) * (len(held[sequence]) - length)
            held[sequence] = held[sequence][:left]
        source, target = sorted(rng.sample(list(held), 2), key=lambda each: not held[each])
        length = rng.randint(0, len(held[source])) if step % 2 else len(held[source])
        if step % 3 and length:
            assert backend.truncate(target, 0) == 0
            held[target] = held[source][: backend.share(source, target, length)]
            assert len(held[target]) <= length
            shared += len(held[target])
        elif rng.random() < 0.5:
            held[source] = held[source][: backend.truncate(source, length)]
    return undone, shared
