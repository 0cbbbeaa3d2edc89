"""A llama.cpp context with several sequences, on the weights of a `Llama`."""

from __future__ import annotations

import ctypes
from typing import Any

import llama_cpp

from guided.errors import GuidedError
from guided.llama_cpp.log import logged_errors

_SEQUENCES = 48
# Each has a state of its own, which is as large as the keys and values of a long text.
_RECURRENT_SEQUENCES = 8
_BATCH_TOKENS = 512
# So that a short context still has room for a batch, and for kept prefixes.
_LEAST_CACHE_TOKENS = 4096


def is_recurrent(llm: Any) -> bool:
    """Whether some layers have a state in place of keys and values."""
    model = llm.model
    return bool(llama_cpp.llama_model_is_recurrent(model) or llama_cpp.llama_model_is_hybrid(model))


def open_context(llm: Any, length: int) -> Any:
    """With the Llama's settings and LoRA adapter. The caller frees it, before the Llama."""
    settings = llama_cpp.llama_context_params.from_buffer_copy(llm.context_params)
    settings.n_ctx = max(length, _LEAST_CACHE_TOKENS)
    settings.n_seq_max = _RECURRENT_SEQUENCES if is_recurrent(llm) else _SEQUENCES
    settings.n_batch = max(settings.n_batch, _BATCH_TOKENS)
    settings.n_ubatch = max(settings.n_ubatch, _SEQUENCES)
    settings.kv_unified = True  # Sequences draw on one cache, and a shared prefix is stored once.
    settings.embeddings = False
    # Without flash attention, each token pays for the cached tokens of all the other sequences.
    # But it would round a float32 cache to 16 bits.
    is_off = settings.flash_attn_type == llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED
    if is_off and settings.type_k != llama_cpp.GGML_TYPE_F32:
        settings.flash_attn_type = llama_cpp.LLAMA_FLASH_ATTN_TYPE_AUTO
    with logged_errors() as errors:
        context = llama_cpp.llama_init_from_model(llm.model, settings)
        if context and _adapt(context, llm):
            return context
        llama_cpp.llama_free(context)
    raise GuidedError(
        f"llama.cpp cannot make a context of {settings.n_ctx:,} tokens ({'; '.join(errors)}): "
        "if memory is short, ask for a shorter one"
    )


def _adapt(context: Any, llm: Any) -> bool:
    if llm._lora_adapter is None:
        return True
    adapters = (llama_cpp.llama_adapter_lora_p_ctypes * 1)(llm._lora_adapter)
    scales = (ctypes.c_float * 1)(llm.lora_scale)
    return not llama_cpp.llama_set_adapters_lora(context, adapters, 1, scales)
