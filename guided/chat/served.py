"""Requests as a server's client means them."""

from __future__ import annotations

from guided.chat.chats import Chat
from guided.chat.pending import Pending
from guided.chat.prompts import Encoded
from guided.chat.readers import Reader, framed
from guided.chat.reasoning import Block, Thinking
from guided.chat.requests import Requests
from guided.chat.templates import State
from guided.composition import FreeText
from guided.schema.constraint import JsonSchema


class ServedRequests(Requests):
    """Any thinking is in the result, and a constraint holds only what follows a prefilled turn."""

    _keeps_thinking = True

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
        if template.thinks or state == "open":
            reader = self._with_endings(self._once(_free_turn, template, block, state))
        return self._writer.encode(whole), reader


def _free_turn(_: object, block: Block, state: State) -> Reader:
    """It needs a constraint, since a free output leaves out the tokens that end the thinking."""
    markers = filter(None, [block.opening, block.closing, block.answer_end])
    words = framed(Reader(FreeText(markers)), (block.answer, ""), (block.answer_end,))
    if state == "closed":
        return words
    return Thinking(block, words, is_open=state == "open", is_optional=True)
