"""Fits tools, and earlier calls, to a chat template. Small chats show what it does with them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from typing import Any, NamedTuple

from guided.chat import chats
from guided.chat.calls import Calls, write_calls
from guided.chat.chats import Chat, Message
from guided.chat.definitions import read_tool
from guided.chat.formats import FORMATS
from guided.chat.readers import Reader
from guided.chat.templates import Template
from guided.chat.tools import Tools
from guided.errors import GuidedError

_QUESTION, _RESULT, _ID = "guided0question", "guided0result", "guided0id"
_ARGUMENTS = {"city": "Oslo", "days": 3}
_MEMBERS = {"city": {"type": "string"}, "days": {"type": "integer"}}
_PROBE = read_tool(
    {
        "name": "guided0tool",
        "description": "A tool.",
        "parameters": {
            "properties": {key: each | {"description": key} for key, each in _MEMBERS.items()},
            "required": list(_MEMBERS),
        },
    }
)
_ASKED: Chat = [{"role": "user", "content": _QUESTION}]


class _History(NamedTuple):
    """How the template writes earlier calls, if it does."""

    format: str | None = None
    wants_text: bool = False  # arguments as JSON text, and not as a dict
    writes_results: bool = False


class ToolUse:
    """How one template shows tools, and writes calls and their results."""

    def __init__(self, template: Template) -> None:
        self._template = template

    def format_of(self, tools: Tools | None) -> str:
        return (tools and tools.format) or self._format or "plain"

    def definitions(self, tools: Tools) -> list[dict[str, object]] | None:
        """The template's `tools`. None if it would not show them, or ask for another format."""
        format_ = self.format_of(tools)
        has_own = self._format in (format_, None) and format_ != "plain"
        return tools.definitions if has_own and _PROBE.name in self._with_tools else None

    def reader(self, tools: Tools, chat: Chat) -> Reader:
        """For the reply to `chat`, after any thinking."""
        return tools.reader(self.format_of(tools), self._template.block)

    @cached_property
    def _with_tools(self) -> str:
        return self._template.probe(_ASKED, tools=[_PROBE.definition])

    @property
    def _format(self) -> str | None:
        """Of tool calls. Some templates ask for Hermes's, and cannot write it themselves."""
        asks = "<tool_call>" in self._with_tools and '"arguments"' in self._with_tools
        return self._history.format or ("hermes" if asks else None)

    @cached_property
    def _history(self) -> _History:
        result = {"role": "tool", "tool_call_id": _ID, "name": _PROBE.name, "content": _RESULT}
        for arguments in _ARGUMENTS, json.dumps(_ARGUMENTS):
            function = {"name": _PROBE.name, "arguments": arguments}
            call = {"type": "function", "id": _ID, "function": function}
            turn = {"role": "assistant", "content": "", "tool_calls": [call]}
            text = self._template.probe([*_ASKED, turn, result], tools=[_PROBE.definition])
            text = text.rpartition(_QUESTION)[2]
            for name in FORMATS:
                if [json.loads(data) for _, data in _probe_calls(name).find(text)[1]] == [
                    _ARGUMENTS
                ]:
                    return _History(name, isinstance(arguments, str), _RESULT in text)
        return _History()

    def with_calls_written(self, chat: Chat, format_: str, place: str) -> Chat:
        """Earlier calls and results that the template would drop become text."""
        if not any(each.get("tool_calls") or each.get("role") == "tool" for each in chat):
            return chat
        is_native = self._history.format == format_
        messages: list[Message] = []
        for number, message in enumerate(chat):
            if message.get("tool_calls"):
                calls = list(_calls_in(message, f"message {number} of {place}"))
                if is_native:
                    message = _with_calls(message, calls, self._history.wants_text)
                else:
                    texts = [*chats.texts_of([message]), write_calls(calls, FORMATS[format_])]
                    message = {"role": "assistant", "content": "\n".join(filter(None, texts))}
            elif message.get("role") == "tool" and not (is_native and self._history.writes_results):
                text = _result_in_words(message, format_)
                # Many templates want the roles to alternate.
                if number and chat[number - 1].get("role") == "tool":
                    text = f"{messages.pop()['content']}\n{text}"
                message = {"role": "user", "content": text}
            messages.append(message)
        return messages


@cache
def _probe_calls(format_: str) -> Calls:
    return Calls([_PROBE], FORMATS[format_], {})


def _calls_in(message: Message, where: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    try:
        for call in message["tool_calls"]:
            function = call.get("function", call)
            arguments = function.get("arguments") or {}
            yield (
                function["name"],
                dict(json.loads(arguments) if isinstance(arguments, str) else arguments),
            )
    except (AttributeError, KeyError, TypeError, ValueError):
        raise GuidedError(
            f"{where} has a tool call without a name, or whose arguments are not a JSON object"
        ) from None


def _with_calls(
    message: Message, calls: list[tuple[str, Mapping[str, Any]]], as_text: bool
) -> Message:
    written = [
        {
            "type": "function",
            **given,
            "function": {
                "name": name,
                "arguments": json.dumps(each, ensure_ascii=False) if as_text else each,
            },
        }
        for given, (name, each) in zip(message["tool_calls"], calls, strict=True)
    ]
    return {**message, "content": message.get("content") or "", "tool_calls": written}


def _result_in_words(message: Message, format_: str) -> str:
    text = "\n".join(chats.texts_of([message]))
    if format_ == "hermes":
        return f"<tool_response>\n{text}\n</tool_response>"
    return f"{message.get('name') or 'The tool'} returned: {text}\n\nNow answer me in a sentence."
