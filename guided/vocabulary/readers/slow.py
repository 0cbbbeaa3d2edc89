"""Reads a Hugging Face tokenizer written in Python, SentencePiece-backed ones included.

Each class decodes in its own way, so every token is decoded between two known ones to see what it
adds.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from guided.vocabulary.bytes import BYTE_TOKENS, decode_byte_level
from guided.vocabulary.contents import TokenizerContents, by_id, unreadable
from guided.vocabulary.probing import contents_checked_against, is_whole_text

_Token = TypeVar("_Token")
_Spelling = str | bytes  # tokenizers built on tiktoken may spell in bytes
_Texts = tuple[bytes | None, bytes | None]  # as a later token, and as the first

_NEVER: _Texts = (None, None)


def recognises(tokenizer: object) -> bool:
    return hasattr(tokenizer, "convert_tokens_to_string") and hasattr(tokenizer, "get_vocab")


def read(tokenizer: Any) -> TokenizerContents:
    def decode(token_ids: list[int]) -> str:
        return str(tokenizer.decode(token_ids, clean_up_tokenization_spaces=False))

    ids: dict[_Spelling, int] = tokenizer.get_vocab()
    added = getattr(tokenizer, "added_tokens_decoder", {})
    special = _special_ids(tokenizer, ids, added)
    ordinary = {s: i for s, i in ids.items() if i not in special and i not in added}
    if not ordinary:
        raise unreadable(f"a {type(tokenizer).__name__} that has no ordinary tokens")
    anchor = next((s for s in ("a", b"a", "e", "1") if s in ordinary), next(iter(ordinary)))

    # `decode` takes many times as long as the method that does its work.
    join = tokenizer.convert_tokens_to_string
    probe = _prober(join, anchor)
    raw_bytes = _raw_bytes_reader(join, ordinary, anchor)
    texts: dict[int, _Texts] = {}
    for spelling, token_id in ordinary.items():
        raw = raw_bytes(spelling)
        texts[token_id] = probe(spelling) if raw is None or is_whole_text(raw) else (raw, raw)
    if sum(each == _NEVER for each in texts.values()) > len(texts) // 10:
        raise unreadable(
            f"a {type(tokenizer).__name__}: what it decodes cannot be told one token at a time"
        )

    # `decode` may set added tokens apart with spaces, and start afresh after them. One whose text
    # then depends on what follows is left out.
    word = next((i for i, (later, _) in texts.items() if _is_word(later)), ids[anchor])
    probes = [_prober(decode, ids[anchor]), _prober(decode, word)]
    for token_id in added.keys() - special:
        (later, first), (other_later, other_first) = (each(token_id) for each in probes)
        if later == other_later:
            texts[token_id] = later, first if first == other_first else None

    length = max([*ids.values(), *added]) + 1
    tokens = by_id(((i, later or None) for i, (later, _) in texts.items()), length)
    first_tokens = by_id(((i, first) for i, (later, first) in texts.items() if later), length)
    names = {s: i for s, i in ids.items() if i in special and s and isinstance(s, str)}
    names.update({token.content: i for i, token in added.items() if i in special})
    return replace(contents_checked_against(decode, tokens, first_tokens), special_tokens=names)


def revision(tokenizer: Any, length: int) -> object:
    return len(tokenizer), tuple(getattr(tokenizer, "all_special_tokens", ()))


def _special_ids(tokenizer: Any, ids: dict[_Spelling, int], added: dict[int, Any]) -> set[int]:
    special = {token_id for token_id, token in added.items() if token.special}
    special.update(getattr(tokenizer, "all_special_ids", ()))
    model = getattr(tokenizer, "sp_model", None)
    if model is not None:
        # By spelling, because the tokenizer may number the pieces differently.
        for piece_id in range(model.get_piece_size()):
            if model.is_control(piece_id) or model.is_unknown(piece_id):
                special.add(ids.get(model.id_to_piece(piece_id), -1))
    return special


def _prober(decode: Callable[[list[_Token]], str], anchor: _Token) -> Callable[[_Token], _Texts]:
    """Make a function that finds the text of a token from what it adds next to `anchor`."""
    before = decode([anchor])
    after = decode([anchor, anchor])[len(before) :]

    def probe(token: _Token) -> _Texts:
        inside, leading = decode([anchor, token, anchor]), decode([token, anchor])
        if not inside.startswith(before) or not inside[len(before) :].endswith(after):
            return _NEVER
        first = leading.removesuffix(after).encode() if leading.endswith(after) else None
        return inside[len(before) :].removesuffix(after).encode(), first

    return probe


def _raw_bytes_reader(
    join: Callable[[list[_Spelling]], str], ids: dict[_Spelling, int], anchor: _Spelling
) -> Callable[[Any], bytes | None]:
    """Find how parts of characters are spelt, since decoding one alone does not show its bytes."""

    def spells_e_acute(*parts: str) -> bool:
        return all(part in ids for part in parts) and "é" in join([anchor, *parts, anchor])

    if isinstance(anchor, bytes):
        return lambda spelling: spelling if isinstance(spelling, bytes) else None
    if spells_e_acute("<0xC3>", "<0xA9>"):
        return lambda spelling: BYTE_TOKENS.get(spelling.encode())
    if not spells_e_acute("\xc3", "\xa9"):
        return lambda spelling: None
    if "Ġ" in ids:
        return decode_byte_level
    return lambda spelling: spelling.encode("latin-1", errors="ignore")  # as ByT5 does


def _is_word(text: bytes | None) -> bool:
    return text is not None and text.startswith(b" ") and text[1:].isalpha()
