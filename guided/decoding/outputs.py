"""Reads the tokens that an engine gave, as the constraint does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from guided.errors import GenerationError, IncompleteOutputError, brief
from guided.fsm.index import Index
from guided.vocabulary import Vocabulary

LOOP_REMEDY = (
    "bound the length of the string or list that it repeats in, say more in the prompt, or sample"
)
# A loop has this many rounds, and takes a third of the text, within these numbers of characters.
_ROUNDS, _SHORTEST_LOOP, _SURE_LOOP = 3, 24, 128
_LONGEST_PERIOD = 4_000


class Reading(NamedTuple):
    text: str
    length: int  # in tokens, without the end
    has_ended: bool
    loop: str = ""  # what an unfinished output says over and over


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
    text = vocabulary.decode(token_ids[: matcher.token_count])
    loop = find_loop(text)
    # A repeat that the constraint demands comes to an end.
    is_demanded = loop and matcher.forced_bytes().startswith(loop.encode())
    return Reading(text, matcher.token_count, False, "" if is_demanded else loop)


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
    raise cut_off(reading, reading.length, remedy)


def read_free_text(text: str, length: int, has_ended: bool) -> Reading:
    return Reading(text, length, has_ended, "" if has_ended else find_loop(text))


def cut_off(reading: Reading, limit: int, remedy: str) -> IncompleteOutputError:
    text, loop = reading.text, reading.loop
    advice = f", and is repeating {brief(loop)}: {LOOP_REMEDY}" if loop else f": {remedy}"
    error = IncompleteOutputError(f"the output was cut off at the limit of {limit} tokens{advice}")
    error.partial_text, error.partial_texts, error.token_limit = text, {0: text}, limit
    error.is_repeating = bool(loop)
    return error


def find_loop(text: str) -> str:
    """What the end of a text says over and over, or nothing."""
    least = min(max(len(text) // 3, _SHORTEST_LOOP), _SURE_LOOP)
    for period in range(1, min(len(text) // _ROUNDS, _LONGEST_PERIOD) + 1):
        span = max(_ROUNDS * period, least)
        if span <= len(text) and text.endswith(text[len(text) - span : -period]):
            return text[-period:]
    return ""


def name_of(token: int, vocabulary: Vocabulary) -> str:
    """The name of a special token, or nothing."""
    return next((name for name, each in vocabulary.special_tokens.items() if each == token), "")
