"""Shows on standard error what a command is doing."""

from __future__ import annotations

import codecs
from collections.abc import Collection
from typing import Any

from guided.cli.terminal import write_status
from guided.vocabulary.contents import TokenizerContents


class TextProgress:
    """A transformers streamer that shows the text as the model writes it."""

    def __init__(self, contents: TokenizerContents, eos_token_ids: Collection[int]) -> None:
        self._tokens = contents.tokens
        self._names = {
            token_id: name.encode(errors="replace")
            for name, token_id in reversed(contents.special_tokens.items())
            if token_id not in eos_token_ids
        }
        # A character may span tokens.
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._prompt_seen = False
        self._line_is_open = False

    def put(self, token_ids: Any) -> None:
        """Show a tensor of new tokens. The first one given is the prompt."""
        if not self._prompt_seen:
            self._prompt_seen = True
            return
        for token_id in token_ids.flatten().tolist():
            token = self._tokens[token_id] if token_id < len(self._tokens) else None
            if text := self._decoder.decode(token or self._names.get(token_id, b"")):
                self._line_is_open = not text.endswith("\n")
                write_status(text)

    def end(self) -> None:
        """Finish the line, so that whatever comes next starts its own."""
        if self._line_is_open:
            self._line_is_open = False
            write_status("\n")
