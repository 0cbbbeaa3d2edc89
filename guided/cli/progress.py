"""Shows on standard error what a command is doing."""

from __future__ import annotations

from guided.chat.readers import Reader
from guided.cli.terminal import write_status
from guided.decoding.outputs import NewText, Output


class TextProgress:
    """Shows a text as the model writes it."""

    def __init__(self) -> None:
        self._text: NewText | None = None
        self._shown = ""

    def show(self, reader: Reader, output: Output) -> None:
        if self._text is None:
            self._text, self._add = NewText(output), reader.follow()
        if not output.is_done:
            text = self._add(self._text.read())
        elif not (text := reader.own_text(output.read().text)).startswith(self._shown):
            return
        if text and len(text) > len(self._shown):
            write_status(text[len(self._shown) :])
            self._shown = text

    def end(self) -> None:
        """Finish the line, so that whatever comes next starts its own."""
        if self._shown and not self._shown.endswith("\n"):
            write_status("\n")
