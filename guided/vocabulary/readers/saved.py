"""Reads a `Tokenizer` of tokenizers 1.0, which shows its decoder only in its saved form."""

from __future__ import annotations

import json
from typing import Any

from guided.vocabulary.contents import TokenizerContents, unreadable
from guided.vocabulary.readers.fast import contents_of


def recognises(tokenizer: object) -> bool:
    kind = type(_backend(tokenizer))
    return hasattr(kind, "compile" if hasattr(kind, "to_str") else "decode_tokens")


def read(tokenizer: Any) -> TokenizerContents:
    saved = json.loads(_saved(tokenizer))
    # The saved form does not have the real id of a token that was added since it was loaded.
    compiled, model = _backend(tokenizer).compile(), saved["model"]
    spellings = {token: spelling for spelling, token in compiled.get_vocab().items()}
    added = compiled.added_tokens
    spellings.update({token: compiled.id_to_token(token) for token in added})
    special = {each.content: token for token, each in added.items() if each.special}
    unknown = (
        compiled.token_to_id(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")
    )
    return contents_of(spellings, special, unknown, saved["decoder"])


def revision(tokenizer: Any, length: int) -> object:
    return hash(_saved(tokenizer))


def _backend(tokenizer: object) -> Any:
    return getattr(tokenizer, "backend_tokenizer", tokenizer)


def _saved(tokenizer: Any) -> str:
    backend = _backend(tokenizer)
    if not hasattr(backend, "to_str"):
        raise unreadable("a CompiledTokenizer, which hides its decoder: pass the Tokenizer itself")
    return str(backend.to_str())
