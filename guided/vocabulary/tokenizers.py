"""Reads the bytes of every token out of a tokenizer.

Tokenizers are recognised by what they offer rather than by their class, so that no tokenizer
library is imported here and wrappers work as well as the originals.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from guided.errors import VocabularyError
from guided.vocabulary.byte_level import decode_byte_level

_OTHER_TOKENIZERS = "For any other, pass the bytes of each token to Vocabulary(tokens, ...)."


@dataclass(frozen=True)
class TokenizerContents:
    """What a vocabulary needs to know about a tokenizer."""

    tokens: list[bytes | None]
    """The bytes of each id; None for special tokens and unused ids."""

    eos_token_ids: tuple[int, ...]
    """Empty if the tokenizer does not say which token ends a sequence."""


def read_tokenizer(tokenizer: object) -> TokenizerContents:
    """Read a Hugging Face fast tokenizer, a `tokenizers.Tokenizer` or a tiktoken encoding."""
    if hasattr(tokenizer, "backend_tokenizer"):
        eos_token_id = getattr(tokenizer, "eos_token_id", None)
        eos_token_ids = () if eos_token_id is None else (eos_token_id,)
        return TokenizerContents(_read_backend(tokenizer.backend_tokenizer), eos_token_ids)
    if hasattr(tokenizer, "get_added_tokens_decoder"):
        return TokenizerContents(_read_backend(tokenizer), ())
    if hasattr(tokenizer, "decode_single_token_bytes"):
        return _read_tiktoken(tokenizer)
    raise VocabularyError(
        f"cannot read a tokenizer of type {type(tokenizer).__name__}: expected a Hugging Face fast "
        f"tokenizer, a tokenizers.Tokenizer or a tiktoken encoding. {_OTHER_TOKENIZERS}"
    )


def _read_backend(backend: Any) -> list[bytes | None]:
    """Read a `tokenizers.Tokenizer`, which is also what a fast tokenizer wraps."""
    steps = _decoder_steps(backend.decoder)
    if steps != ["ByteLevel"]:
        raise VocabularyError(
            f"cannot read a tokenizer whose decoder is {' + '.join(steps) or 'missing'}: only "
            f"byte-level tokenizers are supported. {_OTHER_TOKENIZERS}"
        )
    ids = backend.get_vocab(with_added_tokens=False)
    added = backend.get_added_tokens_decoder()
    # Ids may have gaps, so the highest one gives the size, and the number of tokens does not.
    tokens: list[bytes | None] = [None] * (max([*ids.values(), *added], default=-1) + 1)
    for spelling, token_id in ids.items():
        tokens[token_id] = decode_byte_level(spelling)
    for token_id, token in added.items():
        # The decoder is fed `id_to_token`, which unlike `token.content` may be normalised.
        spelling = backend.id_to_token(token_id)
        tokens[token_id] = None if token.special else decode_byte_level(spelling)
    return tokens


def _decoder_steps(decoder: Any) -> list[str]:
    """Name the steps of a decoder, in order."""
    if decoder is None:
        return []
    try:
        description = json.loads(decoder.__getstate__())
    except Exception:  # tokenizers raises a bare Exception for a decoder written in Python
        return ["custom"]
    return [step["type"] for step in description.get("decoders", [description])]


def _read_tiktoken(encoding: Any) -> TokenizerContents:
    tokens: list[bytes | None] = []
    for token_id in range(encoding.n_vocab):
        try:
            tokens.append(encoding.decode_single_token_bytes(token_id))
        except KeyError:
            tokens.append(None)
    for name in encoding.special_tokens_set:
        tokens[encoding.encode_single_token(name)] = None
    has_end_token = "<|endoftext|>" in encoding.special_tokens_set
    return TokenizerContents(tokens, (encoding.eot_token,) if has_end_token else ())
