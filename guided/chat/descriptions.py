"""Puts a constraint into words for the model, which a mask shows nothing."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from guided.chat.readers import adapter_of
from guided.constraint import Choice, Constraint
from guided.errors import ConstraintError
from guided.grammar.constraint import Grammar
from guided.regex.constraint import Regex
from guided.regex.substring import KEYWORD, Substring
from guided.schema.constraint import JsonSchema
from guided.schema.load.source import is_type, load_document

_MOST_CONSTANTS = 50
_MOST_DEPTH = 8
_UNIONS = ("anyOf", "oneOf")
_BY_NAME = ("properties", "$defs", "definitions", "patternProperties")
_DATA = ("default", "const", "enum", "examples")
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
    KEYWORD: "an exact quotation",
}


def describe(constraint: Constraint) -> str:
    if isinstance(constraint, JsonSchema):
        return _describe_schema(plain_document(constraint.schema))
    if isinstance(constraint, Choice):
        return f"Answer with one of: {', '.join(each.strip() for each in constraint.options)}."
    if isinstance(constraint, Substring):
        return "Answer with an exact quotation from the text."
    if isinstance(constraint, Regex) and isinstance(
        pattern := getattr(constraint.pattern, "pattern", constraint.pattern), str
    ):
        return f"Answer with text that matches this regular expression: {pattern}"
    if isinstance(constraint, Grammar):
        return f"Answer with text that follows this grammar:\n{constraint.text.strip()}"
    raise ConstraintError(
        f"describe=True has no words for {type(constraint).__name__}: describe it in the prompt"
    )


def plain_document(schema: object) -> dict[str, Any]:
    """A schema as people write it: without Pydantic's titles, or guided's own patterns."""
    document = adapter_of(schema).json_schema() if is_type(schema) else load_document(schema)
    copy = json.loads(json.dumps(document, default=float))
    if is_type(schema):
        _trim(copy, "title")
    return copy if isinstance(copy, dict) else {}


def _trim(schema: Any, keyword: str) -> None:
    if isinstance(schema, list):
        for each in schema:
            _trim(each, keyword)
    elif isinstance(schema, dict):
        schema.pop(keyword, None)
        for key, value in schema.items():
            if key == KEYWORD:  # The text to quote from belongs in the prompt, and only once.
                schema[key] = True
            elif key not in _DATA:
                _trim(list(value.values()) if key in _BY_NAME else value, keyword)


def _describe_schema(document: dict[str, Any]) -> str:
    writer = KeyWriter(document)
    root = writer.resolved(document)
    lines = list(writer.lines(document))
    if lines and "properties" in root:
        opening = "Answer in JSON with these keys:"
    else:
        opening = f"Answer in JSON, as {', '.join(writer.kind(document))}{':' if lines else '.'}"
    return "\n".join([*filter(None, [_words(root)]), opening, *lines])


class KeyWriter:
    """Lists the keys of a schema, a line each. Those of a definition are listed only once."""

    def __init__(self, document: Mapping[str, Any]) -> None:
        self._document = document
        self._listed: set[int] = set()

    def resolved(self, schema: Any, depth: int = 0) -> Mapping[str, Any]:
        """With what its `$ref` and `allOf` add. References to other documents are left."""
        if not isinstance(schema, Mapping) or depth > _MOST_DEPTH:
            return {}
        parts = [self._target(schema.get("$ref")), *schema.get("allOf", ())]
        merged = dict(schema)
        for part in (self.resolved(each, depth + 1) for each in parts):
            for key in ("properties", "required"):
                if key in merged and key in part:
                    both = part[key], merged[key]
                    merged[key] = (
                        {**both[0], **both[1]} if key == "properties" else [*both[0], *both[1]]
                    )
            merged = {**part, **merged}
        return merged

    def _target(self, reference: object) -> Any:
        if not isinstance(reference, str) or not reference.startswith("#"):
            return None
        target: Any = self._document
        for name in reference.split("/")[1:]:
            name = name.replace("~1", "/").replace("~0", "~")
            target = target.get(name) if isinstance(target, Mapping) else None
        return target

    def kind(self, given: Any, depth: int = 0) -> list[str]:
        """Its type, and then its bounds."""
        schema = self.resolved(given) if depth <= _MOST_DEPTH else {}
        types = schema.get("type", "object" if "properties" in schema else "any")
        name = " or ".join(types) if isinstance(types, list) else str(types)
        if "const" in schema or schema.get("enum"):
            values = [schema["const"]] if "const" in schema else schema["enum"]
            shown = [json.dumps(each, ensure_ascii=False) for each in values[:_MOST_CONSTANTS]]
            return [" or ".join(shown) + (" or others" if values[_MOST_CONSTANTS:] else "")]
        if name == "any" and (options := _options(schema)):
            kinds = (", ".join(self.kind(each, depth + 2)) for each in options)
            name = " or ".join(dict.fromkeys(kinds))
        elif name == "array" and isinstance(schema.get("items"), Mapping):
            name = f"array of {', '.join(self.kind(schema['items'], depth + 2))}"
        bounds = [
            words.format(schema[key])
            for key, words in _BOUNDS.items()
            if schema.get(key) is not None
        ]
        return [name, *bounds]

    def lines(self, given: Any, indent: str = "", depth: int = 0) -> Iterator[str]:
        if depth > _MOST_DEPTH:
            return
        schema = self.resolved(given)
        members, required = schema.get("properties") or {}, schema.get("required")
        if members and id(members) not in self._listed:
            self._listed.add(id(members))
            for key, member in members.items():
                if member is False:
                    continue
                is_optional = not isinstance(required, list) or key not in required
                kind = ", ".join([*self.kind(member), *["optional"] * is_optional])
                words = _words(self.resolved(member))
                yield f"{indent}- {key} ({kind}){': ' if words else ''}{words}"
                yield from self.lines(member, indent + "  ", depth + 1)
        yield from self.lines(schema["items"], indent, depth + 1) if "items" in schema else ()
        groups = [list(self.lines(each, indent, depth + 1)) for each in _options(schema)]
        for number, group in enumerate(filter(None, groups)):
            yield from [f"{indent}or:", *group] if number else group


def _options(schema: Mapping[str, Any]) -> list[Any]:
    return [each for key in _UNIONS for each in schema.get(key) or ()]


def _words(schema: Mapping[str, Any]) -> str:
    return " ".join(str(schema.get("description") or "").split())
