"""Judges a text with `jsonschema`, made exact about multiples and given ECMA-262 patterns."""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import date
from decimal import Decimal
from fractions import Fraction
from types import SimpleNamespace
from typing import Any
from unittest import mock

import attrs
import jsonschema
import referencing

import regex

_SPACE = r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_CLASSES = {"d": "0-9", "w": "0-9A-Z_a-z", "s": _SPACE}
_OUTSIDE_CLASSES = {
    ".": r"[^\n\r\u2028\u2029]",
    "$": r"\Z",
    r"\b": r"(?a:\b)",
    r"\B": r"(?a:\B)",
}
_ESCAPE = r"\\u\{\w+\}|\\u[dD][89abAB]\w\w\\u[dD]\w{3}|\\c[A-Za-z]|\\."
_PIECE = regex.compile(rf"\[(?:\\.|[^\]\\])*\]|{_ESCAPE}|.", regex.DOTALL)
_CLASS_PIECE = regex.compile(rf"{_ESCAPE}|.", regex.DOTALL)
_MODULES_THAT_MATCH = ("_keywords", "_legacy_keywords", "_utils")

# The formats that `jsonschema` checks to the letter without further packages. Two more follow.
_FORMATS = jsonschema.FormatChecker(["ipv4", "ipv6", "uuid"])


class UndecidedError(Exception):
    """The oracle cannot judge this text."""


def find_fault(schema_json: str, text: bytes) -> str | None:
    """Why `text` is not a valid document, or None if it is one."""
    try:
        instance = json.loads(
            text.decode(), parse_float=_number, parse_constant=int, object_pairs_hook=_unique
        )
    except ValueError as error:
        return f"not JSON: {error}"
    except (ArithmeticError, RecursionError) as error:
        raise UndecidedError(repr(error)) from error
    with ExitStack() as patches:
        # It has no hook for the regex engine, which several keywords use.
        for name in _MODULES_THAT_MATCH:
            patches.enter_context(
                mock.patch(f"jsonschema.{name}.re", SimpleNamespace(search=_search), create=True)
            )
        try:
            fault = next(_validator(schema_json).iter_errors(instance), None)
        except Exception as error:  # a malformed schema can raise anything
            raise UndecidedError(repr(error)) from error
    return fault and f"{fault.validator} at {fault.json_path}: {fault.message[-120:]}"


def _number(text: str) -> Decimal:
    """What `json.loads` makes of it, as a decimal, so that 0.3 is a multiple of 0.1."""
    double = float(text)
    if math.isinf(double):
        raise ValueError(f"{text[:40]} loads as infinity")
    return Decimal(double if abs(double) >= 2**53 else repr(double))


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("a key appears twice")
    return members


@functools.lru_cache(maxsize=1)
def _validator(schema_json: str) -> Any:
    schema = json.loads(schema_json, parse_float=_number)
    stock = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    # The default registry would fetch remote documents.
    return _exact(stock)(schema, registry=referencing.Registry(), format_checker=_FORMATS)


@functools.cache
def _exact(stock: Any) -> Any:
    def type_or_null(validator: Any, types: Any, instance: Any, schema: Any) -> Iterator[Any]:
        if instance is not None or schema.get("nullable") is not True:
            yield from stock.VALIDATORS["type"](validator, types, instance, schema)

    types = stock.TYPE_CHECKER
    if stock is not jsonschema.Draft4Validator:
        types = types.redefine("integer", _is_integer)
    keywords = {"multipleOf": _multiple_of, "type": type_or_null}
    exact = jsonschema.validators.extend(stock, keywords, type_checker=types)
    # Its own would go back to the stock class wherever it meets `$schema`.
    exact.evolve = attrs.evolve
    return exact


def _is_integer(checker: object, instance: object) -> bool:
    if isinstance(instance, Decimal):
        return instance == instance.to_integral_value()
    return type(instance) is int


def _multiple_of(validator: Any, divisor: Any, instance: Any, schema: Any) -> Iterator[Any]:
    if validator.is_type(instance, "number") and Fraction(instance) % Fraction(divisor):
        yield jsonschema.ValidationError(f"{instance} is not a multiple of {divisor}")


def _is_date(instance: object) -> bool:
    if not isinstance(instance, str):
        return True
    match = regex.fullmatch("([0-9]{4})-([0-9]{2})-([0-9]{2})", instance)
    # RFC 3339 has a year 0, which Python lacks. The calendar repeats every 400 years.
    return bool(match and date(400 + int(match[1]) % 400, int(match[2]), int(match[3])))


def _may_be_uri(instance: object) -> bool:
    """Only the scheme and the characters, which is enough for a `oneOf` of URI and path."""
    pattern = r"[A-Za-z][A-Za-z0-9+.-]*:[A-Za-z0-9._~:/?#\[\]@!$&'()*+,;=%-]*"
    return not isinstance(instance, str) or bool(regex.fullmatch(pattern, instance))


_FORMATS.checks("date", raises=ValueError)(_is_date)
_FORMATS.checks("uri")(_may_be_uri)


def _search(pattern: str, text: str) -> Any:
    return _compile(pattern).search(text, timeout=2)


@functools.lru_cache(maxsize=1000)
def _compile(pattern: str) -> Any:
    return regex.compile("".join(map(_translate, _PIECE.findall(pattern))), regex.VERSION1)


def _translate(piece: str) -> str:
    if piece in ("[]", "[^]"):
        return "(?!)" if piece == "[]" else "(?s:.)"
    if piece[0] == "[" and len(piece) > 1:
        # Doubled, these are set operators in the syntax that allows the nested sets of `\S`.
        parts = [
            "\\" + part if part in "[&|~" else _translate_escape(part)
            for part in _CLASS_PIECE.findall(piece[1:-1])
        ]
        return "[" + "".join(parts).replace("--", r"-\-") + "]"
    return _OUTSIDE_CLASSES.get(piece) or _translate_escape(piece)


def _translate_escape(piece: str) -> str:
    if len(piece) == 2 and piece[1].lower() in _CLASSES:
        return f"[{'^' if piece[1].isupper() else ''}{_CLASSES[piece[1].lower()]}]"
    if piece.startswith(r"\u{"):
        return rf"\U{int(piece[3:-1], 16):08x}"
    if len(piece) == 12:
        return str(json.loads(f'"{piece}"'))
    if len(piece) == 3:
        return rf"\x{ord(piece[2]) % 32:02x}"
    return piece
