"""Reads a call's arguments in any style as JSON text, and writes them."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from guided.schema.algebra.object_plan import ObjectPlan, Progress
from guided.schema.arguments.constraint import Arguments
from guided.schema.arguments.python_strings import read_single_quoted
from guided.schema.arguments.styles import PYTHON_WORDS, Style
from guided.util.json_text import parse_json
from guided.util.text import TextError

_BLANKS = re.compile(r"\s*")
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)
_STRING_OR_NUMBER = re.compile(r'"(?:[^"\\]|\\.)*"|(-?\d[\d.eE+-]*)')
_EXACT_DIGITS = 15  # A float holds every whole number of this many.


def read_arguments(text: str, at: int, style: Style | None, schema: Arguments) -> tuple[str, int]:
    """The JSON for those that begin at `at`, and where they end. ValueError if they do not."""
    if style is None:
        return _read_json(text, skip_blanks(text, at))
    if style.brackets[0]:
        return _read_literal(text, at, style)
    return _read_flat(text, at, style, schema)


def write_arguments(arguments: Mapping[str, Any], style: Style | None) -> str:
    if style is None:
        return _as_json(arguments)
    if style.brackets[0]:
        return _write_literal(arguments, style)
    members = []
    for key, value in arguments.items():
        is_text = isinstance(value, str)
        head = style.head.replace("{type}", style.types.get("string" if is_text else "", ""))
        text = value if is_text else _as_json(value)
        body = head.replace("\t", "") + style.padding + text + style.padding
        members.append(style.opening + key + body + style.closing)
    return "\n".join(members)


def skip_blanks(text: str, at: int) -> int:
    blanks = _BLANKS.match(text, at)
    return blanks.end() if blanks else at


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _read_json(text: str, at: int) -> tuple[str, int]:
    end = _DECODER.raw_decode(text, at)[1]
    return text[at:end], end


class _Path(NamedTuple):
    """One way to read the members so far."""

    cost: int = 0  # how many values were not read in the likelier way
    member: str = ""
    earlier: _Path | None = None

    def as_json(self) -> str:
        members, path = [], self
        while path.earlier is not None:
            members.append(path.member)
            path = path.earlier
        return "{" + ", ".join(reversed(members)) + "}"


def _read_flat(text: str, at: int, style: Style, schema: Arguments) -> tuple[str, int]:
    """A bare `3` is a number or a string, and only the schema and the other members can tell.

    So this follows the object's plan as the mask did, and keeps the best path to each state.
    """
    head = re.escape(style.head).replace("\\\t", r"\s*").replace(r"\{type\}", r"(?P<type>\w+)")
    member = re.compile(rf"\s*{re.escape(style.opening)}(?P<key>.*?){head}", re.DOTALL)
    pending: dict[int, dict[tuple[ObjectPlan, Progress], _Path]] = {
        at: {(plan, plan.start): _Path() for plan in schema.plans()}
    }
    finished: list[tuple[_Path, int]] = []
    while pending:
        paths = pending.pop(at := min(pending))
        if not (found := member.match(text, at)):
            finished += [(path, at) for (plan, done), path in paths.items() if plan.can_close(done)]
            continue
        key = found["key"]
        readings = _readings(text, found.end(), style, found.groupdict().get("type"))
        steps = [
            (path, plan, step)
            for (plan, progress), path in paths.items()
            for step in schema.members(plan, progress, key)
        ]
        for path, plan, step in steps:
            for cost, (value, end) in enumerate(readings, path.cost):
                known = pending.get(end, {}).get((plan, step.progress))
                if known is not None and known.cost <= cost:
                    continue
                if len(steps) == len(readings) == 1 or schema.allows(step.schema, value):
                    longer = _Path(cost, f"{_as_json(key)}: {value}", path)
                    pending.setdefault(end, {})[plan, step.progress] = longer
    if not finished:
        raise ValueError("the arguments are not whole")
    path, end = min(finished, key=lambda each: each[0].cost)
    return path.as_json(), end


def _readings(text: str, at: int, style: Style, kind: str | None) -> list[tuple[str, int]]:
    """Each way to read a value, as JSON, with the end of its member. The likelier comes first."""
    is_string = None if kind is None else kind == style.types["string"]
    others = [] if is_string else list(_as_no_string(text, at, style))
    if is_string is False or (end := text.find(style.closing, at)) < 0:
        return others
    bare = text[at:end].removeprefix(style.padding).removesuffix(style.padding)
    string = _as_json(bare), end + len(style.closing)
    if others and others[0][1] == string[1] and _loses_text(others[0][0], bare):
        return [string, *others]
    return [*others, string]


def _as_no_string(text: str, at: int, style: Style) -> Iterator[tuple[str, int]]:
    with contextlib.suppress(ValueError, RecursionError, TextError):
        at = skip_blanks(text, at)
        value, end = _read_literal(text, at, style) if style.is_python else _read_json(text, at)
        if value[0] != '"' and text.startswith(style.closing, end := skip_blanks(text, end)):
            parse_json(value)  # It refuses NaN, and a key that comes twice.
            yield value, end + len(style.closing)


def _loses_text(value: str, bare: str) -> bool:
    """Whether the data would lack something that the model wrote, as 3.1 does of `3.10`."""
    if value[0] not in "[{" and (bare != bare.strip() or _is_whole(value, _EXACT_DIGITS + 1)):
        return True
    numbers = filter(None, _STRING_OR_NUMBER.findall(value))
    return any(
        each == "-0" or not (_is_whole(each) or repr(float(each)) == each) for each in numbers
    )


def _is_whole(number: str, least_digits: int = 1) -> bool:
    digits = number.removeprefix("-")
    return digits.isdigit() and len(digits) >= least_digits


def _read_literal(text: str, at: int, style: Style) -> tuple[str, int]:
    """A value whose strings are quoted: Gemma's, or Python's or JSON's."""
    at = skip_blanks(text, at)
    if style.quote and text.startswith(style.quote, at):
        end = text.index(style.quote, start := at + len(style.quote))
        return _as_json(text[start:end]), end + len(style.quote)
    for word, python_word in PYTHON_WORDS.items():
        if text.startswith(python_word, at):
            return word, at + len(python_word)
    opener = text[at : at + 1]
    if opener not in ("[", "{", style.brackets[0] or "{"):
        return read_single_quoted(text, at) or _read_json(text, at)
    closer = "]}"[opener == "{"] if opener in "[{" else style.brackets[1]
    parts: list[str] = []
    at += 1
    while not text.startswith(closer, at := skip_blanks(text, at)):
        if parts and not text.startswith(",", at):
            raise ValueError("a comma is missing")
        key, at = "", skip_blanks(text, at + bool(parts))
        if opener == style.brackets[0]:
            end = text.index(style.key_end, at)
            key, at = _as_json(text[at:end]) + ": ", end + 1
        elif opener == "{":
            key, at = _read_literal(text, at, style)
            if not text.startswith(":", at := skip_blanks(text, at)):
                raise ValueError("a colon is missing")
            key, at = key + ": ", at + 1
        value, at = _read_literal(text, at, style)
        parts.append(key + value)
    return ("[{}]" if opener == "[" else "{{{}}}").format(", ".join(parts)), at + 1


def _write_literal(value: Any, style: Style) -> str:
    def written(part: Any) -> str:
        return _as_json(part) if style.item is None else _write_literal(part, style)

    if isinstance(value, Mapping):
        members = (f"{key}{style.key_end}{written(each)}" for key, each in value.items())
        return style.brackets[0] + ",".join(members) + style.brackets[1]
    if isinstance(value, list):
        return "[" + ",".join(map(written, value)) + "]"
    return style.quote + value + style.quote if isinstance(value, str) else json.dumps(value)
