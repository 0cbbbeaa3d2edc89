"""Finds the outputs that vLLM would report as `stop`, though they are not whole.

The front end takes no token on trust. The backend sends a receipt for those that it has checked,
and a processor's are checked again. So a vLLM that skips either route gives no free text as valid.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import guided
from guided.decoding.stop_strings import StopStrings
from guided.vllm.log import report

# The `stop_reason` of such an output.
PRESSED = "guided_budget"
INCOMPLETE = "guided_incomplete"
_RECEIPT = "guided_checked"


def receipt(count: int, cause: str | None, stop_reason: int | str | None) -> str:
    """Says that `count` tokens are checked. It travels as the `stop_reason`, and holds vLLM's."""
    if stop_reason is None or str(stop_reason).startswith(_RECEIPT):
        stop_reason = ""
    return f"{_RECEIPT} {count} {cause or ''} {stop_reason}"


class Receipts:
    """Follows the backend's output in the front end."""

    def __init__(self) -> None:
        self._count = 0

    def read(self, count: int, sent: object) -> tuple[str | None, int | str | None] | None:
        """The cause and vLLM's `stop_reason`, if `sent` is a receipt for `count` more tokens."""
        self._count += count
        parts = str(sent).split(" ", 3)
        if parts[:2] != [_RECEIPT, str(self._count)]:
            return None
        cause, reason = parts[2:]
        return cause or None, int(reason) if reason.isdecimal() else reason or None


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
        if matcher.max_tokens is not None and matcher.is_pressed:
            return PRESSED
        if not matcher.advance(token):
            return INCOMPLETE
        if stops is not None and stops.read(token) and not stops.leaves_valid_text(self._index):
            return INCOMPLETE
        return None
