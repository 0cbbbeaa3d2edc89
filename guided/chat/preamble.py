"""Puts a call's system message and examples before each of its prompts."""

from __future__ import annotations

from guided.chat import chats
from guided.chat.chats import Chat, Message
from guided.chat.example_turns import answering, asking, transcript
from guided.chat.examples import Examples
from guided.chat.memo import Once
from guided.chat.parts import markers_in
from guided.chat.pending import Pending
from guided.chat.prompts import Encoder
from guided.chat.tools import Tools
from guided.constraint import Constraint
from guided.errors import GuidedError


class Preamble:
    def __init__(self, encoder: Encoder, system: str, once: Once) -> None:
        self._encoder, self._control, self._once = encoder, encoder.control, once
        encoder.check(system, "system")
        self.system = encoder.control.cut(system)

    def with_examples(self, pending: Pending, constraint: Constraint | None = None) -> Pending:
        """They come after any system message, so that all that prompts share comes first."""
        if not (examples := pending.examples):
            return pending
        if chat := pending.chat:
            turns, at = self._once(self._turns, examples, constraint), chats.instructions_in(chat)
            return pending._replace(prompt=[*chat[:at], *turns, *chat[at:]])
        self.check_room(pending, "examples")
        format_ = constraint.format if isinstance(constraint, Tools) else None
        texts = self._once(self._transcript, examples, constraint, format_)
        return pending._replace(prompt=texts + asking(str(pending.prompt), examples[0].text))

    def _turns(self, examples: Examples, constraint: Constraint | None) -> Chat:
        spared, turns = self._control.find(markers_in(constraint)), list[Message]()
        for each in examples:
            turns += [*self._encoder.cut(each.chat), self._control.cut(answering(each), spared)]
        return turns

    def _transcript(
        self, examples: Examples, constraint: Constraint | None, format_: str | None
    ) -> str:
        spared = self._control.find(markers_in(constraint))
        return transcript(examples, format_ or "plain", self._control.cut, spared)

    def with_system(self, pending: Pending) -> Pending:
        """Before the chat's own, or where there is no such role, before the user's first words."""
        if not self.system:
            return pending
        if not (chat := pending.chat):
            self.check_room(pending, "a system message")
            return pending._replace(prompt=f"{self.system}\n\n{pending.prompt}")
        if chats.instructions_in(chat):
            chat = [chats.with_paragraph(chat[0], self.system), *chat[1:]]
        elif self._encoder.template.has_system_role:
            chat = [{"role": "system", "content": self.system}, *chat]
        else:
            chat = chats.with_words(chat, pending.place, self.system, turn=0)
        return pending._replace(prompt=chat)

    def check_room(self, pending: Pending, what: str, remedy: str = "") -> None:
        if pending.is_final and self._encoder.template.has_rendered(str(pending.prompt)):
            raise GuidedError(
                f"{pending.place} is a rendered chat, which has no room for {what}: "
                f"pass the messages{remedy}"
            )
