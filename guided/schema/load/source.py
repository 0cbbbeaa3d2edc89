"""From what a caller hands over to a schema document."""

from __future__ import annotations

import contextlib
import re
import typing
from collections.abc import Mapping
from typing import Any

from guided import limits
from guided.errors import ConstraintError, brief
from guided.packages import install_line
from guided.schema.load.wrappers import has_keywords, unwrap
from guided.schema.read.recognition import check_schema
from guided.util.json_text import parse_json
from guided.util.text import BYTE_ORDER_MARK, TextError, decode

__all__ = ["is_type", "load_document", "load_text", "parse_text"]

# Faulty JSON is often valid YAML with another meaning, so YAML is read only if it starts the way
# that no JSON does: with a directive, a document marker, a list entry or a key.
_YAML_START = re.compile(
    r"""(?:\s|\#[^\r\n]*[\r\n])*(?:%YAML|---|-\s|(?:"[^"\r\n]*"|'[^'\r\n]*'|[\w$][\w$.-]*) *:\s)"""
)
_FILE_NAME = re.compile(r"(?!.*: )[^\s{\[\"][^\n{]*\.(?:json|ya?ml)", re.IGNORECASE)


def load_document(source: object) -> object:
    if isinstance(source, (str, bytes, bytearray)):
        limits.check_source_size(len(source), "the schema")
        if isinstance(source, str) and _FILE_NAME.fullmatch(source):
            raise ConstraintError(f"{source!r} looks like a file name or a URL: pass its contents")
        return load_text(source)
    if not isinstance(source, (dict, bool)):
        if is_type(source):
            return describe(source)
        if isinstance(source, Mapping):
            source = dict(source)
    document = unwrap(source)
    if not isinstance(document, (dict, bool)):
        raise ConstraintError(
            "a schema must be a dict, a bool, JSON or YAML text, or a type that Pydantic "
            f"describes, not {brief(source)}"
        )
    check_schema(document)
    return document


def load_text(text: str | bytes | bytearray, file_name: str = "") -> object:
    """The schema in a text, without any wrapper."""
    parsed, is_guess = _parse(text, file_name)
    document = unwrap(parsed)
    if not isinstance(document, (dict, bool)):
        kind = {list: "an array", str: "a string", type(None): "empty"}.get(type(document))
        raise _at_start(f"a schema is an object or a boolean; this is {kind or 'a number'}")
    # Any line such as "error: not found" is YAML, and was hardly meant as a document at all.
    if is_guess and document is parsed and _is_one_line(document):
        raise _at_start("the text is not JSON, and as YAML it has no schema keyword")
    check_schema(document)
    return document


def _at_start(problem: str) -> ConstraintError:
    return ConstraintError(f"line 1, column 1: {problem}").at(line=1, column=1)


def _is_one_line(document: object) -> bool:
    values = list(document.values()) if isinstance(document, dict) else []
    return len(values) == 1 and isinstance(values[0], str) and not has_keywords(document)


def parse_text(text: str | bytes | bytearray, file_name: str = "") -> object:
    """The data in a text, whether or not it is a schema."""
    return _parse(text, file_name)[0]


def _parse(data: str | bytes | bytearray, file_name: str) -> tuple[object, bool]:
    """The data, and whether it was read as YAML only for its looks."""
    limits.check_source_size(len(data), "the schema")
    syntax = "text"
    try:
        text = (data if isinstance(data, str) else decode(bytes(data))).lstrip(BYTE_ORDER_MARK)
        is_named_yaml = file_name.lower().endswith((".yaml", ".yml"))
        if is_named_yaml:
            # PyYAML refuses some JSON, such as escaped surrogate pairs.
            with contextlib.suppress(TextError):
                return parse_json(text), False
        if is_named_yaml or _YAML_START.match(text):
            syntax = "YAML"
            return _parse_yaml(text), not is_named_yaml
        syntax = "JSON"
        return parse_json(text), False
    except TextError as error:
        raise ConstraintError(f"the schema is not valid {syntax}: {error}").wrapping(
            error
        ) from None


def _parse_yaml(text: str) -> object:
    try:
        from guided.schema.load.yaml_text import parse_yaml
    except ImportError:
        raise ConstraintError(
            f"the text is not JSON, and reading YAML needs PyYAML: {install_line('yaml')}"
        ) from None
    return parse_yaml(text)


def is_type(source: object) -> bool:
    return (
        isinstance(source, type)
        or source is Any
        or typing.get_origin(source) is not None
        or type(source).__name__ in ("TypeAdapter", "TypeAliasType", "NewType")
    )


def describe(type_: Any) -> object:
    try:
        import pydantic  # noqa: F401

        from guided.schema.pydantic_types.generator import describe_type
    except ImportError:
        raise ConstraintError(
            f"describing {type_!r} needs pydantic 2: install it, or pass a JSON Schema"
        ) from None
    try:
        return describe_type(type_)
    except Exception as error:  # the type's own hooks run here, and may raise anything
        cause = str(error).split("\n")[0]
        raise ConstraintError(f"Pydantic cannot describe {type_!r}: {cause}") from error
