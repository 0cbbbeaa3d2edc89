"""Refuses a message that a template would write as an empty turn, or as Python's `repr`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from guided.chat.chats import Message, is_chat, is_text, media_kind, names_media
from guided.errors import GuidedError, brief

# The model's own turn may hold these in place of text.
_OWN_KEYS = ("tool_calls", "reasoning_content", "reasoning", "thinking", "tool_responses")
_OWN_PARTS = ("thinking", "reasoning")
# These hold nothing for the model to read.
_LABELS = ("role", "content", "name", "id", "tool_call_id", "type", "status")


def check_chat(chat: Any, place: str) -> None:
    if not is_chat(chat) or not all(isinstance(m, Mapping) and "role" in m for m in chat):
        raise GuidedError(
            f"{place} must be a string or a list of chat messages, each with a 'role', "
            f"not {chat!r:.60}"
        )
    for number, message in enumerate(chat):
        _check_message(message, f"message {number} of {place}")


def _check_message(message: Message, where: str) -> None:
    for key, value in message.items():
        if names_media(key) and not (value is None or (isinstance(value, list) and not value)):
            raise GuidedError(
                f"{where} has the key {key!r}, which chat templates ignore: "
                "put media among the parts of its 'content'"
            )
    content, role = message.get("content"), message["role"]
    own = _OWN_KEYS if role == "assistant" else ()
    parts = list(content) if isinstance(content, (list, tuple)) else [content]
    if content is None or not parts or (isinstance(content, str) and not content):
        others = [key for key in message if key not in (*_LABELS, *own)]
        if stray := [k for k in others if isinstance(message[k], (str, list)) and message[k]]:
            raise GuidedError(f"{where} has its text under {stray[0]!r}: put it under 'content'")
        if content != "" and not any(map(message.get, own)):
            raise GuidedError(f"{where} has no 'content'")
    elif role != "tool":  # A result may be data.
        for part in parts:
            _check_part(part, _OWN_PARTS if own else (), where)


def _check_part(part: object, kinds: Sequence[str], where: str) -> None:
    if not isinstance(part, (str, Mapping)):
        raise GuidedError(
            f"{where} holds an object of type {type(part).__name__}: a part must be a "
            "dict, such as {'type': 'image', 'image': ...}"
        )
    if isinstance(part, Mapping) and not (
        is_text(part) or media_kind(part) or part.get("type") in kinds
    ):
        raise GuidedError(
            f"{where} has a part with no 'text', which a template would drop: {brief(dict(part))}"
        )
