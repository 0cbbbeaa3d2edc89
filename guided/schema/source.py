"""From what a caller hands over to a schema document."""

from __future__ import annotations

import json
import reprlib
import typing
from collections.abc import Mapping
from decimal import Decimal

from guided.errors import ConstraintError


def load_document(source: object) -> object:
    if isinstance(source, (dict, bool)):
        return source
    if isinstance(source, (str, bytes)):
        return _parse(source)
    if isinstance(source, Mapping):
        return dict(source)
    if is_type(source):
        return _describe(source)
    raise ConstraintError(
        "a schema must be a dict, a bool, JSON text or a type that Pydantic describes, "
        f"not {reprlib.repr(source)}"
    )


def is_type(source: object) -> bool:
    return (
        isinstance(source, type)
        or typing.get_origin(source) is not None
        or type(source).__name__ in ("TypeAdapter", "TypeAliasType", "NewType")
    )


def _parse(text: str | bytes) -> object:
    try:
        text = text.removeprefix("\ufeff") if isinstance(text, str) else text
        return json.loads(text, parse_float=Decimal)
    except json.JSONDecodeError as error:
        raise ConstraintError(
            f"the schema is not JSON: line {error.lineno}, column {error.colno}: {error.msg}"
        ) from None
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise ConstraintError(f"the schema cannot be read as JSON: {error}") from None


def _describe(type_: typing.Any) -> object:
    try:
        import pydantic
    except ImportError:
        raise ConstraintError(
            f"describing {type_!r} needs pydantic 2: install it, or pass a JSON Schema"
        ) from None
    try:
        adapter = type_ if isinstance(type_, pydantic.TypeAdapter) else pydantic.TypeAdapter(type_)
        return adapter.json_schema()
    except Exception as error:  # the type's own hooks run here, and may raise anything
        cause = str(error).split("\n")[0]
        raise ConstraintError(f"Pydantic cannot describe {type_!r}: {cause}") from error
