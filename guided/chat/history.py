"""Pairs the calls in a chat with their results, since most templates go by order alone."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from guided.chat.chats import Chat, Message, is_media, is_text, texts_of, with_paragraph
from guided.chat.control_tokens import CUT
from guided.errors import GuidedError, brief


@dataclass
class PastCall:
    name: str
    arguments: dict[str, Any]
    given: Mapping[str, Any]
    result: Message | None = None


@dataclass
class Round:
    """An assistant's message with calls, and their results. Either may be missing."""

    message: Message | None
    calls: list[PastCall] = field(default_factory=list)
    strays: list[Message] = field(default_factory=list)  # results that no call here is left for

    @property
    def results(self) -> list[Message]:
        return [*(each.result for each in self.calls if each.result), *self.strays]

    def add_paragraph(self, words: str) -> None:
        """After the last result."""
        answered = [each for each in self.calls if each.result]
        if self.strays:
            self.strays[-1] = with_paragraph(self.strays[-1], after=words)
        elif answered and (result := answered[-1].result):
            answered[-1].result = with_paragraph(result, after=words)


def rounds_in(chat: Chat, place: str) -> list[Round | Message]:
    """The chat, with calls and results in rounds. A round's answered calls come first."""
    found: list[Round | Message] = []
    for number, message in enumerate(chat):
        where = f"message {number} of {place}"
        last = found[-1] if found and isinstance(found[-1], Round) else None
        if message.get("tool_calls"):
            calls = list(_calls_in(message, where))
            if last and last.message and not last.results:  # Some APIs give each call a message.
                words = "\n".join(filter(None, texts_of([last.message, message])))
                last.message, last.calls = {**last.message, "content": words}, last.calls + calls
            else:
                found.append(Round(message, calls))
        elif message.get("role") == "tool":
            if last is None:
                found.append(last := Round(None))
            _add_result(last, _with_text(message, where), where)
        else:
            found.append(message)
    for each in found:
        if isinstance(each, Round):
            each.calls.sort(key=lambda call: call.result is None)
    return found


def _add_result(round_: Round, result: Message, where: str) -> None:
    waiting = [each for each in round_.calls if each.result is None]
    id_, name = result.get("tool_call_id"), result.get("name")
    ids = [each.given.get("id") for each in round_.calls]
    if id_ and ids and all(ids):
        waiting = [each for each in waiting if each.given["id"] == id_]
        if not waiting:
            shown = brief(str(id_).replace(CUT, ""))
            raise GuidedError(
                f"{where} is the result of the call {shown}, but the assistant's message "
                "before it has no such call that lacks a result"
            )
    if call := next((each for each in waiting if each.name == name), waiting and waiting[0]):
        known = {"tool_call_id": call.given["id"]} if call.given.get("id") else {}
        call.result = {"name": call.name, **result, **known}
    else:
        round_.strays.append(result)


def _with_text(result: Message, where: str) -> Message:
    """Content that is data becomes JSON."""
    content = result.get("content")
    if content is None or isinstance(content, str):
        return result
    parts = content if isinstance(content, list) else [content]
    if any(map(is_media, parts)) or (parts and all(map(_is_words, parts))):
        content = [
            each
            if is_media(each) or _is_words(each)
            else {"type": "text", "text": _as_json(each, where)}
            for each in parts
        ]
        return {**result, "content": content}
    return {**result, "content": _as_json(content, where)}


def _is_words(part: Any) -> bool:
    return is_text(part) and part.get("type") == "text"


def _as_json(data: object, where: str) -> str:
    """Only of plain data. The texts within other objects may hold the names of control tokens."""
    try:
        return json.dumps(data, ensure_ascii=False)
    except (TypeError, ValueError) as error:
        raise GuidedError(
            f"{where} holds what is not JSON ({error}): make it with call.result(value)"
        ) from None


def _calls_in(message: Message, where: str) -> Iterator[PastCall]:
    try:
        for call in message["tool_calls"]:
            function = call.get("function", call)
            arguments = function.get("arguments") or {}
            data = dict(json.loads(arguments) if isinstance(arguments, str) else arguments)
            yield PastCall(function["name"], data, call)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise GuidedError(
            f"{where} has a tool call without a name, or whose arguments are not a JSON object"
        ) from None
