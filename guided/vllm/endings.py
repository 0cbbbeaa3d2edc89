"""Finds the outputs that vLLM would report as `stop`, though they are not whole."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import guided
from guided.decoding.stop_strings import StopStrings
from guided.vllm.log import report

# The `stop_reason` of such an output. The backend also sends it from the engine to the front end.
PRESSED = "guided_budget"
INCOMPLETE = "guided_incomplete"
CAUSES = frozenset({PRESSED, INCOMPLETE})


def stop_strings_of(params: Any, vocabulary: guided.Vocabulary) -> StopStrings:
    return StopStrings(
        params.stop,
        vocabulary,
        keeps_stop=params.include_stop_str_in_output,
        skips_special_tokens=params.skip_special_tokens,
        min_tokens=params.min_tokens,
    )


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
