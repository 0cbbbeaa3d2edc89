"""Shows on standard error what a command is doing."""

from __future__ import annotations

import codecs
from collections.abc import Collection
from typing import Any

from guided.chat.readers import Reader
from guided.cli.terminal import write_status
from guided.vocabulary.contents import TokenizerContents


class TextProgress:
    """A transformers streamer that shows the result as the model writes it."""

    def __init__(
        self, contents: TokenizerContents, eos_token_ids: Collection[int], reader: Reader
    ) -> None:
        self._reader = reader
        self._tokens = contents.tokens
        self._names = {
            token_id: name.encode(errors="replace")
            for name, token_id in reversed(contents.special_tokens.items())
            if token_id not in eos_token_ids
        }
        # A character may span tokens.
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._prompt_seen = False
        self._text = self._shown = ""

    def put(self, token_ids: Any) -> None:
        """Show a tensor of new tokens. The first one given is the prompt."""
        if not self._prompt_seen:
            self._prompt_seen = True
            return
        for token_id in token_ids.flatten().tolist():
            token = self._tokens[token_id] if token_id < len(self._tokens) else None
            self._text += self._decoder.decode(token or self._names.get(token_id, b""))
        self._show(self._reader.read_start(self._text) or "")

    def end(self) -> None:
        """Finish the line, so that whatever comes next starts its own."""
        if self._text:
            self._show(self._reader.own_text(self._text))
        if self._shown and not self._shown.endswith("\n"):
            write_status("\n")
        self._text = self._shown = ""

    def _show(self, text: str) -> None:
        if text.startswith(self._shown):
            write_status(text[len(self._shown) :])
            self._shown = text
