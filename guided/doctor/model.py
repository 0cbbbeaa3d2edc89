"""Checks a tokenizer against its model's configuration. No weights are loaded."""

from __future__ import annotations

from typing import Any

from guided import pretrained
from guided.doctor.findings import Finding
from guided.errors import GuidedError
from guided.vocabulary import Vocabulary
from guided.vocabulary.tokenizers import read_tokenizer

_UTF8_BYTES = frozenset(range(0xF5)) - {0xC0, 0xC1}
_BYTES_SHOWN = 8


def check_model(name: str) -> dict[str, Finding]:
    pretrained.import_transformers(quiet=True)
    tokenizer = pretrained.load_text_tokenizer(name)
    config = pretrained.load_config(name)
    tokens = read_tokenizer(tokenizer).tokens
    size = getattr(config.get_text_config(decoder=True), "vocab_size", None)
    model_ends = _as_list(_generation_config(name, config).eos_token_id)
    return {
        "files": Finding("ok", f"{name}: {config.model_type}, with {type(tokenizer).__name__}"),
        "sizes": _check_sizes(tokens, size),
        "end_tokens": _check_end_tokens(tokenizer, size, model_ends),
        "byte_coverage": _check_bytes(tokens[:size]),
    }


def _generation_config(name: str, config: Any) -> Any:
    from transformers import GenerationConfig

    try:
        return GenerationConfig.from_pretrained(name)
    except OSError:  # There is no such file, and then transformers does the same.
        return GenerationConfig.from_model_config(config)


def _as_list(ids: int | list[int] | None) -> list[int]:
    return [] if ids is None else [ids] if isinstance(ids, int) else list(ids)


def _check_sizes(tokens: list[bytes | None], size: int | None) -> Finding:
    if size is None:
        return Finding(
            "warning", f"the tokenizer has {len(tokens):,} tokens; the model does not say"
        )
    detail = f"the tokenizer has {len(tokens):,} tokens, and the model {size:,} logits"
    if lost := sum(token is not None for token in tokens[size:]):
        return Finding("failed", f"{detail}: the model cannot write {lost:,} tokens of text")
    if size > len(tokens):
        return Finding("ok", f"{detail}: the other {size - len(tokens):,} are always banned")
    return Finding("ok", detail)


def _check_end_tokens(tokenizer: Any, size: int | None, model_ends: list[int]) -> Finding:
    tokenizer_ends = _as_list(tokenizer.eos_token_id)
    detail = f"the model ends with {model_ends}, and the tokenizer with {tokenizer_ends}"
    try:
        Vocabulary.from_tokenizer(tokenizer, size, model_ends or tokenizer_ends)
    except GuidedError as error:
        return Finding("failed", f"{detail}: {error}")
    if model_ends and not set(tokenizer_ends) <= set(model_ends):
        advice = f"pass eos_token_ids={model_ends} wherever guided is given only the tokenizer"
        return Finding("warning", f"{detail}: {advice}")
    return Finding("ok", detail)


def _check_bytes(tokens: list[bytes | None]) -> Finding:
    missing = sorted(_UTF8_BYTES - {token[0] for token in tokens if token and len(token) == 1})
    if not missing:
        return Finding("ok", "every byte of UTF-8 has a token of its own")
    # Printable ASCII first: its absence is what rules out JSON.
    missing.sort(key=lambda byte: not 0x20 <= byte < 0x7F)
    shown = ", ".join(repr(bytes([byte]))[1:] for byte in missing[:_BYTES_SHOWN])
    return Finding(
        "warning",
        f"{len(missing)} of UTF-8's {len(_UTF8_BYTES)} bytes have no token of their own, so some "
        f"texts cannot be written: {shown}{', ...' if len(missing) > _BYTES_SHOWN else ''}",
    )
