"""Reads strict JSON with exact numbers, and says where and why a text is not that."""

from __future__ import annotations

import json
import re
from decimal import Decimal
from typing import Any, NoReturn

from guided.errors import brief
from guided.util.text import TextError, line_and_column

# The least to which Python's limit on the digits of an `int` can be set.
_MAX_INT_DIGITS = 640
_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"?'
# Python says what it expected. These name the commonest mistakes, by the text at its place.
_MISTAKES = {
    r"\A\Z": "the text is empty",
    r"\Z": "the text ends before the document does",
    r",\s*[]}]": "JSON allows no trailing comma",
    r"//|/\*|#": 'JSON allows no comments: remove this one, or use "$comment"',
    r"['‘’“”„]": 'JSON strings take straight double quotes (")',
    r"True|False|None": "JSON's words are true, false and null",
    r"\\": "this is not a JSON escape: write a backslash as \\\\",
    r"[\r\n]": "this string is not closed on its line (write a line break as \\n)",
    r"```": "remove this Markdown code fence",
}


class _Refused(Exception):
    """By a hook, which is not told its place. The arguments are the word and the cause."""


class _Repeated(Exception):
    """An object has a key twice."""


def parse_json(text: str) -> object:
    try:
        return json.loads(
            text,
            parse_float=_exact_fraction,
            parse_int=exact_integer,
            parse_constant=_refuse_constant,
            object_pairs_hook=_without_duplicates,
        )
    except json.JSONDecodeError as error:
        raise _explained(text, error) from None
    except _Refused as error:
        word, cause = error.args
        found = re.finditer(f"{_STRING}|({re.escape(word)})", text)
        raise TextError(text, next(each.start() for each in found if each[1]), cause) from None
    except _Repeated:
        _refuse_repeat(text)
    except RecursionError:
        raise TextError(text, 0, "there are more levels of nesting than Python can read") from None


def exact_integer(digits: str) -> int | Decimal:
    return int(digits) if len(digits) <= _MAX_INT_DIGITS else Decimal(digits)


def _exact_fraction(number: str) -> Decimal:
    try:
        return Decimal(number)
    except ArithmeticError:
        raise _Refused(number, "the exponent of this number is too large") from None


def _refuse_constant(name: str) -> NoReturn:
    raise _Refused(name, f"{name} is not a JSON number")


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise _Repeated
    return members


def _refuse_repeat(text: str) -> NoReturn:
    """Each string is given its offset, so that the hook can tell where a key stands."""

    def check(pairs: list[tuple[str, Any]]) -> None:
        offsets: dict[str, str] = {}
        for offset, key in (marked.split(" ", 1) for marked, _ in pairs):
            if offsets.setdefault(key, offset) != offset:
                line = line_and_column(text, int(offsets[key]))[0]
                cause = f"the key {brief(key)} appears twice, first on line {line}"
                raise TextError(text, int(offset), cause) from None

    marked = re.sub(_STRING, lambda string: f'"{string.start()} {string[0][1:]}', text)
    json.loads(marked, parse_int=str, object_pairs_hook=check)
    raise AssertionError("no key appears twice")


def _explained(text: str, error: json.JSONDecodeError) -> TextError:
    offset, before = error.pos, text[: error.pos].rstrip()
    if before.endswith(",") and text.startswith(("]", "}"), offset):  # as Python 3.13 places it
        offset = len(before) - 1
    causes = (cause for sign, cause in _MISTAKES.items() if re.compile(sign).match(text, offset))
    python = error.msg[0].lower() + error.msg[1:].removesuffix(" at").removesuffix(" starting")
    return TextError(text, offset, next(causes, f"{python}, at {brief(text[offset:][:12])}"))
