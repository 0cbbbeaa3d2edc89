"""Constrains, reads and writes a reply with tool calls, in one format."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from typing import Any

from guided import constraint
from guided.chat.arguments import read_arguments, write_arguments
from guided.chat.definitions import Tool
from guided.chat.formats import Format, constraint_of, pattern_of, spelling_of
from guided.chat.readers import Reader, without_start_of
from guided.chat.reasoning import Block, Reasoned, Thinking
from guided.chat.replies import Call, Reply
from guided.composition import FreeText, Marker, Repeat
from guided.composition.repeat import Deferred
from guided.constraint import Constraint, Either
from guided.errors import ConstraintError
from guided.schema.arguments.constraint import Arguments

_ID_LENGTH = 9  # Mistral's templates take no other.


class Calls:
    """The calls of some tools."""

    def __init__(self, tools: Sequence[Tool], format_: Format, options: Mapping[str, Any]) -> None:
        self.format = format_
        self._tools = {tool.name: tool for tool in tools}
        self._schemas = {tool.name: _schema(tool, format_.style, options) for tool in tools}
        names = "|".join(map(re.escape, sorted(self._tools, key=len, reverse=True)))
        self._opening = re.compile("|".join(map(re.escape, format_.openings)))
        again = "" if format_.closing is not None else f"(?:{self._opening.pattern})"
        head = f"{pattern_of(format_.before)}({names}){pattern_of(*format_.heads)}"
        self._first = re.compile(pattern_of(format_.first) + head)
        self._next = re.compile(pattern_of(format_.separator) + again + head)
        self._tail = re.compile(pattern_of(*format_.tails))

    def constraint(self, names: Sequence[str], is_parallel: bool) -> Constraint:
        form = self.format
        head, tail = constraint_of(*form.heads), constraint_of(*form.tails)
        named = [
            constraint.Sequence(
                name, Deferred(constraint.Sequence(head, self._schemas[name], tail))
            )
            for name in names
        ]
        call = constraint.Sequence(constraint_of(form.before), Either(*named))
        opening = Either(*map(Marker, form.openings))
        most = None if is_parallel and form.is_parallel else 1
        if form.closing is None:
            calls: Constraint = Repeat(opening + call, 1, most, constraint_of(form.separator))
        else:
            listed = Repeat(call, 1, most, constraint_of(form.separator))
            calls = opening + constraint_of(form.first) + listed + constraint_of(form.closing)
        return calls + constraint_of("\v")

    def find(self, text: str) -> tuple[int, list[tuple[Tool, str]]]:
        """Where the calls begin, and each that is whole, with its arguments in JSON."""
        opening = self._opening.search(text)
        return (opening.start(), [*self._each(text, opening.end())]) if opening else (len(text), [])

    def _each(self, text: str, at: int) -> Iterator[tuple[Tool, str]]:
        head = self._first.match(text, at)
        while head:
            try:
                data, at = read_arguments(
                    text, head.end(), self.format.style, self._schemas[head[1]]
                )
            except ValueError:
                return
            # A style has white space of its own, beside the format's.
            blanks = len(text) - at - len(text[at:].lstrip())
            if not (tail := self._tail.match(text, at + blanks)):
                return
            yield self._tools[head[1]], data
            head = self._next.match(text, tail.end())


def write_calls(calls: Sequence[tuple[str, Mapping[str, Any]]], form: Format) -> str:
    before, head, tail = map(spelling_of, (form.before, form.heads[0], form.tails[0]))
    texts = [
        before + name + head + write_arguments(each, form.style) + tail for name, each in calls
    ]
    opening, separator = form.openings[0], spelling_of(form.separator)
    if form.closing is None:
        return separator.join(opening + each for each in texts)
    return opening + spelling_of(form.first) + separator.join(texts) + spelling_of(form.closing)


def _schema(tool: Tool, style: str, options: Mapping[str, Any]) -> Arguments:
    try:
        return Arguments(tool.schema, style, (), **options)
    except ConstraintError as error:
        raise ConstraintError(f"the tool {tool.name}: {error}").wrapping(error) from error


class ReplyReader(Reader):
    """Text, calls, or text and then calls. `block` is the model's, and stays out of the text."""

    def __init__(self, calls: Calls, choice: str, only: Constraint, block: Block | None) -> None:
        self._calls, form = calls, calls.format
        self._marker = block.answer if block else ""
        text = FreeText([*form.openings, *(block[:2] if block else ())])
        if choice not in ("auto", "none"):
            lead_in = Either("", constraint_of(form.lead_in + "\n"))
            super().__init__(lead_in + only)
        elif self._marker:
            words = Marker(self._marker) + text
            super().__init__(words if choice == "none" else words | only)
        else:
            super().__init__(text if choice == "none" else text + Either("", only))

    def read(self, text: str) -> Reply:
        start, found = self._calls.find(text)
        words = text[:start].removeprefix(self._marker).strip()
        if start < len(text):
            words = words.removesuffix(self._calls.format.lead_in).strip()
        calls = []
        for number, (tool, data) in enumerate(found):
            arguments, parsed = tool.read(data)
            digest = sha256(f"{number}{tool.name}{data}".encode()).hexdigest()
            calls.append(Call(tool.name, arguments, digest[:_ID_LENGTH], parsed))
        return Reply(words, "", calls, [json.loads(data) for _, data in found])

    def read_start(self, text: str) -> Reply:
        form = self._calls.format
        if self._calls.find(text)[0] == len(text):
            text = without_start_of((*form.openings, self._marker), text).rstrip()
            text = without_start_of((form.lead_in + "\n",), text)
        return self.read(text)


class ThinkingReply(Thinking):
    """A reply, which has the reasoning before it as its own."""

    def read(self, text: str) -> Reply:
        return _joined(super().read(text))

    def read_start(self, text: str) -> Reply:
        return _joined(super().read_start(text))


def _joined(result: Reasoned[Reply | None]) -> Reply:
    return (result.answer or Reply("", "", (), ())).with_reasoning(result.reasoning)
