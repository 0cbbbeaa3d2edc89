"""Tells a schema from other documents, such as an OpenAPI file or an example of the output.

A validator ignores the keys that it does not know, so read as a schema they would allow any JSON.
"""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import unquote

from guided.errors import ConstraintError, brief
from guided.schema.algebra.ir import BY_TYPE
from guided.schema.read.keywords import ASSERTIONS, REFERENCES
from guided.schema.refs.resources import APPLICATORS

_DEFINITIONS = ("$defs", "definitions")
KEYWORDS = ASSERTIONS | APPLICATORS
# With the type of each value, which tells {"title": "Pet"} from {"title": {"type": "string"}}.
ANNOTATIONS: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(["$anchor", "$comment", "$dynamicAnchor", "$id", "$schema"], str),
    **dict.fromkeys(["contentEncoding", "contentMediaType", "description", "title"], str),
    **dict.fromkeys(["$recursiveAnchor", "deprecated", "readOnly", "writeOnly"], bool),
    **dict.fromkeys(["$vocabulary", "externalDocs", "xml", *_DEFINITIONS], dict),
    **dict.fromkeys(["default", "example"], object),
    "examples": (list, tuple),
}
# Unlike `format`, `items`, `required` or `minimum`, these are hardly ever the keys of data.
_TELLING = REFERENCES | {"allOf", "anyOf", "oneOf", "not", "if", "enum", "const", "prefixItems"}
_TELLING |= {"additionalProperties", "patternProperties", "propertyNames"}
_API_FORMATS = {"openapi": "an OpenAPI", "swagger": "a Swagger", "asyncapi": "an AsyncAPI"}
_MAX_NAMES = 6


def check_schema(document: object) -> None:
    """Refuse a document that constrains nothing, unless annotations are all that it holds."""
    if not isinstance(document, dict):
        return
    if problem := _problem(document):
        raise ConstraintError(f"this is not a JSON Schema: {problem}")
    # The advice is to add a `$ref`, which may stop a step short of the schema.
    if isinstance(target := _target(document), dict) and _problem(target):
        raise ConstraintError(
            f"what {document['$ref']!r} refers to is not a JSON Schema. {_choice(document)}"
        )


def is_api_description(document: dict[str, Any]) -> bool:
    return any(not isinstance(document.get(key, {}), dict) for key in _API_FORMATS)


def is_surely_schema(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    kind, properties = value.get("type"), value.get("properties")
    names = kind if isinstance(kind, (list, tuple)) and kind else [kind]
    return (
        all(isinstance(name, str) and name in BY_TYPE for name in names)
        or any(value[key] is not None or key == "const" for key in _TELLING.intersection(value))
        or (
            isinstance(properties, dict)
            and all(isinstance(each, (dict, bool)) for each in properties.values())
        )
    )


def _target(document: dict[str, Any]) -> object:
    reference, target = document.get("$ref"), document
    if not (isinstance(reference, str) and reference.startswith("#/")):
        return None
    for step in unquote(reference).split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        target = target.get(key, {}) if isinstance(target, dict) else {}
    return target


def _problem(document: dict[str, Any]) -> str | None:
    foreign = _foreign_keys(document)
    keywords = {key for key in KEYWORDS.intersection(document) if document[key] is not None}
    misplaced = [key for key in foreign if is_surely_schema(document[key])]
    if is_surely_schema(document):
        # {"type": "object", "name": {"type": "string"}} has only left out `properties`.
        if not (
            misplaced and document.get("type") == "object" and keywords <= {"type", "required"}
        ):
            return None
    elif keywords and "json-schema.org" in str(document.get("$schema")):
        return None
    if is_api_description(document):
        kind = next(name for key, name in _API_FORMATS.items() if key in document)
        return f"it is {kind} description. {_choice(document)}"
    if misplaced:
        return (
            f"it holds schemas under keys that are not keywords: {_listed(misplaced)}. If they are "
            'an object\'s properties, pass {"type": "object", "properties": {...}}. If they are '
            f'definitions, choose one by adding "$ref": "#/{_step(misplaced[0])}" at the top level'
        )
    if not keywords and _definitions(document):
        return f"it only defines schemas, and applies none. {_choice(document)}"
    if foreign := foreign or _foreign_in_items(document):
        return (
            f'it has no "type" that JSON Schema knows, and keys that are not keywords: '
            f"{_listed(foreign)}. In place of an example, pass a schema that describes it, such as "
            '{"type": "object", "properties": {...}}, or {} for any JSON'
        )
    return None


def _foreign_keys(document: dict[str, Any]) -> list[str]:
    return [key for key, value in document.items() if not _is_known(key, value, document)]


def _is_known(key: object, value: object, document: dict[str, Any]) -> bool:
    if not isinstance(key, str):
        return False
    if key in KEYWORDS:
        return key not in ("type", "format", "pattern", "required") or not is_surely_schema(value)
    if key == "id":  # draft 4's is a URI
        return isinstance(value, str) and ("$schema" in document or bool(re.search("[:/#]", value)))
    if key in ANNOTATIONS:
        return value is None or isinstance(value, ANNOTATIONS[key])
    return key.startswith("x-")


def _foreign_in_items(document: dict[str, Any]) -> list[str]:
    """As in the example {"items": [{"sku": 1}]}."""
    items = document.get("items")
    for item in items if isinstance(items, (list, tuple)) else [items]:
        if isinstance(item, dict) and KEYWORDS.isdisjoint(item) and (keys := _foreign_keys(item)):
            return keys
    return []


def _definitions(document: dict[str, Any]) -> dict[str, str]:
    """The pointer to each schema that the document names."""
    components = document.get("components")
    homes = {key: document.get(key) for key in _DEFINITIONS}
    homes["components/schemas"] = isinstance(components, dict) and components.get("schemas")
    return {
        name: f"#/{home}/{_step(name)}"
        for home, schemas in homes.items()
        if isinstance(schemas, dict)
        for name in schemas
    }


def _choice(document: dict[str, Any]) -> str:
    pointers = _definitions(document)
    if not pointers:
        return 'Pass the "schema" of one request or response in it'
    first = next(iter(pointers.values()))
    return f'Choose one of {_listed(list(pointers))} by adding "$ref": "{first}" at the top level'


def _step(key: object) -> str:
    return str(key).replace("~", "~0").replace("/", "~1").replace("%", "%25")


def _listed(keys: list[str]) -> str:
    more = f" and {len(keys) - _MAX_NAMES:,} more" if len(keys) > _MAX_NAMES else ""
    return ", ".join(map(brief, keys[:_MAX_NAMES])) + more
