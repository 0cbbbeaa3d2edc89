"""Text as editors save it, and places in it as editors show them."""

from __future__ import annotations

import json
import re

from guided.errors import GuidedError

BYTE_ORDER_MARK = "\N{BYTE ORDER MARK}"
LINE_BREAK = re.compile(r"\r\n?|\n")


class TextError(GuidedError):
    """A fault at a place in a text. Callers wrap it in an error that says what the text was."""

    def __init__(self, text: str, offset: int, cause: str) -> None:
        self.line, self.column = line_and_column(text, offset)
        super().__init__(f"line {self.line}, column {self.column}: {cause}")


def line_and_column(text: str, offset: int) -> tuple[int, int]:
    lines = LINE_BREAK.split(text[:offset])
    return len(lines), len(lines[-1]) + 1


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, told by the byte order mark or else by where the zeros are."""
    encoding = json.detect_encoding(data).removesuffix("-sig")
    try:
        return data.decode(encoding).removeprefix(BYTE_ORDER_MARK)
    except UnicodeDecodeError as error:
        before = data[: error.start].decode(encoding, "replace").removeprefix(BYTE_ORDER_MARK)
        cause = f"byte 0x{data[error.start]:02X} is not {encoding.upper()}: save the file as UTF-8"
        raise TextError(before, len(before), cause) from None
