"""Shows on standard error what a command is doing."""

from __future__ import annotations

import codecs
from collections.abc import Sequence
from typing import Any

from guided.cli.terminal import write_status


class TextProgress:
    """A transformers streamer that shows the text as the model writes it."""

    def __init__(self, tokens: Sequence[bytes | None]) -> None:
        self._tokens = tokens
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
            if text := self._decoder.decode(token or b""):
                self._line_is_open = not text.endswith("\n")
                write_status(text)

    def end(self) -> None:
        """Finish the line, so that whatever comes next starts its own."""
        if self._line_is_open:
            self._line_is_open = False
            write_status("\n")
