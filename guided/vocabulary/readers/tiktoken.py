"""Reads a tiktoken encoding."""

from __future__ import annotations

from typing import Any

from guided.vocabulary.contents import TokenizerContents


def recognises(tokenizer: object) -> bool:
    return hasattr(tokenizer, "decode_single_token_bytes")


def read(encoding: Any) -> TokenizerContents:
    tokens: list[bytes | None] = []
    for token_id in range(encoding.n_vocab):
        try:
            tokens.append(encoding.decode_single_token_bytes(token_id))
        except KeyError:
            tokens.append(None)
    names = sorted(encoding.special_tokens_set)
    special = {name: encoding.encode_single_token(name) for name in names}
    for token_id in special.values():
        tokens[token_id] = None
    return TokenizerContents(tokens, special_tokens=special)


def revision(encoding: Any, length: int) -> object:
    return None  # an encoding never changes
