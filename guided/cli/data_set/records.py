"""The records of a result file, which is a stored format: docs/command-line.md describes it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from decimal import Decimal
from hashlib import sha256
from typing import Any

from guided.cli.constraints import read_file
from guided.errors import GuidedError
from guided.util.json_text import exact_integer

Record = dict[str, Any]

VERSION = 2
ID_NAMES = ("id", "custom_id")

_OPTIONAL = {*ID_NAMES, "draw", "pressed_at", "max_tokens"}
# A line that could not be read has no key. A record with a key and no version is of version 1.
_FORMS = [{"line", "error"}] + [
    {"line", "key", result, *more}
    for result in ("output", "error")
    for more in ((), ("version", "task"))
]


def digest(data: object, length: int = 16, sort_keys: bool = False) -> str:
    text = json.dumps(data, sort_keys=sort_keys, default=repr)
    return sha256(text.encode()).hexdigest()[:length]


def loaded(text: str | bytes) -> Any:
    """As `json.loads` reads it, but with every digit of a number."""
    return json.loads(text, parse_float=Decimal, parse_int=exact_integer)


def dumped(value: object) -> str:
    """As `json.dumps` writes it, but with every digit of a `Decimal`."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{dumped(k)}: {dumped(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(dumped, value)) + "]"
    if isinstance(value, Decimal):
        return str(value)
    # A lone surrogate has no UTF-8, and keeps its escape.
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()


def read_records(path: str) -> Iterator[Record]:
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
        fields = record if isinstance(record, dict) else {}
        if {"line", "key"} <= fields.keys() and fields.get("version", VERSION) != VERSION:
            raise GuidedError(f"{path}, line {number} is from a later version of guided: upgrade")
        has_digests = all(isinstance(fields.get(name, ""), str) for name in ("key", "task", "draw"))
        if fields.keys() - _OPTIONAL not in _FORMS or not has_digests:
            raise GuidedError(f"{path}, line {number} is not a result: choose another --output")
        yield fields
