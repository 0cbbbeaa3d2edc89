"""Finds the outputs that vLLM would report as `stop`, though they are not whole."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any, NamedTuple

import guided
from guided.vllm.log import report

# The `stop_reason` of such an output. The backend also sends it from the engine to the front end.
PRESSED = "guided_budget"
INCOMPLETE = "guided_incomplete"
CAUSES = frozenset({PRESSED, INCOMPLETE})


class Cut(NamedTuple):
    """What a stop string leaves: the first `length` tokens, and `rest` of the next."""

    length: int
    rest: bytes


class StopStrings:
    """Finds where vLLM's front end will cut an output at one of its `stop` strings."""

    def __init__(self, params: Any, vocabulary: guided.Vocabulary) -> None:
        self._stops = [stop.encode(errors="surrogatepass") for stop in params.stop]
        self._keeps_stop: bool = params.include_stop_str_in_output
        self._min_tokens: int = params.min_tokens
        self._texts = vocabulary.tokens
        named = {} if params.skip_special_tokens else vocabulary.special_tokens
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

    def leaves_valid_text(self, index: guided.Index, start: int = 0) -> bool:
        """Whether the text before the cut is complete. The constraint began at token `start`."""
        assert self.cut is not None
        length, rest = self.cut
        tokens = self._tokens[start:length]
        if length >= start:
            try:
                tokens += [self._texts.index(bytes([byte])) for byte in rest]
            except ValueError:
                return False
        matcher = index.matcher()
        return all(map(matcher.advance, tokens)) and matcher.can_end


class Bans:
    """The tokens that a request's `allowed_token_ids` and `bad_words` rule out."""

    def __init__(self, params: Any) -> None:
        allowed = params.allowed_token_ids
        self._allowed = {*allowed, *params.all_stop_token_ids} if allowed else None
        self._words: list[list[int]] = params.bad_words_token_ids or []
        self._tokens: list[int] = []

    def read(self, token: int) -> bool:
        """Whether it was banned."""
        tokens = self._tokens
        tokens.append(token)
        if self._allowed is not None and token not in self._allowed:
            return True
        return any(tokens[-len(word) :] == word for word in self._words)


class Replay:
    """Follows a processor's output in the front end, which a processor has no way to talk to."""

    def __init__(
        self,
        matcher: guided.Matcher,
        index: guided.Index,
        stops: StopStrings | None,
        bans: Bans | None = None,
    ) -> None:
        self._matcher = matcher
        self._index = index
        self._stops = stops
        self._bans = bans
        self._cause: str | None = None

    def read(self, tokens: Sequence[int]) -> str | None:
        """Why the output must not be reported as `stop`, if it ends with these tokens."""
        try:
            for token in tokens:
                self._cause = self._cause or self._judge(token)
        except Exception as error:  # It would end every request of the server.
            report(error)
            self._cause = INCOMPLETE
        return self._cause

    def _judge(self, token: int) -> str | None:
        matcher, stops = self._matcher, self._stops
        if stops is not None and stops.cut is not None:
            return None
        if self._bans is not None and self._bans.read(token):
            return INCOMPLETE  # The model had no score left, so the token was drawn blind.
        if matcher.max_tokens is not None:
            if matcher.is_pressed:
                return PRESSED
            if not matcher.advance(token):
                return INCOMPLETE
        if stops is not None and stops.read(token) and not stops.leaves_valid_text(self._index):
            return INCOMPLETE
        return None


def has_stopped(request: Any) -> bool:
    """Whether the engine has just ended the request at an end token."""
    return str(request.get_finished_reason()) == "stop"
