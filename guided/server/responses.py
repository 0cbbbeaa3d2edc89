"""Writes outputs in OpenAI's form, whole or as the chunks of a stream."""

from __future__ import annotations

import secrets
import time
from itertools import accumulate
from typing import Any

from guided.chat.replies import Call
from guided.server.choices import Delta
from guided.server.logprobs import Token
from guided.server.plans import Plan

Json = dict[str, Any]
_LEAST_LOGPROB = -9999.0  # JSON has no infinity.


class Responses:
    """For one request."""

    def __init__(self, plan: Plan, model: str) -> None:
        self._plan, self._written = plan, 0
        self._given = sum(each.length for each in plan.prompts)
        self._head: Json = {
            "id": ("chatcmpl-" if plan.is_chat else "cmpl-") + secrets.token_hex(12),
            "created": int(time.time()),
            "model": model,
        }
        if plan.notes:
            self._head["notes"] = plan.notes
        self._offsets: dict[int, int] = {}  # in the text of each choice that has begun

    def whole(self, deltas: list[Delta]) -> Json:
        merged: dict[int, Delta] = {}
        for delta in deltas:
            if (echo := merged.get(delta.number)) is not None:
                delta.content, delta.tokens = (
                    echo.content + delta.content,
                    echo.tokens + delta.tokens,
                )
            merged[delta.number] = delta
        choices = [self._choice(merged[number], is_chunk=False) for number in sorted(merged)]
        kind = "chat.completion" if self._plan.is_chat else "text_completion"
        return {**self._head, "object": kind, "choices": choices, "usage": self._usage()}

    def chunk(self, delta: Delta | None) -> Json:
        """Without a delta, the last one, which has the usage."""
        kind = "chat.completion.chunk" if self._plan.is_chat else "text_completion"
        if delta is None:
            return {**self._head, "object": kind, "choices": [], "usage": self._usage()}
        return {**self._head, "object": kind, "choices": [self._choice(delta, is_chunk=True)]}

    def _usage(self) -> Json:
        counts = {"prompt_tokens": self._given, "completion_tokens": self._written}
        return {**counts, "total_tokens": sum(counts.values())}

    def _choice(self, delta: Delta, is_chunk: bool) -> Json:
        self._written += delta.written
        self._given = delta.prompt_length or self._given
        is_first, is_scored = delta.number not in self._offsets, self._plan.top_logprobs is not None
        offset = self._offsets.setdefault(delta.number, 0)
        choice: Json = {"index": delta.number}
        if self._plan.is_chat:
            choice["delta" if is_chunk else "message"] = _message(delta, is_first, is_chunk)
            logprobs: Json = {"content": list(map(_scored, delta.tokens)), "refusal": None}
        else:
            *starts, self._offsets[delta.number] = accumulate(
                map(_width, delta.tokens), initial=offset
            )
            choice["text"], logprobs = delta.content, _columns(delta.tokens, starts)
        choice["logprobs"] = logprobs if is_scored else None
        return {**choice, "finish_reason": delta.finish_reason, "stop_reason": delta.stop_reason}


def _message(delta: Delta, is_first: bool, is_chunk: bool) -> Json:
    message: Json = {"role": "assistant"} if is_first else {}
    if delta.content or is_first:
        message["content"] = delta.content or (None if delta.calls else "")
    if delta.reasoning:  # vLLM's name, and that of SGLang and llama-server
        message["reasoning"] = message["reasoning_content"] = delta.reasoning
    if delta.calls:
        message["tool_calls"] = [
            ({"index": number} if is_chunk else {}) | _call(call)
            for number, call in delta.calls.items()
        ]
    return message


def _call(call: Call) -> Json:
    function = {"name": call.name, "arguments": call.parsed}
    return {"id": call.id, "type": "function", "function": function}


def _entry(data: bytes, logprob: float | None) -> Json:
    return {"token": _text(data), "logprob": _finite(logprob), "bytes": list(data)}


def _scored(token: Token) -> Json:
    top = [_entry(*each) for each in token.top]
    return {**_entry(token.data, token.logprob), "top_logprobs": top}


def _width(token: Token) -> int:
    """How many characters begin in it. One may span tokens."""
    return sum(byte & 0xC0 != 0x80 for byte in token.data)


def _columns(tokens: list[Token], offsets: list[int]) -> Json:
    return {
        "tokens": [_text(each.data) for each in tokens],
        "token_logprobs": [_finite(each.logprob) for each in tokens],
        "top_logprobs": [None if each.logprob is None else _top(each) for each in tokens],
        "text_offset": offsets,
    }


def _top(token: Token) -> dict[str, float | None]:
    """With the token itself. Of two that read alike, the likelier stands."""
    top: dict[str, float | None] = {}
    for data, logprob in [*token.top, (token.data, token.logprob)]:
        top.setdefault(_text(data), _finite(logprob))
    return top


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


def _finite(logprob: float | None) -> float | None:
    return logprob if logprob is None or logprob > _LEAST_LOGPROB else _LEAST_LOGPROB
