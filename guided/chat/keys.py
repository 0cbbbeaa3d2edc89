"""Lists the keys of a schema in words, a line each."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from guided.chat.documents import target_of
from guided.regex.substring import KEYWORD

_MOST_CONSTANTS = 50
_MOST_DEPTH = 8
_BOUNDS = {
    "format": "{}",
    "minimum": "at least {}",
    "exclusiveMinimum": "above {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "below {}",
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
    "pattern": "matching {}",
}
Schema = Mapping[str, Any]


class KeyWriter:
    """The keys of a definition are listed only once."""

    def __init__(self, document: Schema) -> None:
        self._document = document
        self._listed: dict[int, object] = {}  # It keeps each alive, so that no id comes twice.

    def resolved(self, schema: Any, depth: int = 0) -> Schema:
        """With what its `$ref` and `allOf` add. References to other documents are left."""
        if not isinstance(schema, Mapping) or depth > _MOST_DEPTH:
            return {}
        merged = dict(schema)
        for each in target_of(self._document, schema.get("$ref")), *schema.get("allOf", ()):
            part = self.resolved(each, depth + 1)
            both: dict[str, Any] = {"required": [*_required(part), *_required(merged)]}
            if part.get("properties") and merged.get("properties"):
                both["properties"] = {**part["properties"], **merged["properties"]}
            merged = {**part, **merged, **both}
        return merged

    def words(self, given: Any) -> str:
        """Its own description, or else that of what it wraps."""
        schema = self.resolved(given)
        parts = [schema, *map(self.resolved, [*_options(schema), *_contents(schema)])]
        return " ".join(str(next(filter(None, (p.get("description") for p in parts)), "")).split())

    def kind(self, given: Any, depth: int = 0) -> list[str]:
        """Its type, and then its bounds."""
        schema = self.resolved(given) if depth <= _MOST_DEPTH else {}
        if "const" in schema or schema.get("enum"):
            values = [schema["const"]] if "const" in schema else schema["enum"]
            shown = [json.dumps(each, ensure_ascii=False) for each in values[:_MOST_CONSTANTS]]
            return [" or ".join(shown) + (" or others" if values[_MOST_CONSTANTS:] else "")]
        types = schema.get("type", "object" if "properties" in schema else "any")
        name = " or ".join(types) if isinstance(types, list) else str(types)
        inner = _options(schema) if name == "any" else _contents(schema)
        kinds = [", ".join(self.kind(each, depth + 2)) for each in inner]
        if kinds and name == "any":
            name = " or ".join(dict.fromkeys(kinds))
        elif kinds:
            name = f"{name} of {' and '.join(kinds)}"
        bounds = [
            words.format(schema[key])
            for key, words in _BOUNDS.items()
            if not isinstance(schema.get(key), bool | None)
        ]
        return [name, *bounds, *["an exact quotation"] * (KEYWORD in schema)]

    def lines(
        self, given: Any, indent: str = "", depth: int = 0, required: Collection[str] = ()
    ) -> Iterator[str]:
        if depth > _MOST_DEPTH:
            return
        schema = self.resolved(given)
        members, required = schema.get("properties") or {}, [*required, *_required(schema)]
        if members and id(members) not in self._listed:
            self._listed[id(members)] = members
            for key, member in members.items():
                if member is not False:
                    kind = ", ".join([*self.kind(member), *["optional"] * (key not in required)])
                    words = self.words(member)
                    yield f"{indent}- {key} ({kind}){': ' if words else ''}{words}"
                    yield from self.lines(member, indent + "  ", depth + 1)
        for each in _contents(schema):
            yield from self.lines(each, indent, depth + 1)
        groups = [list(self.lines(each, indent, depth + 1, required)) for each in _options(schema)]
        for number, group in enumerate(filter(None, groups)):
            yield from [f"{indent}or:", *group] if number else group


def _required(schema: Schema) -> list[str]:
    return keys if isinstance(keys := schema.get("required"), list) else []


def _options(schema: Schema) -> list[Any]:
    return [each for key in ("anyOf", "oneOf") for each in schema.get(key) or ()]


def _contents(schema: Schema) -> list[Schema]:
    """The schemas of an array's items, or of a mapping's values."""
    items = schema.get("items")
    found = [*(schema.get("prefixItems") or ()), *(items if isinstance(items, list) else [items])]
    found += [] if schema.get("properties") else [schema.get("additionalProperties")]
    return [each for each in found if isinstance(each, Mapping)]
