"""Finds where a server cuts an output at a stop string, and whether what is left is valid."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from guided.fsm.index import Index
from guided.vocabulary import Vocabulary


class Cut(NamedTuple):
    """What a stop string leaves: the first `length` tokens, and `rest` of the next."""

    length: int
    rest: bytes


class StopStrings:
    """Reads an output token by token, until the engine will cut it at one of `stops`."""

    def __init__(
        self,
        stops: Iterable[str],
        vocabulary: Vocabulary,
        *,
        keeps_stop: bool,
        skips_special_tokens: bool,
        min_tokens: int = 0,
    ) -> None:
        self._stops = [stop.encode(errors="surrogatepass") for stop in stops]
        self._keeps_stop = keeps_stop
        self._min_tokens = min_tokens
        self._texts = vocabulary.tokens
        named = {} if skips_special_tokens else vocabulary.special_tokens
        self._names = {token: name.encode(errors="replace") for name, token in named.items()}
        self._text = bytearray()
        self._tokens: list[int] = []
        self._offsets = [0]  # in the text, after each count of tokens
        self.cut: Cut | None = None

    def read(self, token: int) -> bool:
        """Whether this is the token at which the output is cut."""
        if self.cut is not None:
            return False
        text, searched = self._text, len(self._text)
        text += self._texts[token] or self._names.get(token, b"")
        self._tokens.append(token)
        self._offsets.append(len(text))
        if len(self._tokens) <= self._min_tokens:
            return False
        found = [
            (start, start + len(stop))
            for stop in self._stops
            if (start := text.find(stop, max(searched + 1 - len(stop), 0))) >= 0
        ]
        if not found:
            return False
        start, end = min(found, key=lambda span: span[1])
        kept = end if self._keeps_stop else start
        length = bisect_right(self._offsets, kept) - 1
        self.cut = Cut(length, bytes(text[self._offsets[length] : kept]))
        return True

    def leaves_valid_text(self, index: Index, start: int = 0) -> bool:
        """Whether the text before the cut is complete. The constraint began at token `start`."""
        assert self.cut is not None
        length, rest = self.cut
        tokens = self._tokens[start:length]
        if length >= start:
            try:
                tokens += [self._texts.index(bytes([byte])) for byte in rest]
            except ValueError:
                return False
        return is_whole(index, tokens)


def is_whole(index: Index, tokens: Iterable[int]) -> bool:
    matcher = index.matcher()
    return all(map(matcher.advance, tokens)) and matcher.can_end
