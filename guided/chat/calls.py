"""Constrains and reads a whole reply: its thinking, its text and its calls."""

from __future__ import annotations

import json

from guided import limits
from guided.chat.call_syntax import Calls
from guided.chat.definitions import Tool
from guided.chat.followers import Follower, Following, follower, mapped
from guided.chat.formats import constraint_of
from guided.chat.readers import Reader, without_start_of
from guided.chat.reasoning import Block, Reasoned, Thinking
from guided.chat.replies import Call, Reply, call_id
from guided.composition import Marker
from guided.constraint import Constraint, Either, Sequence
from guided.errors import InvalidOutputError


class ReplyReader(Reader):
    """Text, calls, or text and then calls. The markers of `block` stay out of the text."""

    def __init__(self, calls: Calls, choice: str, only: Constraint, block: Block | None) -> None:
        self._calls, form = calls, calls.format
        block = block or Block("", "")
        self._leads = tuple(filter(None, [block.answer, form.preamble]))
        self._ends = tuple(filter(None, [block.closing, block.answer_end]))
        text = calls.free_text([*filter(None, [block.opening]), *self._ends])
        lead, end = _marker(block.answer), Either("", _marker(block.answer_end))
        answer = Sequence(lead, text, end)
        if choice == "none":
            whole: Constraint = answer
        elif form.preamble:
            preamble = Sequence(Marker(form.preamble), text, Marker(block.closing))
            whole = Either(answer, Either("", preamble) + only) if choice == "auto" else only
        elif choice == "auto":
            whole = Sequence(lead, text, Either("", only), end)
            whole = Either(whole, only) if block.answer else whole
        else:
            lead_in = Either("", constraint_of(form.lead_in + "\n"))
            whole = Sequence(Either("", lead), lead_in, only, end)
        super().__init__(whole)

    def read(self, text: str) -> Reply:
        try:
            start, found = self._calls.find(text)
            written = [json.loads(data) for _, data in found]
        except RecursionError:
            raise limits.exceeded("nesting", "a call's arguments nest too deeply") from None
        except ValueError as cause:  # Python has a limit on the digits of an integer.
            error = InvalidOutputError(f"a call's arguments cannot be read: {cause}")
            error.text = text
            raise error from None
        words = self._words(text[:start])
        if start < len(text):
            words = words.removesuffix(self._calls.format.lead_in).strip()
        calls = [_call(number, *each) for number, each in enumerate(found)]
        return Reply(words, "", calls, written)

    def _words(self, text: str) -> str:
        if self._leads:
            text = next((text[len(each) :] for each in self._leads if text.startswith(each)), "")
        for end in self._ends:
            text = text.partition(end)[0]
        return text.strip()

    @follower
    def follow(self) -> Following:
        # Of the words that are out, `text` keeps only the last character, and so stays short.
        text = words = ""
        lead_in = self._calls.format.lead_in
        while (start := self._calls.start_in(text)) is None:
            sure = without_start_of(self._ends, self._calls.without_start(text)).rstrip()
            sure = self._words(without_start_of((lead_in + "\n",), sure))
            if new := sure[bool(words) :]:
                lead = next((each for each in self._leads if text.startswith(each)), "")
                words, text = words + new, lead + text[len(lead) :].lstrip()[len(sure) - 1 :]
            text += yield Reply(words, "", (), ())
        words += self._words(text[:start]).removesuffix(lead_in).strip()[bool(words) :]
        find, reply, piece = self._calls.follow(), Reply(words, "", (), ()), text[start:]
        calls: list[Call] = []
        written = []
        while True:
            for tool, data in find(piece):
                calls.append(_call(len(calls), tool, data))
                written.append(json.loads(data))
                reply = Reply(words, "", calls, written)
            piece = yield reply


def _call(number: int, tool: Tool, data: str) -> Call:
    arguments, parsed = tool.read(data)
    return Call(tool.name, arguments, call_id(f"{number}{tool.name}{data}"), parsed)


def _marker(text: str) -> Constraint | str:
    return Marker(text) if text else ""


class ThinkingReply(Thinking):
    """A reply, which has the reasoning before it as its own."""

    def read(self, text: str) -> Reply:
        return _joined(super().read(text))

    def follow(self) -> Follower:
        return mapped(super().follow(), _joined)


def _joined(result: Reasoned[Reply | None]) -> Reply:
    return (result.answer or Reply("", "", (), ())).with_reasoning(result.reasoning)


class LaterReply(Reader):
    """A reply whose calls have other ids than the same calls had earlier in the chat."""

    def __init__(self, reader: Reader, salt: str) -> None:
        super().__init__(reader.constraint)
        self._reader, self._salt = reader, salt

    def read(self, text: str) -> Reply:
        reply: Reply = self._reader.read(text)
        return reply.with_new_ids(self._salt)

    def follow(self) -> Follower:
        return mapped(self._reader.follow(), lambda reply: reply.with_new_ids(self._salt))
