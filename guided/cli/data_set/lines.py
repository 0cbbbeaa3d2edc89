"""Reads the input of a data set, in JSON Lines."""

from __future__ import annotations

import json
import sys
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import guided
from guided.cli.constraints import read_file
from guided.cli.data_set.batch_requests import is_request, read_request
from guided.cli.data_set.records import ID_NAMES, Record, digest, dumped
from guided.errors import GuidedError, brief
from guided.util.json_text import parse_json
from guided.util.text import BYTE_ORDER_MARK, LINE_BREAK, TextError, decode

_PROMPT_KEYS = ("prompt", "messages")
_ROLES = ("system", "developer", "user", "assistant", "tool")
# Beside a prompt, any other key is the user's own data. These look like a part of the request.
_LIKE_SETTINGS = ("system", "tools", "response_format", "temperature", "max_tokens")


@dataclass
class Line:
    """It has a prompt, or else a fault."""

    number: int
    ids: Record = field(default_factory=dict)
    prompt: Any = None
    fault: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)  # a request's, by their flags' names
    unread: tuple[str, ...] = ()
    draw: str = ""  # tells it from all other lines, wherever it stands

    @property
    def fields(self) -> Record:
        """Those with which its record begins."""
        return {"line": self.number, **self.ids}


def read_lines(path: str, key: str | None, constraint: guided.Constraint) -> list[Line]:
    if path == "-" and sys.stdin is None:
        raise GuidedError("standard input is closed")
    try:
        text = decode(sys.stdin.buffer.read() if path == "-" else read_file(path))
    except TextError as error:
        raise GuidedError(f"{path}: {error}").wrapping(error) from None
    # Files that were joined have a byte order mark at each joint.
    texts = [each.lstrip(BYTE_ORDER_MARK).strip() for each in LINE_BREAK.split(text)]
    if next(filter(None, texts), None) in ("[", "{"):
        raise GuidedError(f"{path} is one JSON document: write each prompt on a line of its own")
    lines = []
    copies: Counter[str] = Counter()
    for number, each in enumerate(texts, 1):
        if not each:
            continue
        lines.append(line := Line(number))
        try:
            identity = _fill(line, each, key, constraint)
        except GuidedError as error:
            line.fault = str(error)
        except RecursionError:
            line.fault = "it is nested too deeply"
        else:
            line.draw = digest([identity, copies[identity]])
            copies[identity] += 1
    if not lines:
        raise GuidedError(f"{path} has no prompts")
    return lines


def _fill(line: Line, text: str, key: str | None, constraint: guided.Constraint) -> str:
    """Returns a digest of the prompt and the id. Without an id, it is of the whole line."""
    try:
        exact = parse_json(text)
    except TextError as error:
        raise GuidedError(f"it is not JSON: {str(error).removeprefix('line 1, ')}") from None
    if isinstance(exact, dict):
        ids = {name: exact[name] for name in ID_NAMES if name in exact}
        dumped(ids)  # What cannot be written fails here.
        line.ids = ids
    try:
        json.dumps(given := json.loads(text), allow_nan=False)
    except ValueError:
        raise GuidedError("it has a number that is too large") from None
    if not isinstance(given, dict):
        line.prompt = given
    elif key is None and is_request(given):
        line.prompt, line.settings = read_request(given, constraint)
    else:
        line.prompt = _find_prompt(given, key)
        line.unread = tuple(name for name in _LIKE_SETTINGS if name != key and given.get(name))
    _check_prompt(line.prompt)
    return digest([line.ids, line.prompt] if line.ids else given, sort_keys=True)


def _find_prompt(given: Mapping[str, Any], key: str | None) -> Any:
    keys = [each for each in ([key] if key else _PROMPT_KEYS) if each in given]
    keys = [each for each in keys if given[each] is not None] or keys[:1]
    if len(keys) != 1:
        wanted = repr(key) if key else "one of 'prompt' and 'messages'"
        raise GuidedError(
            f"it needs {wanted} among {brief(list(given))}: name the key with --prompt-key"
        )
    return given[keys[0]]


def _check_prompt(prompt: Any) -> None:
    if isinstance(prompt, str) and prompt.strip():
        return
    messages = prompt if isinstance(prompt, list) else []
    if not messages or not all(isinstance(each, dict) and "role" in each for each in messages):
        raise GuidedError(f"a prompt is some text or a list of messages, not {brief(prompt)}")
    # A template would write any other role as it is, and the model not know it.
    if odd := [each["role"] for each in messages if each["role"] not in _ROLES]:
        raise GuidedError(f"a role is one of {', '.join(_ROLES)}, not {brief(odd[0])}")
