"""Writes results to standard output and everything else to standard error."""

from __future__ import annotations

import os
import re
import sys
from typing import TextIO

from guided.errors import GuidedError

# Control characters but for tab and newline, and the marks that reorder the text around them.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    """Spell out the characters that a terminal would obey instead of show, as JSON does."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def write_status(text: str) -> None:
    """Write to standard error. Nobody reading it is no reason to fail."""
    if sys.stderr is None:
        return
    try:
        sys.stderr.write(escape_controls(text))
        sys.stderr.flush()
    except OSError:
        _discard(sys.stderr)


def write_result(text: str) -> None:
    """Write `text` and a newline to standard output: exactly, unless that is a terminal."""
    if sys.stdout is None:
        raise GuidedError("cannot write the output: standard output is closed")
    if sys.stdout.isatty():
        text = escape_controls(text)
    try:
        # Bytes, so that neither the locale nor newline translation changes the document.
        sys.stdout.buffer.write(text.encode() + b"\n")
        sys.stdout.buffer.flush()
    except OSError as error:
        _discard(sys.stdout)
        if isinstance(error, BrokenPipeError):
            raise
        raise GuidedError(f"cannot write the output: {error.strerror}") from error


def _discard(stream: TextIO) -> None:
    """Point a broken stream at nothing, or Python complains when it flushes it on exit."""
    with open(os.devnull, "wb") as nothing:
        os.dup2(nothing.fileno(), stream.fileno())
