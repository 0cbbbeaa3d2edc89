"""The records of a result file, which is a stored format: docs/command-line.md describes it."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from guided.cli.exact_json import dumped, loaded
from guided.cli.files import read_file
from guided.cli.tables.reading import find_name
from guided.errors import GuidedError

Record = dict[str, Any]

VERSION = 2
ID_NAMES = ("id", "custom_id")
# In the record of a table's row: the cells that the user has filled in. They go by their columns'
# names, and a failed row's results by their numbers.
ADDED = "added"

_OPTIONAL = {*ID_NAMES, "input", "draw", "pressed_at", "max_tokens"}
# A line that could not be read has no key. A record with a key and no version is of version 1.
_FORMS = [{"line", "error"}] + [
    {"line", "key", result, *more}
    for result in ("output", "error")
    for more in ((), ("version", "task"))
]


def ids_in(cells: Mapping[str, str]) -> Record:
    """Those of a table's row."""
    columns = {name: find_name(cells, name) for name in ID_NAMES}
    return {name: cells[column].strip() for name, column in columns.items() if column}


def digest(data: object, length: int = 16, sort_keys: bool = False) -> str:
    text = json.dumps(data, sort_keys=sort_keys, default=repr)
    return sha256(text.encode()).hexdigest()[:length]


def check_record(record: object, place: str) -> Record:
    fields = record if isinstance(record, dict) else {}
    if {"line", "key"} <= fields.keys() and fields.get("version", VERSION) != VERSION:
        raise GuidedError(f"{place} is from a later version of guided: upgrade")
    has_digests = all(isinstance(fields.get(name, ""), str) for name in ("key", "task", "draw"))
    if fields.keys() - _OPTIONAL not in _FORMS or not has_digests:
        raise GuidedError(f"{place} is not a result: choose another --output")
    return fields


class Format:
    """How records stand in a file. This one is JSON Lines."""

    mark, line_break = "", "\n"

    def read(self, path: str) -> Iterator[Record]:
        lines = read_file(path).split(b"\n")
        for number, line in enumerate(lines, 1):
            try:
                record = loaded(line)
            except (ValueError, ArithmeticError, RecursionError):
                # A run that was killed may have left its last record unfinished.
                is_torn = number == len(lines) and b'{"line": '.startswith(line[:9])
                if is_torn or not line.strip():
                    continue
                record = None
            yield check_record(record, f"{path}, line {number}")

    def lay_out(self, records: Sequence[Record]) -> Layout:
        """For a file that begins with these."""
        return Layout((), dumped)


class Layout(NamedTuple):
    head: tuple[str, ...]  # the lines before the first record
    write: Callable[[Record], str]
