"""Finds out what a chat template does with tools and thinking, by rendering small chats."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from typing import Any, NamedTuple

from guided.chat.calls import Calls, write_calls
from guided.chat.definitions import read_tool
from guided.chat.formats import FORMATS
from guided.chat.reasoning import BLOCKS, Block
from guided.errors import GuidedError
from guided.hf import chats
from guided.hf.chats import Chat, Message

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


class Template:
    """`formatter` is a tokenizer or a processor, which need not have a template."""

    def __init__(self, formatter: Any, options: Mapping[str, Any]) -> None:
        self.formatter = formatter
        self._options = {key: options[key] for key in options.keys() - {*chats.ENDINGS, "tools"}}

    def render(self, chat: Chat, place: str, options: Mapping[str, Any]) -> str:
        if chats.uses_mistral_common(self.formatter):
            token_ids = chats.encode_chat(self.formatter, chat, place, options)
            return str(self.formatter.decode(token_ids)).replace("\u2581", " ")
        fitted = chats.fit_to_template(self.formatter, chat, place, options)
        return str(chats.apply_template(self.formatter, fitted, place, tokenize=False, **options))

    def _try(self, chat: Chat, **options: Any) -> str:
        with contextlib.suppress(GuidedError):
            if chats.uses_mistral_common(self.formatter):
                return self.render(chat, "", options)
            options = {**self._options, "add_generation_prompt": True, **options}
            return str(chats.apply_template(self.formatter, chat, "", tokenize=False, **options))
        return ""

    @cached_property
    def block(self) -> Block | None:
        """The model's markers for thinking. A vocabulary may have some that it never learnt."""
        source = self._options.get("chat_template") or getattr(self.formatter, "chat_template", "")
        if chats.uses_mistral_common(self.formatter):
            source = self.formatter.all_special_tokens
        return next((each for each in BLOCKS if _has_block(str(source), each)), None)

    def is_open_thought(self, chat: Chat, prefill: str) -> bool:
        """Whether a prefilled turn is unfinished thinking, in a chat that text can hold."""
        block = self.block
        if block is None or chats.uses_mistral_common(self.formatter) or chats.has_media(chat):
            return False
        return prefill.lstrip().startswith(block.opening) and block.closing not in prefill

    @cached_property
    def answer_lead(self) -> str:
        """The white space between the prompt and an answer, as after `Assistant:`."""
        answered = [*_ASKED, {"role": "assistant", "content": _RESULT}]
        with contextlib.suppress(GuidedError):
            asked = self.render(_ASKED, "", {**self._options, "add_generation_prompt": True})
            lead = (
                self.render(answered, "", self._options).partition(_RESULT)[0].removeprefix(asked)
            )
            return lead if lead.isspace() else ""
        return ""

    @cached_property
    def _with_tools(self) -> str:
        return self._try(_ASKED, tools=[_PROBE.definition])

    @property
    def shows_tools(self) -> bool:
        return _PROBE.name in self._with_tools

    @property
    def format(self) -> str | None:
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
            text = self._try([*_ASKED, turn, result], tools=[_PROBE.definition])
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


def _has_block(source: str, block: Block) -> bool:
    return (
        block.sign in source if block.sign else block.closing in source or block.opening in source
    )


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
