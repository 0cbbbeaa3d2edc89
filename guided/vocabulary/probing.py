"""Holds a reading of a tokenizer to its `decode`, where the rules of decoding are not on show."""

from __future__ import annotations

import random
from collections.abc import Callable

from guided.vocabulary.contents import TokenizerContents, unreadable

_Decode = Callable[[list[int]], str]

_TRIALS = 64


def contents_checked_against(
    decode: _Decode, tokens: list[bytes | None], first_tokens: list[bytes | None]
) -> TokenizerContents:
    """Learn what follows a blank first token, and refuse a `decode` that the tokens do not fit."""
    texts = {
        token_id: (first, later)
        for token_id, (first, later) in enumerate(zip(first_tokens, tokens, strict=True))
        if first is not None and later is not None
    }
    _try_samples(decode, texts)
    if first_tokens == tokens:
        return TokenizerContents(tokens)
    habits = _habits_of_blank_tokens(decode, texts)
    # One rule has to serve them all. A lone space sets it, as encoding may put that first.
    ranked = sorted(habits, key=lambda token_id: (tokens[token_id] != b" ", -token_id))
    strips_until_text = bool(ranked and habits[ranked[0]])
    first_tokens = list(first_tokens)
    for token_id, habit in habits.items():
        if habit != strips_until_text:
            first_tokens[token_id] = None
    if strips_until_text:
        # A decoder that strips a fixed number of spaces has fewer left to strip after a blank.
        for token_id, (first, later) in texts.items():
            if (
                first
                and later.startswith(b"  ")
                and decode([ranked[0], token_id]).encode() != first
            ):
                first_tokens[token_id] = None
    return TokenizerContents(tokens, first_tokens, strips_until_text)


def _habits_of_blank_tokens(
    decode: _Decode, texts: dict[int, tuple[bytes, bytes]]
) -> dict[int, bool | None]:
    """Whether each blank token leaves the next one first; None if it does something else."""
    blanks = [token_id for token_id, (first, _) in texts.items() if not first]
    words = (i for i, (first, later) in texts.items() if first != later and first.isalpha())
    word = next(words, None)
    if word is None:
        return dict.fromkeys(blanks, False)
    first, later = texts[word]
    # One blank is enough to try: the engine never allows two in a row.
    rules = {later: False, first: True}
    return {blank: rules.get(decode([blank, word]).encode()) for blank in blanks}


def _try_samples(decode: _Decode, texts: dict[int, tuple[bytes, bytes]]) -> None:
    # Parts of characters do not decode alone.
    candidates = [i for i, (first, _) in texts.items() if first and is_whole_text(first)]
    # Many decoders trim white space off the end. That is let pass unless words carry their space
    # at the end, when it would change nearly every output.
    unspaced = [i for i in candidates if not texts[i][1].decode(errors="ignore")[-1:].isspace()]
    if len(unspaced) > 0.9 * len(candidates):
        candidates = unspaced
    rng = random.Random(0)
    for _ in range(_TRIALS if candidates else 0):
        head, *rest = sample = rng.choices(candidates, k=3)
        expected = b"".join([texts[head][0], *(texts[token_id][1] for token_id in rest)])
        decoded = decode(sample)
        if decoded.encode() != expected:
            raise unreadable(
                f"a tokenizer whose output cannot be told one token at a time: it decodes {sample} "
                f"to {decoded!r}, but their texts add up to {expected.decode(errors='replace')!r}"
            )


def is_whole_text(text: bytes) -> bool:
    """Whether `text` holds no part of a character without the rest."""
    return text.decode(errors="ignore").encode() == text
