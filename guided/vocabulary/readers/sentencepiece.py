"""Reads a `sentencepiece.SentencePieceProcessor`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from guided.vocabulary.bytes import BYTE_TOKENS
from guided.vocabulary.contents import TokenizerContents, unreadable
from guided.vocabulary.probing import contents_checked_against

_SPACE_MARK = "▁"


def recognises(tokenizer: object) -> bool:
    return hasattr(tokenizer, "id_to_piece") and hasattr(tokenizer, "is_byte")


def read(processor: Any) -> TokenizerContents:
    length = processor.get_piece_size()
    if not length:
        raise unreadable("a SentencePiece processor that has no model loaded")
    tokens: list[bytes | None] = [None] * length
    words = []
    special = {}
    for token_id, piece in enumerate(processor.id_to_piece(list(range(length)))):
        if processor.is_byte(token_id):
            tokens[token_id] = BYTE_TOKENS[piece.encode()]
        elif processor.is_control(token_id) or processor.is_unknown(token_id):
            special[piece] = token_id
        else:
            tokens[token_id] = piece.replace(_SPACE_MARK, " ").encode()
            if piece.startswith(_SPACE_MARK):
                words.append(token_id)
    # Whether the first piece loses its space is a setting that the processor does not show.
    first_tokens = list(tokens)
    for token_id in words:
        first_tokens[token_id] = processor.decode([token_id]).encode()
    contents = contents_checked_against(processor.decode, tokens, first_tokens)
    return replace(contents, special_tokens=special)


def revision(processor: Any, length: int) -> object:
    # `load` puts another model in the same processor.
    size = processor.get_piece_size()
    return size, [processor.id_to_piece(token_id) for token_id in range(size)[:: -(size // 4 + 1)]]
