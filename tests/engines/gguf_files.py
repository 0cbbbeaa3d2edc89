"""Writes GGUF files: SmolLM2's weights, and random ones behind a real SentencePiece vocabulary."""

import json
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (It teaches NumPy bfloat16.)
import numpy as np
from safetensors.numpy import load_file


def write(path, config, tensors, add_vocabulary):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    add_vocabulary(writer)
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

    def add_vocabulary(writer):
        tokens = sorted(saved["model"]["vocab"], key=saved["model"]["vocab"].get)
        special = {each["id"] for each in saved["added_tokens"]}
        kinds = gguf.TokenType.NORMAL, gguf.TokenType.CONTROL
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("smollm")
        writer.add_token_list(tokens)
        writer.add_token_types([kinds[token in special] for token in range(len(tokens))])
        writer.add_token_merges(
            [m if isinstance(m, str) else " ".join(m) for m in saved["model"]["merges"]]
        )
        writer.add_bos_token_id(config["bos_token_id"])
        writer.add_eos_token_id(config["eos_token_id"])
        writer.add_add_bos_token(False)
        writer.add_chat_template(settings["chat_template"])

    return write(path, config, tensors, add_vocabulary)


def random_model(pieces, path):
    """`pieces` is a `SentencePieceProcessor`."""
    size, width, rng = pieces.vocab_size(), 32, np.random.default_rng(0)
    config = dict.fromkeys(["num_hidden_layers", "num_attention_heads", "num_key_value_heads"], 1)
    config |= {
        "hidden_size": width,
        "max_position_embeddings": 512,
        "intermediate_size": width,
        "rms_norm_eps": 1e-5,
        "rope_theta": 1e4,
    }
    squares = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]
    shapes = {f"blk.0.{name}": (width, width) for name in squares}
    shapes |= dict.fromkeys(["blk.0.attn_norm", "blk.0.ffn_norm", "output_norm"], (width,))
    shapes |= dict.fromkeys(["token_embd", "output"], (size, width))

    def kind(token):
        tests = {"UNKNOWN": pieces.is_unknown, "CONTROL": pieces.is_control, "BYTE": pieces.is_byte}
        return gguf.TokenType[next((name for name, test in tests.items() if test(token)), "NORMAL")]

    def add_vocabulary(writer):
        writer.add_tokenizer_model("llama")
        writer.add_token_list([pieces.id_to_piece(token) for token in range(size)])
        writer.add_token_scores([pieces.get_score(token) for token in range(size)])
        writer.add_token_types([kind(token) for token in range(size)])
        writer.add_chat_template("{{ bos_token }}[INST] {{ messages[0].content }} [/INST]")

    tensors = {f"{name}.weight": rng.normal(0, 0.3, shape) for name, shape in shapes.items()}
    return write(path, config, tensors, add_vocabulary)
