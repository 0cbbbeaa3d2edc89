"""Reports `length` where SGLang would report `stop` for an output that is not whole."""

from __future__ import annotations

import functools
from typing import Any

from sglang.srt.managers.req import Req
from sglang.srt.managers.req_types import FINISH_LENGTH

from guided.decoding.stop_strings import StopStrings, is_whole
from guided.sglang.grammar import Grammar, describe


class _CutShort(FINISH_LENGTH):  # type: ignore[misc]
    """It still says what was `matched`, since that is what SGLang trims from the text."""

    def __init__(self, length: int, matched: int | str) -> None:
        super().__init__(length)
        self.matched = matched

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "matched": self.matched}


@functools.cache
def watch_endings() -> None:
    """A grammar is never told why its request ended, so this wraps the method that decides."""
    update = Req.update_finish_state

    @functools.wraps(update)
    def update_and_judge(request: Any, *arguments: Any, **options: Any) -> None:
        update(request, *arguments, **options)
        reason = request.finished_reason
        if reason is None or _own(request.grammar) is None or reason.to_json()["type"] != "stop":
            return
        try:
            if _leaves_valid_text(request, reason.matched):
                return
        except Exception as error:  # It would end every request of the server.
            describe(error)
        request.finished_reason = _CutShort(len(request.output_ids_through_stop), reason.matched)

    Req.update_finish_state = update_and_judge


def _own(grammar: Any) -> Grammar | None:
    """guided's, which SGLang may have wrapped in one that follows the thinking."""
    inner = getattr(grammar, "grammar", grammar)
    return inner if isinstance(inner, Grammar) else None


def _leaves_valid_text(request: Any, matched: int | str) -> bool:
    grammar, settings = request.grammar, request.sampling_params
    if grammar.current_token is None:  # SGLang judges the first token before the grammar has it.
        grammar = grammar.copy()
        grammar.accept_token(request.output_ids[0])
    own = _own(grammar)
    assert own is not None
    if own.is_terminated() and matched in own.vocabulary.eos_token_ids:
        return True
    start = len(request.output_ids) - own.guard.token_count  # past the thinking
    tokens = list(request.output_ids_through_stop)
    if isinstance(matched, str):
        # SGLang also looks for a `stop_regex` as plain text, and trims nothing if it is not there.
        stops = StopStrings(
            [matched],
            own.vocabulary,
            keeps_stop=settings.no_stop_trim,
            skips_special_tokens=settings.skip_special_tokens,
        )
        if any(map(stops.read, tokens)) and stops.cut is not None:
            if stops.cut.length >= request.send_token_offset:
                return stops.leaves_valid_text(own.index, start)
            del tokens[request.send_token_offset :]  # What was sent cannot be trimmed.
    elif own.vocabulary.tokens[matched] and not settings.no_stop_trim:
        tokens.pop()
    return is_whole(own.index, tokens[start:])
