"""Reads the tokens that an engine gave, as the constraint does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from guided.errors import GenerationError, IncompleteOutputError
from guided.fsm.index import Index
from guided.vocabulary import Vocabulary


class Reading(NamedTuple):
    text: str
    length: int  # in tokens, without the end
    has_ended: bool


def read_tokens(index: Index, vocabulary: Vocabulary, token_ids: Sequence[int]) -> Reading:
    """They are checked afresh, since other settings can overrule a mask.

    A tokenizer would drop the special tokens that were asked for, or space them out.
    """
    matcher = index.matcher()
    for length, token in enumerate(token_ids):
        was_whole = matcher.can_end
        if not matcher.advance(token):
            break
        if matcher.is_finished:
            ending = "" if was_whole else name_of(token, vocabulary)
            return Reading(vocabulary.decode(token_ids[:length]) + ending, length, True)
    return Reading(vocabulary.decode(token_ids[: matcher.token_count]), matcher.token_count, False)


def whole_text(index: Index, vocabulary: Vocabulary, token_ids: Sequence[int], remedy: str) -> str:
    """For an engine that stops only at an end token or at its limit, which `remedy` would raise."""
    reading = read_tokens(index, vocabulary, token_ids)
    if reading.has_ended:
        return reading.text
    if reading.length < len(token_ids):
        raise GenerationError(
            f"token {reading.length} of the output is one that the constraint forbids: "
            "the scores were NaN, or something overruled the mask"
        )
    raise cut_off(reading.text, reading.length, remedy)


def cut_off(text: str, limit: int, remedy: str) -> IncompleteOutputError:
    error = IncompleteOutputError(
        f"the output was cut off at the limit of {limit} tokens: {remedy}"
    )
    error.partial_text, error.partial_texts, error.token_limit = text, {0: text}, limit
    return error


def name_of(token: int, vocabulary: Vocabulary) -> str:
    """The name of a special token, or nothing."""
    return next((name for name, each in vocabulary.special_tokens.items() if each == token), "")
