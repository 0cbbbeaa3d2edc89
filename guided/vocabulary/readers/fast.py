"""Reads a `tokenizers.Tokenizer`, bare or inside a Hugging Face fast tokenizer."""

from __future__ import annotations

import re
from typing import Any

from guided.vocabulary.contents import TokenizerContents, by_id
from guided.vocabulary.decoder_chain import decode_each, describe


def recognises(tokenizer: object) -> bool:
    return all(hasattr(_backend(tokenizer), n) for n in ("get_added_tokens_decoder", "decoder"))


def read(tokenizer: Any) -> TokenizerContents:
    backend = _backend(tokenizer)
    added = backend.get_added_tokens_decoder()
    spellings = {i: spelling for spelling, i in backend.get_vocab(with_added_tokens=False).items()}
    # The decoder is fed `id_to_token`, which unlike `token.content` may be normalised.
    spellings.update({token_id: backend.id_to_token(token_id) for token_id in added})

    # An ordinary token that was only given a role, as in `pad_token = "!"`, is still text.
    named = set(getattr(tokenizer, "all_special_tokens", ()))
    special = {t.content: i for i, t in added.items() if t.special or t.content in named}
    return contents_of(spellings, special, _unknown_id(backend), backend.decoder)


def contents_of(
    spellings: dict[Any, str], special: dict[str, int], unknown: int | None, decoder: Any
) -> TokenizerContents:
    length = max(spellings, default=-1) + 1
    for token_id in [*special.values(), unknown]:
        spellings.pop(token_id, None)
    later, first = decode_each(decoder, list(spellings.values()))
    tokens = by_id(zip(spellings, (text or None for text in later), strict=True), length)
    if first is None:
        return TokenizerContents(tokens, special_tokens=special)
    texts = zip(spellings, first, strict=True)
    first_tokens = by_id((each for each in texts if tokens[each[0]]), length)
    return TokenizerContents(tokens, first_tokens, special_tokens=special)


def revision(tokenizer: Any, length: int) -> object:
    backend = _backend(tokenizer)
    special = getattr(tokenizer, "all_special_tokens", None)
    if special is None:
        special = [i for i, token in backend.get_added_tokens_decoder().items() if token.special]
    # A new token takes the next id. Asking for the size instead may copy the whole vocabulary.
    return backend.id_to_token(length), frozenset(special), describe(backend.decoder)


def _backend(tokenizer: object) -> Any:
    return getattr(tokenizer, "backend_tokenizer", tokenizer)


def _unknown_id(backend: Any) -> int | None:
    model = backend.model
    if hasattr(model, "unk_token"):
        return None if model.unk_token is None else backend.token_to_id(model.unk_token)
    # A Unigram model tells only in its saved form.
    found = re.search(rb'"unk_id":\s*(\d+)', model.__getstate__())
    return int(found[1]) if found else None
