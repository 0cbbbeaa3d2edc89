"""The JSON Lines files of a data set: prompts in, and results out."""

from __future__ import annotations

import json
import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from guided.cli.constraints import read_file
from guided.cli.terminal import write_result
from guided.errors import GuidedError, brief
from guided.util.json_text import parse_json
from guided.util.text import BYTE_ORDER_MARK, LINE_BREAK, TextError, decode

_PROMPT_KEYS = ("prompt", "messages")
_ROLES = ("system", "developer", "user", "assistant", "tool")
Record = dict[str, Any]


class Line(NamedTuple):
    """`fields` go into its record. It has a prompt, or else a fault."""

    fields: Record
    prompt: Any = None
    fault: str | None = None

    @property
    def number(self) -> int:
        return int(self.fields["line"])


def read_lines(path: str, key: str | None, task: object) -> list[Line]:
    """`task` is whatever else decides a result, as plain data."""
    try:
        text = decode(sys.stdin.buffer.read() if path == "-" else read_file(path))
    except TextError as error:
        raise GuidedError(f"{path}: {error}").wrapping(error) from None
    # Files that were joined have a byte order mark at each joint.
    texts = [each.lstrip(BYTE_ORDER_MARK).strip() for each in LINE_BREAK.split(text)]
    if next(filter(None, texts), None) in ("[", "{"):
        raise GuidedError(f"{path} is one JSON document: write each prompt on a line of its own")
    lines = [_read_line(each, n, key, task) for n, each in enumerate(texts, 1) if each]
    if not lines:
        raise GuidedError(f"{path} has no prompts")
    return lines


def _read_line(text: str, number: int, key: str | None, task: object) -> Line:
    fields: Record = {"line": number}
    try:
        given = parse_json(text)
    except TextError as error:
        return Line(fields, fault=f"it is not JSON: {str(error).removeprefix('line 1, ')}")
    try:
        json.dumps(prompt := json.loads(text), allow_nan=False)
    except ValueError:
        return Line(fields, fault="it has a number that is too large")
    if isinstance(given, dict):
        fields |= {"id": given["id"]} if "id" in given else {}
        keys = [each for each in ([key] if key else _PROMPT_KEYS) if each in given]
        keys = [each for each in keys if given[each] is not None] or keys[:1]
        if len(keys) != 1:
            wanted = repr(key) if key else "one of 'prompt' and 'messages'"
            advice = f"among {brief(list(given))}: name the key with --prompt-key"
            return Line(fields, fault=f"it needs {wanted} {advice}")
        prompt = prompt[keys[0]]
    is_chat = (
        isinstance(prompt, list)
        and prompt
        and all(isinstance(m, dict) and "role" in m for m in prompt)
    )
    if not (is_chat or (isinstance(prompt, str) and prompt.strip())):
        return Line(
            fields, fault=f"a prompt is some text or a list of messages, not {brief(prompt)}"
        )
    # A template would write any other role as it is, and the model not know it.
    if is_chat and (odd := [each["role"] for each in prompt if each["role"] not in _ROLES]):
        return Line(fields, fault=f"a role is one of {', '.join(_ROLES)}, not {brief(odd[0])}")
    digest = sha256(json.dumps([task, prompt], sort_keys=True, default=str).encode()).hexdigest()
    return Line(fields | {"key": digest[:16]}, prompt)


class Results:
    """Writes records to standard output, in order."""

    def __init__(self) -> None:
        self.records: dict[int, Record] = {}
        self._written: set[int] = set()

    def add(self, record: Record) -> None:
        self.records[record["line"]] = record

    def settle(self, up_to: float) -> None:
        """No line up to that one is still to come."""
        for number in sorted(self.records.keys() - self._written):
            if number <= up_to:
                self._written.add(number)
                write_result(_dumped(self.records[number]))


class ResultFile(Results):
    """Appends each record at once, and puts them in order at the end. It keeps earlier outputs."""

    def __init__(self, path: str, lines: Sequence[Line]) -> None:
        super().__init__()
        self._path = Path(path).resolve()
        if self._path.exists() and not self._path.is_file():
            raise GuidedError(f"--output takes a plain file, and {path} is not one")
        strays = [r for r in _read_records(path) if "output" in r] if self._path.exists() else []
        # Lines with one prompt keep their own samples, by their ids.
        for names in ("key", "id"), ("key",):
            earlier = defaultdict(list)
            for record in strays:
                earlier[repr([record.get(name) for name in names])].append(record)
            for line in lines:
                found = earlier.get(repr([line.fields.get(name) for name in names]))
                if found and line.number not in self.records:
                    kept = {k: v for k, v in found.pop(0).items() if k not in ("line", "id")}
                    super().add(line.fields | kept)
            strays = [record for each in earlier.values() for record in each]
        if strays:
            raise GuidedError(
                f"{path} has {len(strays)} outputs for other prompts, or from another model or "
                "constraint: choose another --output, or delete it"
            )
        self.settle(float("inf"))

    def add(self, record: Record) -> None:
        super().add(record)
        self._write(self._path, "a", [record])

    def settle(self, up_to: float) -> None:
        if up_to == float("inf"):
            draft = self._path.with_name(f".{self._path.name}.{os.getpid()}")
            self._write(draft, "w", [record for _, record in sorted(self.records.items())])
            if self._path.exists():
                draft.chmod(self._path.stat().st_mode)
            draft.replace(self._path)

    def _write(self, path: Path, mode: str, records: list[Record]) -> None:
        try:
            with path.open(mode, encoding="utf-8", newline="\n") as file:
                file.writelines(_dumped(record) + "\n" for record in records)
        except OSError as error:
            raise GuidedError(f"cannot write {str(self._path)!r}: {error.strerror}") from error


def _read_records(path: str) -> Iterator[Record]:
    lines = read_file(path).split(b"\n")
    for number, line in enumerate(lines, 1):
        try:
            record = json.loads(line, parse_float=Decimal)
        except ValueError:
            # A run that was killed may have left its last record unfinished.
            is_torn = number == len(lines) and b'{"line": '.startswith(line[:9])
            if is_torn or not line.strip():
                continue
            record = None
        names = {*record} - {"id", "pressed_at"} if isinstance(record, dict) else None
        if names not in ({"line", "key", "output"}, {"line", "key", "error"}, {"line", "error"}):
            raise GuidedError(f"{path}, line {number} is not a result: choose another --output")
        yield record


def _dumped(value: object) -> str:
    """As `json.dumps` writes it, but with every digit of a `Decimal`."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_dumped(k)}: {_dumped(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_dumped, value)) + "]"
    if isinstance(value, Decimal):
        return str(value)
    # A lone surrogate has no UTF-8, and keeps its escape.
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()
