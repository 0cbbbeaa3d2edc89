"""Reads the vocabulary of a GGUF file, from llama-cpp-python's `Llama` or its `tokenizer()`.

`Llama.detokenize` would not do: it loses every token of more than 32 bytes.
"""

from __future__ import annotations

import ctypes
import sys
import weakref
from typing import Any

from guided.vocabulary.contents import TokenizerContents, unreadable

_ends = weakref.WeakKeyDictionary[Any, list[int]]()


def recognises(tokenizer: object) -> bool:
    return type(getattr(tokenizer, "_model", None)).__module__.startswith("llama_cpp.")


def read(tokenizer: Any) -> TokenizerContents:
    library, vocab = _open(tokenizer)
    tokens: list[bytes | None] = []
    special = {}
    controls = library.LLAMA_TOKEN_ATTR_CONTROL | library.LLAMA_TOKEN_ATTR_UNKNOWN
    buffer = ctypes.create_string_buffer(256)
    for token in range(library.llama_vocab_n_tokens(vocab)):
        while (
            size := library.llama_token_to_piece(vocab, token, buffer, len(buffer), 0, False)
        ) < 0:
            buffer = ctypes.create_string_buffer(-size)
        kind = library.llama_vocab_get_attr(vocab, token)
        is_special = kind & controls or library.llama_vocab_is_eog(vocab, token)
        if is_special:
            special[library.llama_vocab_get_text(vocab, token).decode(errors="replace")] = token
        is_text = size and not is_special and not kind & library.LLAMA_TOKEN_ATTR_UNUSED
        tokens.append(buffer.raw[:size] if is_text else None)
    # The engine keeps the space before a SentencePiece model's first word.
    return TokenizerContents(tokens, special_tokens=special)


def revision(tokenizer: Any, length: int) -> object:
    return _open(tokenizer)[1]


def eos_token_ids(tokenizer: Any) -> list[int]:
    """All that the engine stops at, which are more than `token_eos()`."""
    library, vocab = _open(tokenizer)
    if (model := tokenizer._model) not in _ends:  # It takes a foreign call for each token.
        tokens = range(library.llama_vocab_n_tokens(vocab))
        _ends[model] = [token for token in tokens if library.llama_vocab_is_eog(vocab, token)]
    return _ends[model]


def _open(tokenizer: Any) -> tuple[Any, Any]:
    if tokenizer._model.model is None:
        raise unreadable("a Llama that has been closed")
    return sys.modules["llama_cpp"], tokenizer._model.vocab
