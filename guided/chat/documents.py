"""Schemas as a model is shown them."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from guided import limits
from guided.chat.readers import adapter_of
from guided.errors import ConstraintError
from guided.regex.substring import KEYWORD
from guided.schema.load.source import is_type, load_document
from guided.util.work import tick

_DEFINITIONS = ("$defs", "definitions")
_BY_NAME = ("properties", "patternProperties", *_DEFINITIONS)
_DATA = ("default", "const", "enum", "examples")
_UNIONS = ("anyOf", "oneOf")
_READ_BY_TEMPLATES = {"type", "description", "properties", "required", "items", "title", "nullable"}
_READ_BY_TEMPLATES |= {"default", "const", "enum", *_UNIONS}
_MOST_COPIES = 200
_MOST_COPIED_BYTES = 100_000
_GEMINI_TYPES = ("STRING", "NUMBER", "INTEGER", "BOOLEAN", "ARRAY", "OBJECT", "NULL")


def plain_document(schema: object) -> dict[str, Any]:
    """A schema as people write it: without Pydantic's titles, or guided's own patterns."""
    try:
        document = adapter_of(schema).json_schema() if is_type(schema) else load_document(schema)
    except RecursionError:
        raise limits.exceeded("nesting", "the schema nests too deeply to be shown") from None
    except RuntimeError as error:  # Pydantic's
        raise ConstraintError(str(error).partition("\n")[0]) from error
    measure(document)
    text = json.dumps(document, default=lambda v: float(v) if isinstance(v, Decimal) else str(v))

    def trimmed(part: dict[str, Any]) -> dict[str, Any]:
        if is_type(schema):
            part.pop("title", None)
        if KEYWORD in part:  # The text to quote from belongs in the prompt, and only once.
            part[KEYWORD] = True
        return mapped(part, trimmed)

    return trimmed(copy) if isinstance(copy := json.loads(text), dict) else {}


def measure(data: object) -> int:
    """About the bytes of its JSON, in which a part that is used twice is written twice."""
    size, level = 0, [data]
    # A level of nesting takes two of JSON: `properties`, and the property.
    for _ in range(2 * limits.current.nesting + 1):
        below: list[object] = []
        for value in level:
            tick()
            if isinstance(value, (Mapping, list, tuple)):
                below += [*value, *value.values()] if isinstance(value, Mapping) else value
            size += 3 + (len(value) if isinstance(value, str) else 0)
            limits.check_source_size(size + 3 * len(below), "the schema, written out,")
        if not (level := below):
            return size
    raise limits.exceeded("nesting", f"the schema nests more than {limits.current.nesting} deep")


def with_json_types(schema: Any) -> Any:
    """Gemini writes the names of types in capitals."""
    if not isinstance(schema, Mapping):
        return schema
    schema = mapped(dict(schema), with_json_types)
    if schema.get("type") in _GEMINI_TYPES:
        schema["type"] = schema["type"].lower()
    return schema


def inlined(document: dict[str, Any]) -> dict[str, Any]:
    """With references written out, unless they recur. Many chat templates follow none."""
    copies, size, is_needed = 0, 0, False

    def written(part: dict[str, Any], within: tuple[object, ...] = ()) -> dict[str, Any]:
        nonlocal copies, size, is_needed
        target = target_of(document, reference := part.get("$ref"))
        rest = {key: value for key, value in part.items() if key != "$ref"}
        has_room = copies < _MOST_COPIES and size < _MOST_COPIED_BYTES
        if isinstance(target, dict) and reference not in within and has_room:
            copies, size = copies + 1, size + measure(target)
            return written(target | rest, (*within, reference))
        is_needed |= "$ref" in part
        return mapped(part, lambda each: written(each, within))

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


def flattened(schema: Any) -> Any:
    """For a template that shows a value only by `type`, `enum`, `items` and `properties`.

    A union becomes one schema, with `nullable` for null, as transformers writes it.
    """
    if not isinstance(schema, dict):
        return schema
    schema = mapped(schema, flattened)
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    options = [each for key in _UNIONS for each in schema.pop(key, ()) if isinstance(each, dict)]
    others = [each for each in options if each.get("type") != "null"]
    if len(others) == 1:
        schema = others[0] | schema
    elif others and all("enum" in each for each in others):
        schema.setdefault("enum", [value for each in others for value in each["enum"]])
    kinds = _types(schema) or [kind for each in others for kind in _types(each)]
    values = schema.get("enum", ())
    if len(others) < len(options) or "null" in kinds or None in values:
        schema["nullable"] = True
    if values:
        schema["enum"] = [each for each in values if each is not None]
        kinds = kinds or ["string"] * all(isinstance(each, str) for each in schema["enum"])
        if not isinstance(schema.get("default", ""), str):  # gpt-oss's template fails on any other.
            del schema["default"]
    if kinds := [each for each in dict.fromkeys(kinds) if each != "null"]:
        schema["type"] = kinds[0] if len(kinds) == 1 else kinds
    return schema


def _types(schema: dict[str, Any]) -> list[str]:
    return kinds if isinstance(kinds := schema.get("type", []), list) else [kinds]


def is_shown(schema: Any, prompt: str) -> bool:
    """Whether a prompt has all that a schema says, if its template takes it `flattened`."""
    if not isinstance(schema, dict):
        return True
    options = [each for key in _UNIONS for each in schema.get(key, ()) if each != {"type": "null"}]
    members = schema.get("properties", {})
    texts = [*members, schema.get("description", ""), *schema.get("enum", ())]
    texts += [schema["const"]] if "const" in schema else []
    return (
        schema.keys() <= _READ_BY_TEMPLATES
        and (len(options) < 2 or all(isinstance(each, dict) and len(each) == 1 for each in options))
        and all(each is None or (isinstance(each, str) and each in prompt) for each in texts)
        and all(
            is_shown(each, prompt) for each in [*members.values(), schema.get("items"), *options]
        )
    )


def mapped(schema: dict[str, Any], change: Callable[[dict[str, Any]], Any]) -> dict[str, Any]:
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
