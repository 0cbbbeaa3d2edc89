"""Requests as a server's client means them."""

from __future__ import annotations

from guided.chat.chats import Chat
from guided.chat.pending import Pending
from guided.chat.prompts import Encoded
from guided.chat.readers import Reader, framed
from guided.chat.reasoning import Block, Thinking
from guided.chat.requests import Requests
from guided.chat.templates import State
from guided.chat.tools import Tools
from guided.composition import FreeText
from guided.schema.constraint import JsonSchema


class ServedRequests(Requests):
    """Any thinking is in the result, and a constraint holds only what follows a prefilled turn."""

    _keeps_thinking = True

    @property
    def end_of_thinking(self) -> str:
        return block.closing if (block := self._template.block) else ""

    def raw_ids(self, text: str, place: str) -> list[int]:
        """As a completion's prompt is read, but with no token added."""
        self._writer.encoder.check(text, place)
        return self._writer.encoder.ids_of(text, place)

    def _is_data(self, wanted: object) -> bool:
        return isinstance(wanted, JsonSchema) and wanted.whitespace is None

    def _continued(self, chat: Chat, reader: Reader, place: str) -> tuple[Chat, Reader]:
        return chat, reader

    def _direct(self, pending: Pending, reader: Reader) -> tuple[Encoded, Reader]:
        template, block = self._template, self._template.block
        if reader.constraint is not None or block is None:
            return super()._direct(pending, reader)
        whole = self._writer.instructed(pending, reader)
        state = self._writer.state(whole)
        if not (template.thinks or state == "open"):
            return self._writer.encode(whole), reader
        if _is_switched_off(whole) and state != "closed":
            return self._at_once(whole, self._once(_words, template, block), None)
        reader = self._once(_free_turn, template, block, state)
        return self._writer.encode(whole), self._with_endings(reader)

    def _calling(self, pending: Pending, tools: Tools) -> tuple[Encoded, Reader]:
        writer = self._writer
        if not _is_switched_off(pending):
            return super()._calling(pending, tools)
        closing = writer.frame(pending).lead if writer.state(pending) == "open" else ""
        reader = self._with_endings(self._reply_reader(pending, tools))
        return writer.encode(pending, closing), reader


def _is_switched_off(pending: Pending) -> bool:
    """Some templates have no such switch, and their models think whatever it says."""
    return pending.options.get("enable_thinking") is False


def _words(_: object, block: Block) -> Reader:
    """They need a constraint, since a free output leaves out the tokens that end the thinking."""
    return Reader(FreeText(filter(None, [block.opening, block.closing, block.answer_end])))


def _free_turn(_: object, block: Block, state: State) -> Reader:
    words = framed(_words(None, block), (block.answer, ""), (block.answer_end,))
    if state == "closed":
        return words
    return Thinking(block, words, is_open=state == "open", is_optional=True)
