"""Reads the user's files, and tells their formats by their names."""

from __future__ import annotations

import sys
from pathlib import Path

from guided.errors import GuidedError
from guided.util.json_text import parse_json
from guided.util.text import BYTE_ORDER_MARK, LINE_BREAK, TextError, decode

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


def separator_of(path: str) -> str | None:
    """None unless it is a table."""
    suffix = Path(path).suffix.lower()
    if suffix in _WORKBOOKS:
        raise GuidedError(f"{path} names a workbook: use a .csv file, in UTF-8")
    return _SEPARATORS.get(suffix)


def place_in(path: str, number: int) -> str:
    """A row has the number that a spreadsheet shows, whatever line breaks its cells hold."""
    return f"{path}, {unit_of(path)} {number}"


def unit_of(path: str) -> str:
    return "row" if separator_of(path) else "line"


def read_file(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise GuidedError(f"cannot read {path!r}: {error.strerror}") from error


def read_text(path: str) -> str:
    """`-` is standard input."""
    if path == "-" and sys.stdin is None:
        raise GuidedError("standard input is closed")
    try:
        return decode(sys.stdin.buffer.read() if path == "-" else read_file(path))
    except TextError as error:
        raise GuidedError(f"{path}: {error}").wrapping(error) from None


def read_list(path: str) -> str:
    """The text of a file of rows or lines, where a fence would pass for one of them."""
    text = read_text(path)
    if text.lstrip().startswith("```"):
        raise GuidedError(f"{path} is in a Markdown code fence: remove the lines with ```")
    return text


def filled_lines(text: str) -> dict[int, str]:
    """By their numbers. Files that were joined have a byte order mark at each joint."""
    lines = (each.lstrip(BYTE_ORDER_MARK).strip() for each in LINE_BREAK.split(text))
    return {number: each for number, each in enumerate(lines, 1) if each}


def parse_line(text: str) -> object:
    try:
        return parse_json(text)
    except TextError as error:
        raise GuidedError(f"it is not JSON: {str(error).removeprefix('line 1, ')}") from None


def read_json_lines(path: str) -> dict[str, object]:
    """The values by their places. Any fault refuses the whole file."""
    lines, values = filled_lines(read_list(path)), {}
    check_not_one_document(path, lines)
    for number, text in lines.items():
        try:
            values[place_in(path, number)] = parse_line(text)
        except GuidedError as error:
            raise GuidedError(f"{place_in(path, number)}: {error}") from None
    return values


def check_not_one_document(path: str, lines: dict[int, str]) -> None:
    if next(iter(lines.values()), None) in ("[", "{"):
        raise GuidedError(f"{path} is one JSON document: write each item on a line of its own")
