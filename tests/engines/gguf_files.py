"""Writes GGUF files: SmolLM2's weights, and small random models of several architectures."""

import json
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (It teaches NumPy bfloat16.)
import numpy as np
from safetensors.numpy import load_file


def write(path, architecture, settings, tensors, **options):
    """`settings` are by the names of the writer's `add_` methods."""
    writer = gguf.GGUFWriter(path, architecture, **options)
    for name, value in settings.items():
        getattr(writer, f"add_{name}")(*(value if isinstance(value, tuple) else [value]))
    for name, tensor in tensors.items():
        writer.add_tensor(name, tensor.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return str(path)


def smollm(folder, path):
    config, saved, settings = (
        json.loads(Path(folder, f"{name}.json").read_bytes())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    tensors = {}
    for name, tensor in load_file(Path(folder, "model.safetensors")).items():
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbours, not halves.
            tensor = (
                tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
            )
        tensors[names.get_name(name, try_suffixes=[".weight"])] = tensor
    tokens = sorted(saved["model"]["vocab"], key=saved["model"]["vocab"].get)
    special = {each["id"] for each in saved["added_tokens"]}
    kinds = gguf.TokenType.NORMAL, gguf.TokenType.CONTROL
    merges = saved["model"]["merges"]
    metadata = {
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "block_count": config["num_hidden_layers"],
        "feed_forward_length": config["intermediate_size"],
        "head_count": config["num_attention_heads"],
        "head_count_kv": config["num_key_value_heads"],
        "layer_norm_rms_eps": config["rms_norm_eps"],
        "rope_freq_base": config["rope_theta"],
        "tokenizer_model": "gpt2",
        "tokenizer_pre": "smollm",
        "token_list": tokens,
        "token_types": [kinds[token in special] for token in range(len(tokens))],
        "token_merges": [each if isinstance(each, str) else " ".join(each) for each in merges],
        "bos_token_id": config["bos_token_id"],
        "eos_token_id": config["eos_token_id"],
        "add_bos_token": False,
        "chat_template": settings["chat_template"],
    }
    return write(path, "llama", metadata, tensors)


WIDTH, WINDOW = 32, 8
_SQUARE, _ROW = (WIDTH, WIDTH), (WIDTH,)
_ATTENTION = dict.fromkeys(["attn_q", "attn_k", "attn_v", "attn_output"], _SQUARE)
_GATED = dict.fromkeys(["ffn_gate", "ffn_up", "ffn_down"], _SQUARE)
_GATED |= dict.fromkeys(["attn_norm", "ffn_norm"], _ROW)
_NORMED = _ATTENTION | _GATED | dict.fromkeys(["attn_q_norm", "attn_k_norm"], _ROW)
_CONVOLUTION = {
    "shortconv.conv": (WIDTH, 3),
    "shortconv.in_proj": (3 * WIDTH, WIDTH),
    "shortconv.out_proj": _SQUARE,
}
_MAMBA = {
    "attn_norm": _ROW,
    "ssm_in": (4 * WIDTH, WIDTH),
    "ssm_conv1d": (2 * WIDTH, 4),
    "ssm_x": (4 + 2 * 16, 2 * WIDTH),
    "ssm_dt": (2 * WIDTH, 4),
    "ssm_a": (2 * WIDTH, 16),
    "ssm_out": (WIDTH, 2 * WIDTH),
    **dict.fromkeys(["ssm_conv1d.bias", "ssm_dt.bias", "ssm_d"], (2 * WIDTH,)),
}
_GPT2 = {"attn_qkv": (3 * WIDTH, WIDTH), "attn_norm": _ROW, "ffn_norm": _ROW}
_GPT2 |= dict.fromkeys(["attn_output", "ffn_up", "ffn_down"], _SQUARE)
_GPT2 |= {f"{name}.bias": shape[:1] for name, shape in _GPT2.items()}
# Each one's layers, its other tensors and its settings
ARCHITECTURES = {
    "llama": ([_ATTENTION | _GATED] * 2, {"output_norm": _ROW}, {}),
    "gemma3": (  # a sliding window
        [_NORMED | dict.fromkeys(["post_attention_norm", "post_ffw_norm"], _ROW)] * 2,
        {"output_norm": _ROW},
        {"sliding_window": WINDOW},
    ),
    "mamba": (  # recurrent
        [_MAMBA] * 2,
        {"output_norm": _ROW},
        {
            "ssm_conv_kernel": 4,
            "ssm_inner_size": 2 * WIDTH,
            "ssm_state_size": 16,
            "ssm_time_step_rank": 4,
        },
    ),
    "lfm2": (  # hybrid
        [_CONVOLUTION | _GATED, _NORMED],
        {"token_embd_norm": _ROW},
        {"shortconv_l_cache": 3, "head_count_kv": [0, 1]},
    ),
    "gpt2": (  # a table of positions
        [_GPT2] * 2,
        {"output_norm": _ROW, "output_norm.bias": _ROW, "position_embd": (100, WIDTH)},
        {"context_length": 100, "layer_norm_eps": 1e-5},
    ),
}
BYTES = {
    "token_list": ["<unk>", "<s>", "</s>", *(f"<0x{n:02X}>" for n in range(256)), "\u2581"],
    "token_types": [
        gguf.TokenType[name] for name in ["UNKNOWN", *["CONTROL"] * 2, *["BYTE"] * 256, "NORMAL"]
    ],
}


def pieces_of(processor):
    """The settings for the vocabulary of a `SentencePieceProcessor`."""
    tokens = range(processor.vocab_size())
    tests = {
        gguf.TokenType.UNKNOWN: processor.is_unknown,
        gguf.TokenType.CONTROL: processor.is_control,
        gguf.TokenType.BYTE: processor.is_byte,
        gguf.TokenType.NORMAL: lambda token: True,
    }
    return {
        "token_list": [processor.id_to_piece(token) for token in tokens],
        "token_scores": [processor.get_score(token) for token in tokens],
        "token_types": [next(kind for kind in tests if tests[kind](token)) for token in tokens],
    }


def random_model(path, architecture="llama", split_max_tensors=0, **changes):
    """Its tokens are bytes, unless `changes` has a vocabulary."""
    layers, shapes, own = ARCHITECTURES[architecture]
    settings = {
        "context_length": 16_384,
        "embedding_length": WIDTH,
        "block_count": len(layers),
        "feed_forward_length": WIDTH,
        "head_count": 1,
        "head_count_kv": 1,
        "layer_norm_rms_eps": 1e-5,
        "tokenizer_model": "llama",
        "chat_template": "{{ bos_token }}[INST] {{ messages[0].content }} [/INST]",
        **BYTES,
        **own,
        **changes,
    }
    shapes = shapes | dict.fromkeys(["token_embd", "output"], (len(settings["token_list"]), WIDTH))
    for number, layer in enumerate(layers):
        shapes |= {f"blk.{number}.{name}": shape for name, shape in layer.items()}
    rng, tensors = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        is_whole = name.endswith((".bias", "ssm_a", "ssm_d"))
        mean = 1 if name.endswith("norm") else -1 if name.endswith("ssm_a") else 0
        tensors[name if is_whole else f"{name}.weight"] = rng.normal(mean, 0.2, shape)
    return write(path, architecture, settings, tensors, split_max_tensors=split_max_tensors)


def random_lora(path):
    """An adapter for `random_model`."""
    rng, name = np.random.default_rng(1), "blk.0.attn_v.weight.lora_"
    tensors = {f"{name}a": rng.normal(size=(2, WIDTH)), f"{name}b": rng.normal(size=(WIDTH, 2))}
    return write(path, "llama", {"type": "adapter", "string": ("adapter.type", "lora")}, tensors)
