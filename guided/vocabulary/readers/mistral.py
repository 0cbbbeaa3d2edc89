"""Reads mistral-common's `Tekkenizer` and `SentencePieceTokenizer`."""

from __future__ import annotations

from typing import Any

from guided.vocabulary.contents import TokenizerContents
from guided.vocabulary.readers import sentencepiece


def recognises(tokenizer: object) -> bool:
    return hasattr(tokenizer, "n_words") and (
        _is_tekken(tokenizer) or sentencepiece.recognises(getattr(tokenizer, "_model", None))
    )


def read(tokenizer: Any) -> TokenizerContents:
    if not _is_tekken(tokenizer):
        return sentencepiece.read(tokenizer._model)
    special = tokenizer.num_special_tokens
    texts = map(tokenizer.id_to_byte_piece, range(special, tokenizer.n_words))
    # Some names are members of an enum, whose `str()` is not their value.
    names = {"".join(tokenizer.id_to_piece(token_id)): token_id for token_id in range(special)}
    return TokenizerContents([*[None] * special, *texts], special_tokens=names)


def revision(tokenizer: Any, length: int) -> object:
    return None  # these tokenizers take no new tokens


def _is_tekken(tokenizer: object) -> bool:
    return hasattr(tokenizer, "id_to_byte_piece")
