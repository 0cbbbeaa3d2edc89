"""Reads a call's arguments in any style as JSON text, and writes them."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from itertools import product
from typing import Any

from guided.schema.arguments.constraint import Arguments
from guided.schema.arguments.styles import STYLES, Style

_BLANKS = re.compile(r"\s*")
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)


def read_arguments(text: str, at: int, style: str, schema: Arguments) -> tuple[str, int]:
    """The JSON for those that begin at `at`, and where they end. ValueError if they do not."""
    if style == "json":
        return _read_json(text, _skip(text, at))
    if STYLES[style].item is not None:
        return _read_nested(text, at, STYLES[style])
    return _read_flat(text, at, STYLES[style], schema)


def write_arguments(arguments: Mapping[str, Any], name: str) -> str:
    if name == "json":
        return json.dumps(arguments, ensure_ascii=False)
    style = STYLES[name]
    if style.item is not None:
        return _write_nested(arguments, style)
    members = []
    for key, value in arguments.items():
        is_text = isinstance(value, str)
        head = style.head.replace("{type}", style.types.get("string" if is_text else "", ""))
        text = value if is_text else json.dumps(value, ensure_ascii=False)
        body = head.replace("\t", "") + style.padding + text + style.padding
        members.append(style.opening + key + body + style.closing)
    return "\n".join(members)


def _skip(text: str, at: int) -> int:
    blanks = _BLANKS.match(text, at)
    return blanks.end() if blanks else at


def _read_json(text: str, at: int) -> tuple[str, int]:
    end = _DECODER.raw_decode(text, at)[1]
    return text[at:end], end


def _read_flat(text: str, at: int, style: Style, schema: Arguments) -> tuple[str, int]:
    head = re.escape(style.head).replace("\\\t", r"\s*").replace(r"\{type\}", r"(?P<type>\w+)")
    member = re.compile(rf"\s*{re.escape(style.opening)}(?P<key>.*?){head}", re.DOTALL)
    readings: dict[str, list[str]] = {}
    while found := member.match(text, at):
        key, kind = found["key"], found.groupdict().get("type")
        ends = _value_ends(text, found.end(), style, kind)
        # A bare `3` is a number or a string, and only the schema can tell.
        values = [value for value in ends if len(ends) == 1 or schema.admits({key: value}, True)]
        if not values:
            raise ValueError(f"the value of {key!r} is not whole")
        at = ends[values[0]]
        readings[key] = [value for value in values if ends[value] == at]
    choices = (dict(zip(readings, each, strict=True)) for each in product(*readings.values()))
    members = first = next(choices)
    if any(len(values) > 1 for values in readings.values()) and not schema.admits(first):
        members = next(filter(schema.admits, choices), first)
    return "{" + ", ".join(f"{json.dumps(key)}: {v}" for key, v in members.items()) + "}", at


def _value_ends(text: str, at: int, style: Style, kind: str | None) -> dict[str, int]:
    """Each way to read a value, as JSON, with the end of its member."""
    ends = {}
    is_string = None if kind is None else kind == style.types["string"]
    if not is_string:
        try:
            value, end = _read_json(text, _skip(text, at))
        except ValueError:
            value, end = '"', at
        if value[0] not in '"NI' and text.startswith(style.closing, end := _skip(text, end)):
            ends[value] = end + len(style.closing)
    if is_string is not False and (end := text.find(style.closing, at)) >= 0:
        bare = text[at:end].removeprefix(style.padding).removesuffix(style.padding)
        ends[json.dumps(bare)] = end + len(style.closing)
    return ends


def _read_nested(text: str, at: int, style: Style) -> tuple[str, int]:
    at = _skip(text, at)
    if text.startswith(style.quote, at):
        end = text.index(style.quote, start := at + len(style.quote))
        return json.dumps(text[start:end]), end + len(style.quote)
    if not text.startswith(("{", "["), at):
        return _read_json(text, at)
    opener, closer = "{}" if text[at] == "{" else "[]"
    parts: list[str] = []
    while not text.startswith(closer, at := _skip(text, at + (not parts))):
        key = ""
        at = _skip(text, at + bool(parts))  # past the comma
        if opener == "{":
            colon = text.index(style.key_end, at)
            key, at = json.dumps(text[at:colon]) + ": ", colon + 1
        value, at = _read_nested(text, at, style)
        parts.append(key + value)
    return opener + ", ".join(parts) + closer, at + 1


def _write_nested(value: Any, style: Style) -> str:
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{k}:{_write_nested(v, style)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(_write_nested(each, style) for each in value) + "]"
    return style.quote + value + style.quote if isinstance(value, str) else json.dumps(value)
