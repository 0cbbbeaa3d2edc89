"""Reads a server's reply, whole or event by event."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from guided.chat.reasoning import THINK
from guided.extraction.nodes import quoted
from guided.remote.server import Server

_LAYOUT = re.compile(r'("(?:\\.|[^"\\])*")|(?<=[][{}:,])\s+|\s+(?=[][{}:,])')


class Step(NamedTuple):
    text: bytes
    logprob: float
    likeliest: dict[bytes, float]


class Said:
    """What the model has said so far."""

    def __init__(self) -> None:
        self.content = self.reasoning = ""
        self.calls: dict[int, dict[str, str]] = {}
        self.steps: list[Step] = []
        self.finish: str | None = None
        self.tokens: int | None = None

    def add(self, event: Any) -> None:
        self.tokens = (event.get("usage") or {}).get("completion_tokens", self.tokens)
        for choice in event["choices"][:1]:
            part = choice.get("message") or choice.get("delta") or {"content": choice.get("text")}
            self.content += part.get("content") or ""
            self.reasoning += part.get("reasoning_content") or part.get("reasoning") or ""
            self.finish = (
                "refusal" if part.get("refusal") else self.finish or choice.get("finish_reason")
            )
            for number, each in enumerate(part.get("tool_calls") or ()):
                at = each.get("index", number) if "delta" in choice else number
                call = self.calls.setdefault(at, {"name": "", "arguments": ""})
                for key in call:
                    call[key] += (each.get("function") or {}).get(key) or ""
            for each in (choice.get("logprobs") or {}).get("content") or ():
                top = reversed(each["top_logprobs"] or ())
                likeliest = {_bytes(t): logprob_of(t["logprob"]) for t in top}
                self.steps.append(Step(_bytes(each), logprob_of(each["logprob"]), likeliest))

    def as_turn(self, is_whole: bool, has_words: bool) -> str:
        """With its thinking and calls, as guided's plain format has them."""
        words = self.content if has_words or (is_whole and not self.calls) else ""
        if not (words or is_whole):
            return self.reasoning and THINK.opening + self.reasoning
        thought = self.reasoning and THINK.opening + self.reasoning + THINK.closing
        calls = (
            f'{{"tool": {quoted(each["name"])}, "arguments": {on_one_line(each["arguments"])}}}'
            for each in self.calls.values()
        )
        return thought + words + "\n".join(calls) * is_whole


def on_one_line(arguments: str) -> str:
    """The server chose its white space. Its numbers keep their digits."""
    return _LAYOUT.sub(lambda each: each[1] or "", arguments) or "{}"


def logprob_of(value: Any) -> float:
    """Rounding may leave one a little above 0."""
    if not value < 0.1:  # as NaN is not
        raise ValueError(f"{value} is no logprob")
    return float(value)


def _bytes(token: Any) -> bytes:
    return (
        token["token"].encode(errors="replace")
        if token.get("bytes") is None
        else bytes(token["bytes"])
    )


@contextlib.contextmanager
def reading(server: Server) -> Iterator[None]:
    """Whatever is at a URL may answer anything."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        words = f"{type(error).__name__}: {error}"
    else:
        return
    raise server.connection.error(f"and guided do not understand each other ({words})")
