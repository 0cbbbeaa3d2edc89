"""Leans a model towards the words of the text, and ends a list or a loop that has left them."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from guided.decoding.backend import Logits
from guided.decoding.outputs import find_loop
from guided.decoding.sampling import Sampler, Sampling
from guided.extraction.nodes import parse
from guided.extraction.places import Place
from guided.extraction.support import has_gone_astray
from guided.vocabulary import Vocabulary

# A quotation that is any less likely, against the favourite, would only hide an invention.
_LEAST_ODDS = math.log(0.1)
_MOST_CANDIDATES, _TOKENS_BETWEEN_CHECKS = 16, 32


class Quoting(Sampler):
    """Greedy, but where the favourite would leave the text, it takes a likely token that does not.

    Such a value would be dropped otherwise. A value that must stay is the model's own. The
    confidence is that of the tokens taken, so a value that the model doubts is still dropped.
    """

    def __init__(
        self, text: str, vocabulary: Vocabulary, place: Place, may_go: bool, prompt_length: int
    ) -> None:
        """The output is a value at `place`."""
        super().__init__(Sampling(), None)
        self._whole, self._tokens = text, vocabulary.tokens
        self._place, self._may_go, self._start = place, may_go, prompt_length

    def pick(self, logits: Logits, tokens: Sequence[int]) -> int:
        best = super().pick(logits, tokens)
        if b"," in self._bytes(best) and self._is_astray(tokens, best):
            return self._closing(logits, best, self._bytes(best).partition(b",")[0])
        if self._is_looping(tokens):
            return self._closing(logits, best, b'"')
        likely = np.flatnonzero(logits > logits[best] + _LEAST_ODDS)
        if len(likely) < 2:
            return best
        ranked = _ranked(likely, logits)[:_MOST_CANDIDATES]
        data = self._written(tokens)
        # A small model says null too easily.
        if self._may_go and self._place.is_quotable and not data.strip():
            return next((t for t in ranked if not self._bytes(t).lstrip().startswith(b"n")), best)
        if self._is_records and not data.strip(b" ["):  # And it leaves a list empty too easily.
            return next((t for t in ranked if not {*b"]n"} & {*self._bytes(t)}), best)
        if (begun := self._open_string(data)) is None:
            return best
        return next((each for each in ranked if self._fits(begun + self._bytes(each))), best)

    def _is_astray(self, tokens: Sequence[int], comma: int) -> bool:
        """Whether the comma adds to a list in which the model only invents or repeats by now."""
        data = self._written(tokens)
        data += self._bytes(comma).partition(b",")[0]
        node = parse(data, self._place) if b"[" in data else None
        while node and node.children and node.children[-1].is_open:
            node = node.children[-1]
        if node is None or node.text != "[" or not node.is_open:
            return False
        return has_gone_astray(node, self._whole)

    def _is_looping(self, tokens: Sequence[int]) -> bool:
        """Whether an optional string has left the text, and says one thing over and over."""
        if (len(tokens) - self._start + 1) % _TOKENS_BETWEEN_CHECKS:
            return False
        begun = self._open_string(self._written(tokens))
        return bool(begun and find_loop(begun.decode(errors="replace")) and not self._fits(begun))

    def _closing(self, logits: Logits, best: int, start: bytes) -> int:
        """The likeliest token with that start that adds no item, if the schema allows one."""
        for token in _ranked(np.flatnonzero(logits > -math.inf), logits):
            text = self._bytes(token)
            if text.startswith(start) and b"," not in text.partition(b"]")[0]:
                return token
        return best

    @cached_property
    def _is_records(self) -> bool:
        """Whether an optional key holds a list of objects, which the text can confirm."""
        place = self._place
        is_list = self._may_go and "array" in place.kinds and not place.is_inferred
        return is_list and any(each.is_quotable for each in place.item(0).members)

    @cached_property
    def _text(self) -> bytes:
        return self._whole.encode().lower()

    def _open_string(self, data: bytes) -> bytes | None:
        """What there is so far of a string that is to be a quotation."""
        node, may_go = parse(data, self._place), self._may_go
        while node and node.children:
            node = node.children[-1]
            may_go = node.may_go
        if node and node.is_open and not node.is_container and node.place.is_plain_text and may_go:
            return data[node.start + 1 :]
        return None

    def _fits(self, content: bytes) -> bool:
        """An empty string fits, as the model's way to say that there is none."""
        if b"\\" in content:
            return True
        words, quote, _ = content.lower().partition(b'"')
        at = self._text.find(words)
        while at >= 0 and words:
            end = at + len(words)
            if not (self._is_within_word(at) or (quote and self._is_within_word(end))):
                break
            at = self._text.find(words, at + 1)
        return at >= 0 and not words[:1].isspace()

    def _is_within_word(self, at: int) -> bool:
        return at > 0 and bool(re.fullmatch(rb"[a-z]{2}|[0-9]{2}", self._text[at - 1 : at + 1]))

    def _written(self, tokens: Sequence[int]) -> bytes:
        return b"".join(map(self._bytes, tokens[self._start :]))

    def _bytes(self, token: int) -> bytes:
        return (self._tokens[token] if token < len(self._tokens) else None) or b""


def _ranked(tokens: NDArray[np.intp], logits: Logits) -> list[int]:
    """The likeliest first."""
    ranked: list[int] = tokens[np.argsort(-logits[tokens], kind="stable")].tolist()
    return ranked
