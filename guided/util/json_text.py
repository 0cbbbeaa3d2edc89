"""Reads strict JSON with exact numbers, and says where and why a text is not that."""

from __future__ import annotations

import json
import re
import unicodedata
from decimal import Decimal
from typing import Any, NoReturn

from guided.errors import brief
from guided.util.text import TextError, line_and_column
from guided.util.work import tick

_STRING_START = re.compile(r'"(?:[^"\\\x00-\x1f]+|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*')
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")
_WORD = re.compile(r"[\w.+$-]+")
_BLANKS = re.compile(r"[ \t\n\r]*")
_SPELLINGS = {"true": "true", "false": "false", "null": "null", "none": "null"}
_CLOSERS = {"{": "}", "[": "]"}
# The least to which Python's limit on the digits of an `int` can be set.
_MAX_INT_DIGITS = 640


def parse_json(text: str) -> object:
    try:
        return json.loads(
            text,
            parse_float=Decimal,
            parse_int=exact_integer,
            parse_constant=_refuse_constant,
            object_pairs_hook=_without_duplicates,
        )
    except (ValueError, ArithmeticError, RecursionError):
        # Python's messages name what it expected, not the mistake, and some have no place.
        _Diagnosis(text).raise_fault()


def exact_integer(digits: str) -> int | Decimal:
    return int(digits) if len(digits) <= _MAX_INT_DIGITS else Decimal(digits)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(name)


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("duplicate key")
    return members


class _Diagnosis:
    """Reads a text that is known to be faulty up to its first fault."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0
        # For each open container, its offset and the offsets of its keys.
        self._open: list[tuple[int, dict[str, int]]] = []

    def raise_fault(self) -> NoReturn:
        deepest = (0, 0)
        while True:
            if (opener := self._peek()) in _CLOSERS:
                self._open.append((self._at, {}))
                deepest = max(deepest, (len(self._open), self._at))
                self._at += 1
                if self._peek() != _CLOSERS[opener]:
                    self._key()
                    continue
            else:
                self._scalar()
            while self._open and self._peek() == self._closer():
                self._open.pop()
                self._at += 1
            if not self._open:
                break
            self._comma()
            self._key()
        if self._peek():
            self._unexpected("the end of the text")
        self._fail(f"{deepest[0]} levels of nesting are more than Python can read", deepest[1])

    def _peek(self) -> str:
        tick()
        self._at += len(self._match(_BLANKS))
        return self._text[self._at : self._at + 1]

    def _match(self, pattern: re.Pattern[str]) -> str:
        match = pattern.match(self._text, self._at)
        return match[0] if match else ""

    def _closer(self) -> str:
        return _CLOSERS[self._text[self._open[-1][0]]]

    def _comma(self) -> None:
        if self._peek() != ",":
            self._unexpected(f"',' or {self._closer()!r}")
        comma = self._at
        self._at += 1
        if self._peek() == self._closer():
            self._fail("JSON allows no trailing comma", comma)

    def _key(self) -> None:
        if self._closer() != "}":
            return
        if self._peek() != '"':
            self._unexpected("a key in double quotes")
        start, keys = self._at, self._open[-1][1]
        key = json.loads(self._string())
        if key in keys:
            line = line_and_column(self._text, keys[key])[0]
            self._fail(f"the key {key!r} appears twice, first on line {line}", start)
        keys[key] = start
        if self._peek() != ":":
            self._unexpected("':'")
        self._at += 1

    def _string(self) -> str:
        start = self._at
        self._at += len(self._match(_STRING_START))
        stop = self._text[self._at : self._at + 1]
        if stop == "\\":
            escape = self._text[self._at : self._at + 2]
            self._fail(f"{escape} is not a JSON escape here: write a backslash as \\\\")
        if stop in ("", "\n", "\r"):
            self._fail("this string is not closed on its line (write a line break as \\n)", start)
        if stop != '"':
            self._fail(f"a control character in a string must be written {json.dumps(stop)[1:-1]}")
        self._at += 1
        return self._text[start : self._at]

    def _scalar(self) -> None:
        if self._peek() == '"':
            self._string()
            return
        word = self._match(_WORD)
        if word.lstrip("+-") in ("NaN", "Infinity"):
            self._fail(f"{word} is not a JSON number")
        if _NUMBER.fullmatch(word):
            try:
                Decimal(word)
            except ArithmeticError:
                self._fail("the exponent of this number is too large")
        elif word.lower() not in _SPELLINGS:
            self._unexpected("a value")
        elif word != _SPELLINGS[word.lower()]:
            self._fail(f"JSON spells {word} as {_SPELLINGS[word.lower()]}")
        self._at += len(word)

    def _unexpected(self, expected: str) -> NoReturn:
        found = self._peek()
        if not found and self._open:
            start = self._open[-1][0]
            line = line_and_column(self._text, start)[0]
            self._fail(f"the text ends before the {self._text[start]!r} on line {line} is closed")
        if not found:
            self._fail("the text is empty")
        if self._text.startswith(("//", "/*", "#"), self._at):
            self._fail('JSON allows no comments: remove this one, or use "$comment"')
        if found in "'‘’“”„":
            self._fail(f'JSON strings take straight double quotes ("), not {found}')
        if self._text.startswith("```", self._at):
            self._fail("remove this Markdown code fence")
        if found.isprintable():
            shown = brief(self._match(_WORD) or found)
        else:
            shown = f"U+{ord(found):04X} {unicodedata.name(found, '')}".rstrip()
        self._fail(f"expected {expected}, found {shown}")

    def _fail(self, cause: str, offset: int | None = None) -> NoReturn:
        raise TextError(self._text, self._at if offset is None else offset, cause) from None
