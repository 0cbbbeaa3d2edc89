"""Reads the tokens that an engine gave, as the constraint does."""

from __future__ import annotations

import codecs
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from guided.decoding.logprobs import Logprobs
from guided.errors import IncompleteOutputError, brief
from guided.fsm.index import Index
from guided.vocabulary import Vocabulary

LOOP_REMEDY = (
    "bound the length of the string or list that it repeats in, say more in the prompt, or sample"
)
# A loop has this many rounds, and takes a third of the text, within these numbers of characters.
_ROUNDS, _SHORTEST_LOOP, _SURE_LOOP = 3, 24, 128
_LONGEST_PERIOD = 4_000
_STUCK_TOKENS = 384


class TokenLimit(NamedTuple):
    tokens: int
    remedy: str  # what to change for a higher one, as the end of a message
    is_full: bool = False  # The prompt has left no room for more.


@dataclass
class Output:
    """What a loop, guided's or an engine's own, has written for one request so far."""

    vocabulary: Vocabulary
    index: Index | None  # None if it is free
    limit: TokenLimit
    token_ids: list[int] = field(default_factory=list)
    is_done: bool = False
    is_at_limit: bool = False
    is_stopped: bool = False  # by a stop string, or by the caller's criteria
    pressed_at: int | None = None  # how many tokens it had when a budget first changed a mask
    logprobs: list[Logprobs] | None = None  # for each token, if they are wanted
    top_logprobs: int = 0  # Each has at least so many of the likeliest tokens.
    prompt_length: int | None = None  # for a prompt with media, whose ids only the engine knows
    error: Exception | None = None

    @classmethod
    def failed(cls, vocabulary: Vocabulary, error: Exception) -> Output:
        return cls(vocabulary, None, TokenLimit(0, ""), is_done=True, error=error)

    def snapshot(self) -> Output:
        """Its `is_done` stays as it is now. Its tokens are shared, and may still grow."""
        return self if self.is_done else replace(self, is_done=False)

    def read(self, length: int | None = None) -> Reading:
        """All of it, or its first tokens."""
        token_ids, vocabulary = self.token_ids[:length], self.vocabulary
        if self.index is not None:
            return read_tokens(self.index, vocabulary, token_ids)
        ends = (n for n, token in enumerate(token_ids) if token in vocabulary.eos_token_ids)
        length = next(ends, len(token_ids))
        text = vocabulary.decode(_texts(token_ids[:length], vocabulary))
        has_ended = length < len(token_ids)
        return Reading(text, length, has_ended, "" if has_ended else find_loop(text))


class NewText:
    """Reads an output as it grows, each token once."""

    def __init__(self, output: Output) -> None:
        """Its list of tokens must grow in place."""
        self._output, self._count, self._is_start = output, 0, True
        # A character may span tokens.
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def read(self) -> str:
        output, vocabulary = self._output, self._output.vocabulary
        new = output.token_ids[self._count :]
        self._count += len(new)
        if not (new := new if output.index else _texts(new, vocabulary)):
            return ""
        data = vocabulary.bytes_of(new, self._is_start)
        self._is_start = self._is_start and vocabulary.strips_until_text and not data
        return self._decoder.decode(data)


def is_text(token: int, vocabulary: Vocabulary) -> bool:
    """A free output leaves out special tokens, and those that the tokenizer lacks."""
    return token < vocabulary.size and vocabulary.tokens[token] is not None


def _texts(token_ids: list[int], vocabulary: Vocabulary) -> list[int]:
    return [token for token in token_ids if is_text(token, vocabulary)]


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


def is_stuck(token_ids: list[int]) -> bool:
    """Whether a loop has gone on for so long that it will not end. It looks only now and then."""
    if len(token_ids) < _STUCK_TOKENS or len(token_ids) % 64:
        return False
    periods = range(1, min(len(token_ids) // _ROUNDS, _STUCK_TOKENS) + 1)
    spans = ((n, max(_ROUNDS * n, _STUCK_TOKENS)) for n in periods)
    return any(token_ids[-span:-n] == token_ids[n - span :] for n, span in spans)


def name_of(token: int, vocabulary: Vocabulary) -> str:
    """The name of a special token, or nothing."""
    return next((name for name, each in vocabulary.special_tokens.items() if each == token), "")
