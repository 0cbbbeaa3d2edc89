"""Schemas as a model is shown them."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from guided.chat.readers import adapter_of
from guided.errors import ConstraintError
from guided.regex.substring import KEYWORD
from guided.schema.load.source import is_type, load_document

_DEFINITIONS = ("$defs", "definitions")
_BY_NAME = ("properties", "patternProperties", *_DEFINITIONS)
_DATA = ("default", "const", "enum", "examples")
_MOST_COPIES = 200


def plain_document(schema: object) -> dict[str, Any]:
    """A schema as people write it: without Pydantic's titles, or guided's own patterns."""
    try:
        document = adapter_of(schema).json_schema() if is_type(schema) else load_document(schema)
    except RuntimeError as error:  # Pydantic's
        raise ConstraintError(str(error).partition("\n")[0]) from error
    text = json.dumps(document, default=lambda v: float(v) if isinstance(v, Decimal) else str(v))

    def trimmed(part: dict[str, Any]) -> dict[str, Any]:
        if is_type(schema):
            part.pop("title", None)
        if KEYWORD in part:  # The text to quote from belongs in the prompt, and only once.
            part[KEYWORD] = True
        return _mapped(part, trimmed)

    return trimmed(copy) if isinstance(copy := json.loads(text), dict) else {}


def inlined(document: dict[str, Any]) -> dict[str, Any]:
    """With references written out, unless they recur. Many chat templates follow none."""
    copies, is_needed = 0, False

    def written(part: dict[str, Any], within: tuple[object, ...] = ()) -> dict[str, Any]:
        nonlocal copies, is_needed
        target = target_of(document, reference := part.get("$ref"))
        rest = {key: value for key, value in part.items() if key != "$ref"}
        if isinstance(target, dict) and reference not in within and copies < _MOST_COPIES:
            copies += 1
            return written(target | rest, (*within, reference))
        is_needed |= "$ref" in part
        return _mapped(part, lambda each: written(each, within))

    found = written({key: value for key, value in document.items() if key not in _DEFINITIONS})
    return found | {key: document[key] for key in _DEFINITIONS if is_needed and key in document}


def target_of(document: Mapping[str, Any], reference: object) -> Any:
    """None unless it points into the document."""
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return None
    target: Any = document
    for name in reference.split("/")[1:]:
        name = name.replace("~1", "/").replace("~0", "~")
        target = target.get(name) if isinstance(target, Mapping) else None
    return target


def _mapped(schema: dict[str, Any], change: Callable[[dict[str, Any]], Any]) -> dict[str, Any]:
    """With each schema just within it changed."""

    def changed(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(changed, value))
        return change(value) if isinstance(value, dict) else value

    return {
        key: value
        if key in _DATA
        else {name: changed(each) for name, each in value.items()}
        if key in _BY_NAME and isinstance(value, dict)
        else changed(value)
        for key, value in schema.items()
    }
