"""Fits tools, and earlier calls, to a chat template. Small chats show what it does with them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import count
from typing import Any, NamedTuple

from guided.chat import chats
from guided.chat.call_syntax import Calls, write_calls
from guided.chat.calls import LaterReply
from guided.chat.chats import Chat, Message
from guided.chat.definitions import Tool, read_tool
from guided.chat.documents import flattened, is_shown
from guided.chat.formats import FORMATS, Format, pattern_of
from guided.chat.history import PastCall, Round, rounds_in
from guided.chat.media import has_media
from guided.chat.readers import Reader
from guided.chat.replies import call_id
from guided.chat.templates import Template
from guided.chat.tools import Tools
from guided.errors import GuidedError

_QUESTION, _RESULT, _ID, _CHOICE = "guided0question", "guided0result", "guided0id", "guided0choice"
_ARGUMENTS = {"city": "Oslo", "days": 3, "fast": True}
_MEMBERS: dict[str, dict[str, Any]] = {
    "city": {"type": "string"},
    "days": {"type": "integer"},
    "fast": {"type": "boolean"},
    "unit": {"type": "string", "anyOf": [{"enum": [_CHOICE]}]},
}
_PROBE = read_tool(
    {
        "name": "guided0tool",
        "description": "A tool.",
        "parameters": {
            "properties": {key: each | {"description": key} for key, each in _MEMBERS.items()},
            "required": list(_ARGUMENTS),
        },
    }
)
_ANSWER_ME = "\n\nNow answer me in a sentence."
_ASKED: Chat = [{"role": "user", "content": _QUESTION}]


class History(NamedTuple):
    """How the template writes earlier calls, if it does."""

    formats: tuple[str, ...] = ()  # all that read them, the closest first
    wants_text: bool = False  # arguments as JSON text, and not as a dict
    writes_results: bool = False


class ToolUse:
    """How one template shows tools, and writes calls and their results."""

    def __init__(self, template: Template) -> None:
        self._template = template

    def format_of(self, tools: Tools | None) -> str:
        return (tools and tools.format) or next(iter(self._formats), "plain")

    def definitions(self, tools: Tools) -> list[dict[str, object]] | None:
        """The template's `tools`. None if it would not show them, or ask for another format."""
        format_ = self.format_of(tools)
        has_own = (format_ in self._formats or not self._formats) and format_ != "plain"
        if not has_own or _PROBE.name not in self._with_tools:
            return None
        if _CHOICE in self._with_tools:
            return tools.definitions
        return list(map(self._flat_definition, tools.tools))

    def _flat_definition(self, tool: Tool) -> dict[str, object]:
        """A parameter of which the template would leave something out has its schema in words."""
        definition = tool.definition
        parameters = definition["function"]["parameters"] = flattened(tool.parameters)
        prompt = self._template.probe(_ASKED, tools=[definition])
        for key, schema in tool.parameters.get("properties", {}).items():
            if not is_shown(schema, prompt):
                words = schema.get("description", "")
                rest = {name: each for name, each in schema.items() if name != "description"}
                text = json.dumps(rest, ensure_ascii=False)
                parameters["properties"][key]["description"] = f"{words} Schema: {text}".lstrip()
        return definition

    def reply_reader(self, tools: Tools, is_chat: bool) -> Reader:
        return tools.reader(self.format_of(tools), self._template.block)

    def reader(self, tools: Tools, chat: Chat, is_chat: bool) -> Reader:
        """For the reply to `chat`, after any thinking."""
        reader = self.reply_reader(tools, is_chat)
        if not any(each.get("role") in ("assistant", "tool") for each in chat):
            return reader
        said = [len(chat), *chats.texts_of(chat), *(each.get("tool_call_id") for each in chat)]
        return LaterReply(reader, call_id(repr(said)))

    @cached_property
    def _with_tools(self) -> str:
        return self._template.probe(_ASKED, tools=[_PROBE.definition])

    @cached_property
    def _formats(self) -> tuple[str, ...]:
        """Some templates give an example of a call, and cannot write one themselves."""
        asked = (name for name, form in FORMATS.items() if _has_example(self._with_tools, form))
        return self.history.formats or tuple(asked)

    @cached_property
    def history(self) -> History:
        for as_text in False, True:
            written = cache(lambda id_, as_text=as_text: self._written(id_, as_text))
            texts = {
                name: written(form.call_id.format(name=_PROBE.name, number=0) or _ID)
                for name, form in FORMATS.items()
            }
            if formats := tuple(name for name, text in texts.items() if _reads(name, text)):
                return History(formats, as_text, _RESULT in texts[formats[0]])
        return History()

    def _written(self, id_: str, as_text: bool) -> str:
        result = {"role": "tool", "tool_call_id": id_, "name": _PROBE.name, "content": _RESULT}
        call = PastCall(_PROBE.name, _ARGUMENTS, {"id": id_})
        turn = _with_calls({"role": "assistant"}, [call], as_text)
        text = self._template.probe([*_ASKED, turn, result], tools=[_PROBE.definition])
        # From the end of the prompt, where a message of the model's own begins.
        lead = self._with_tools.rpartition(_QUESTION)[2]
        return text.rpartition(_QUESTION)[2].removeprefix(lead)

    def with_calls_written(
        self, chat: Chat, format_: str, place: str, request: str = _ANSWER_ME, reminder: str = ""
    ) -> Chat:
        """Results come in the order of their calls. What the template would drop becomes text.

        `request` follows results that are written in words, and `reminder` any results.
        """
        if not any(each.get("tool_calls") or each.get("role") == "tool" for each in chat):
            return chat
        messages: list[Message] = []
        numbers = count()
        for each in rounds_in(chat, place):
            if reminder and isinstance(each, Round):
                each.add_paragraph(reminder)
            if not isinstance(each, Round):
                messages.append(each)
            elif format_ in self.history.formats:
                messages += self._native(each, format_, numbers, request)
            else:
                messages += _in_words(each, format_, request)
        return messages

    def _native(
        self, whole: Round, format_: str, numbers: Iterator[int], request: str
    ) -> Iterator[Message]:
        form = FORMATS[format_]
        for call in whole.calls if form.call_id else ():
            id_ = form.call_id.format(name=call.name, number=next(numbers))
            call.given = {**call.given, "id": id_}
            call.result = call.result and {**call.result, "tool_call_id": id_}
        for part in [whole] if form.is_parallel else _one_by_one(whole):
            if part.message:
                yield _with_calls(part.message, part.calls, self.history.wants_text)
            results = part.results
            yield from (
                results if self.history.writes_results else _as_user(results, format_, request)
            )


@cache
def _probe_calls(format_: str) -> Calls:
    return Calls([_PROBE], FORMATS[format_], {})


def _reads(format_: str, text: str) -> bool:
    if not any(each in text for each in FORMATS[format_].openings):
        return False
    return [json.loads(data) for _, data in _probe_calls(format_).find(text)[1]] == [_ARGUMENTS]


def _has_example(prompt: str, form: Format) -> bool:
    """Of a call in JSON, up to its name. A tag that is only mentioned may be another format's."""
    start = form.first + form.before.removesuffix('"')
    if '"name"' not in start or '"arguments"' not in prompt:
        return False
    # Some templates have the escape of a line break, or two braces, by mistake.
    prompt = prompt.replace("\\n", "\n").replace("{{", "{")
    return re.search(re.escape(form.openings[0]) + pattern_of(start), prompt) is not None


def _one_by_one(whole: Round) -> list[Round]:
    """A template for one call at a time drops the others, or fails."""
    later = [Round({"role": "assistant"}, [each]) for each in whole.calls[1:]]
    return [Round(whole.message, whole.calls[:1]), *later, Round(None, [], whole.strays)]


def _with_calls(message: Message, calls: list[PastCall], as_text: bool) -> Message:
    written = [
        {
            "type": "function",
            **call.given,
            "function": {
                "name": call.name,
                "arguments": json.dumps(call.arguments, ensure_ascii=False)
                if as_text
                else call.arguments,
            },
        }
        for call in calls
    ]
    return {**message, "content": message.get("content") or "", "tool_calls": written}


def _in_words(whole: Round, format_: str, request: str) -> Iterator[Message]:
    if whole.message:
        calls = write_calls([(each.name, each.arguments) for each in whole.calls], FORMATS[format_])
        texts = [*chats.texts_of([whole.message]), calls]
        yield {"role": "assistant", "content": "\n".join(filter(None, texts))}
    yield from _as_user(whole.results, format_, request)


def _as_user(results: list[Message], format_: str, request: str) -> list[Message]:
    """In one message, since many templates want the roles to alternate."""
    lines = []
    for result in results:
        if has_media([result]):
            raise GuidedError(
                "this chat template has no place for a tool's image, video or sound: "
                "put it in a message from the user"
            )
        text = "\n".join(chats.texts_of([result]))
        if format_ == "hermes":
            lines.append(f"<tool_response>\n{text}\n</tool_response>")
        else:
            lines.append(f"{result.get('name') or 'The tool'} returned: {text}")
    ending = "" if format_ == "hermes" else request
    return [{"role": "user", "content": "\n".join(lines) + ending}] if lines else []
