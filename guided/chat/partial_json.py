"""Reads a JSON document as it grows. The libraries that read a part start afresh each time."""

from __future__ import annotations

import json
import re
from typing import Any

# A string may be open, and then leaves out an escape that is unfinished, or half of a pair.
_TOKEN = re.compile(
    r"""\s*(?:(?P<string>"(?:[^"\\]|\\[^u]|\\u(?!(?i:d[89ab]))\w{4}|\\u\w{4}\\u\w{4}
    |\\u\w{4}(?=[^\\]|\\[^u]))*)(?P<closed>")?|(?P<mark>[][{}:,])|(?P<word>[^][{}:,\s"]+))""",
    re.VERBOSE,
)


class PartialJson:
    """The values so far. A string may still grow; a number is left out until it is whole."""

    def __init__(self) -> None:
        # The open containers, in a list that holds the document, and the place that each is at.
        self._open: list[Any] = [[]]
        self._places: list[int | str | None] = [0]  # None before a key
        self._string = self._unread = ""
        self._snapshot: Any = None
        self._is_stale = False

    def add(self, piece: str) -> Any:
        text, self._unread = self._unread + piece, ""
        for token in _TOKEN.finditer(text):
            if token["mark"]:
                self._read_mark(token["mark"])
            elif token["string"]:
                self._read_string(json.loads(token["string"] + '"'), bool(token["closed"]))
                if not token["closed"]:
                    self._unread = '"' + text[token.end() :]
                    break
            elif token.end() < len(text):
                self._put(json.loads(token["word"]))
            else:
                self._unread = token["word"]
        if self._is_stale:
            self._snapshot, self._is_stale = self._copy(), False
        return self._snapshot

    def _read_mark(self, mark: str) -> None:
        if mark in "[{":
            container: object = [] if mark == "[" else {}
            self._put(container)
            self._open.append(container)
            self._places.append(0 if mark == "[" else None)
        elif mark in "]}":
            del self._open[-1], self._places[-1]
        elif mark == ",":
            place = self._places[-1]
            self._places[-1] = place + 1 if isinstance(place, int) else None

    def _read_string(self, more: str, is_closed: bool) -> None:
        string = self._string + more
        self._string = "" if is_closed else string
        if self._places[-1] is not None:
            self._put(string)
        elif is_closed:
            self._places[-1] = string

    def _put(self, value: object) -> None:
        container, place = self._open[-1], self._places[-1]
        if isinstance(place, int):
            container[place:] = [value]
        else:
            container[place] = value
        self._is_stale = True

    def _copy(self) -> Any:
        """Only what is open can still change."""
        document = outer = self._open[0].copy()
        for place, container in zip(self._places, self._open[1:], strict=False):
            outer[place] = container.copy()
            outer = outer[place]
        return document[0]
