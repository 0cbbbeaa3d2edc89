"""Chats of plain text, for the engines that take no other."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from guided.errors import GuidedError, brief

Prompt = str | Sequence[Mapping[str, Any]]
Rendered = TypeVar("Rendered")


def render(chat: object, template: Callable[[Any], Rendered]) -> Rendered:
    messages = chat if isinstance(chat, Sequence) else ()
    if not messages or not all(
        isinstance(each, Mapping) and isinstance(each.get("content") or "", str)
        for each in messages
    ):
        raise GuidedError(f"the prompt must be a string, or messages with text, not {brief(chat)}")
    try:
        return template(chat)
    except Exception as error:  # A template is the model author's code, and may raise anything.
        raise GuidedError(f"the chat template refused the prompt: {error}") from error
