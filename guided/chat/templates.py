"""Finds out what a chat template does with thinking and answers, by rendering small chats."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from guided.chat import chats
from guided.chat.chats import Chat
from guided.chat.reasoning import BLOCKS, Block
from guided.errors import GuidedError

_QUESTION, _RESULT = "guided0question", "guided0result"
_ASKED: Chat = [{"role": "user", "content": _QUESTION}]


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

    def probe(self, chat: Chat, **options: Any) -> str:
        """A small chat as the template writes it, or nothing if it refuses."""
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


def _has_block(source: str, block: Block) -> bool:
    return (
        block.sign in source if block.sign else block.closing in source or block.opening in source
    )
