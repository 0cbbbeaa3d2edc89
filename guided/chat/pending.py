"""A prompt on its way to the model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from guided.chat.chats import Chat
from guided.chat.examples import Examples
from guided.chat.prompts import Prompt


class Pending(NamedTuple):
    place: str
    prompt: Prompt
    options: Mapping[str, Any]  # the template's
    is_final: bool = False  # a string that gets no words added
    is_described: bool = False
    examples: Examples = ()

    @property
    def chat(self) -> Chat:
        return () if isinstance(self.prompt, str) else self.prompt

    @property
    def begins_turn(self) -> bool:
        return bool(self.chat and self.options["add_generation_prompt"])

    def with_options(self, defaults: Mapping[str, Any]) -> Pending:
        return self._replace(options={**defaults, **self.options}) if self.chat else self
