"""Small pieces of JSON Schema, from which the description of a type is put together."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from guided.errors import ConstraintError
from guided.regex.kinds import ANY_TEXT, Term
from guided.schema.read.formats import find_format
from guided.schema.read.formats.format import CustomFormat, Format, extension

Core: TypeAlias = dict[str, Any]  # a core schema of Pydantic's
Json: TypeAlias = dict[str, Any]

# Pydantic's hooks and a user's may overwrite `format`, so ours wait under this key till the end.
PENDING = "$formats"


class Unenforceable(Exception):
    """The type that is being described asks for something that no mask can see to."""


def with_format(schema: Json, name: str, build: Callable[..., Format], *arguments: object) -> Json:
    return {**schema, PENDING: [*schema.get(PENDING, ()), CustomFormat(name, build, *arguments)]}


def string(name: str, build: Callable[..., Format], *arguments: object) -> Json:
    return with_format({"type": "string"}, name, build, *arguments)


def spelt(name: str, build: Callable[..., Term], *arguments: object) -> Json:
    """The strings of the term that `build` makes."""
    return string(name, _of_term, build, *arguments)


def noted(schema: Json, name: str, loss: str) -> Json:
    return with_format(schema, name, _only_a_note, loss)


def refused(cause: str) -> Json:
    """The reader raises the error, since it knows the place and whether to be lenient."""
    return with_format({}, "type", _raise, cause)


def any_of(*options: Json) -> Json:
    return options[0] if len(options) == 1 else {"anyOf": list(options)}


def settle_formats(value: object) -> None:
    """Move each pending format to where the reader looks for it."""
    if isinstance(value, dict):
        pending = value.get(PENDING)
        if isinstance(pending, list) and isinstance(pending[0], CustomFormat):
            del value[PENDING]
            if "format" not in value:
                value["format"], *pending = pending
            if pending:
                value["allOf"] = [*value.get("allOf", ()), *[{"format": each} for each in pending]]
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            settle_formats(each)


def formats_of(schema: Json) -> list[Format]:
    found = map(find_format, [schema.get("format"), *schema.get(PENDING, ())])
    return [each for each in found if each is not None]


def _of_term(build: Callable[..., Term], *arguments: object) -> Format:
    return extension(build(*arguments))


def _only_a_note(loss: str) -> Format:
    return extension(ANY_TEXT, loss)


def _raise(cause: str) -> Format:
    raise ConstraintError(cause)
