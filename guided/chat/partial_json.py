"""Reads the start of a JSON document."""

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
_CLOSERS = {"{": "}", "[": "]"}


def read_partial_json(text: str) -> Any:
    """The values so far. A string may still grow; a number is left out until it is whole."""
    closers, is_key = "", False
    document = 0, ""  # how much of the text stands, and what closes it
    for token in _TOKEN.finditer(text):
        mark = token["mark"]
        if mark in _CLOSERS:
            closers = _CLOSERS[mark] + closers
        elif mark in ("}", "]"):
            closers = closers[1:]
        if token["string"] and not token["closed"]:
            document = document if is_key else (token.end(), '"' + closers)
            break
        is_growing = token["word"] is not None and token.end() == len(text)
        if not (mark in (":", ",") or is_growing or (is_key and not mark)):
            document = token.end(), closers
        is_key = mark in ("{", ",") and closers.startswith("}")
    length, ending = document
    return json.loads(text[:length] + ending) if length else None
