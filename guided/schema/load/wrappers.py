"""Takes a schema out of the request formats and tool definitions that model APIs wrap it in.

Read as a schema, most wrappers have only unknown keywords, and so would be refused.
"""

from __future__ import annotations

from typing import Any

from guided.errors import ConstraintError, brief
from guided.schema.read.recognition import KEYWORDS, is_api_description, is_surely_schema
from guided.schema.refs.resources import SCHEMA_MAPS

# Every keyword but the annotations that wrappers have too, such as `description` and `id`.
_KEYWORDS = (KEYWORDS | SCHEMA_MAPS).union(["$anchor", "$dynamicAnchor", "$id", "$schema"])
# No schema has these as its `type`.
_WRAPPER_TYPES = ("json_schema", "json_object", "function", "custom")
# In order of precedence: a request that has both a format and tools is after the format.
_LAYERS = (
    *("response_format", "output_format", "output_config", "text", "format", "json_schema"),
    *("function", "toolSpec", "tools", "functions"),
)
_PAYLOADS = ("schema", "parameters", "input_schema", "inputSchema")
_WRAPPER_KEYS = frozenset(_LAYERS + _PAYLOADS)
_MAX_LAYERS = 8


def unwrap(document: object) -> object:
    """The schema in a wrapper. Anything else is returned as it is."""
    found = _find_schema(document, _MAX_LAYERS)
    return document if found is None else found


def has_keywords(document: object) -> bool:
    return isinstance(document, dict) and not _KEYWORDS.isdisjoint(document)


def _find_schema(document: object, layers_left: int) -> object:
    if not layers_left:
        return None
    if isinstance(document, (list, tuple)):
        found = [_find_schema(entry, layers_left - 1) for entry in document]
        if len(found) > 1 and any(schema is not None for schema in found):
            raise ConstraintError(f"there are {len(found)} tools here: pass the one to enforce")
        return found[0] if found else None
    if not isinstance(document, dict):
        return None
    kind = document.get("type")
    is_typed = kind in _WRAPPER_TYPES
    if not is_typed and not _may_be_wrapper(document):
        return None
    for key in _LAYERS:
        if (schema := _find_schema(document.get(key), layers_left - 1)) is not None:
            return schema
    for key in (*_PAYLOADS, "json_schema", "format"):
        if has_keywords(document.get(key)):
            return document[key]
    return _without_keywords(document, kind if is_typed else None)


def _may_be_wrapper(document: dict[str, Any]) -> bool:
    if _WRAPPER_KEYS.isdisjoint(document) or is_api_description(document):
        return False
    keywords = {key for key in _KEYWORDS.intersection(document) if document[key] is not None}
    # A wrapper's `format` is an object, and the keyword's is a string.
    if keywords - {"format"} or isinstance(document.get("format"), str):
        return False
    # A bare map of properties may have one called `format` or `parameters`.
    others = [value for key, value in document.items() if key not in _WRAPPER_KEYS]
    return isinstance(document.get("name"), str) or not any(map(is_surely_schema, others))


def _without_keywords(wrapper: dict[str, Any], kind: str | None) -> object:
    """What a wrapper stands for when it holds nothing that looks like a schema."""
    if kind == "json_object":
        return {"type": "object"}
    for key in _PAYLOADS if kind or "name" in wrapper else ():
        payload = wrapper.get(key)
        if isinstance(payload, dict) and key == "inputSchema" and has_keywords(payload.get("json")):
            return payload["json"]
        if isinstance(payload, bool) or (key == "schema" and isinstance(payload, dict)):
            return payload
        if payload == {}:
            return _no_arguments()
        if payload is not None:
            raise ConstraintError(
                f"this looks like a tool or response format, but its {key!r} is not a JSON "
                f"Schema: {brief(payload)}"
            )
    if kind == "function":
        return _no_arguments()
    if kind == "json_schema":
        raise ConstraintError("this response format has no 'schema'")
    return None


def _no_arguments() -> object:
    return {"type": "object", "additionalProperties": False}
