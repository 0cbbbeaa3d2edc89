"""Reads a schema document into the normal form, and refuses what it cannot enforce."""

from __future__ import annotations

import re
import reprlib
from typing import Any
from urllib.parse import unquote

from guided.constraint import Note
from guided.errors import ConstraintError
from guided.fsm.lexeme import UNBOUNDED
from guided.schema.constants import as_decimal, constant_schema
from guided.schema.normal_form import ANYTHING, BY_TYPE, NEVER, Schema, all_of, any_of
from guided.schema.place import Place, pointer, refusal
from guided.schema.shapes import Arrays, Objects, Shape, Strings

_MAX_DEPTH = 100

_STRING_KEYWORDS = frozenset(["minLength", "maxLength"])
_ARRAY_KEYWORDS = frozenset(["items", "prefixItems", "minItems", "maxItems"])
_OBJECT_KEYWORDS = frozenset(["properties", "required", "additionalProperties"])
_UNSUPPORTED = frozenset(
    [
        "$dynamicRef",
        "$recursiveRef",
        "allOf",
        "contains",
        "dependencies",
        "dependentRequired",
        "dependentSchemas",
        "disallow",
        "divisibleBy",
        "exclusiveMaximum",
        "exclusiveMinimum",
        "extends",
        "format",
        "if",
        "maxProperties",
        "maximum",
        "minProperties",
        "minimum",
        "multipleOf",
        "not",
        "nullable",
        "oneOf",
        "pattern",
        "patternProperties",
        "propertyNames",
        "unevaluatedItems",
        "unevaluatedProperties",
        "uniqueItems",
    ]
)
_ASSERTIONS = _STRING_KEYWORDS | _ARRAY_KEYWORDS | _OBJECT_KEYWORDS | _UNSUPPORTED
_ASSERTIONS |= {"type", "enum", "const", "anyOf", "$ref"}
_ALL_TYPES = ("null", "boolean", "string", "number", "array", "object")
_OLD_DRAFT = re.compile(r"json-schema\.org/draft-0\d/")


class Reader:
    """Keywords that apply in place are read at once. Items and properties wait in a queue, so
    that a schema can refer to itself, and nest deeper than Python's stack."""

    def __init__(self, document: object) -> None:
        self.notes: list[Note] = []
        self._document = document
        declared = document.get("$schema") if isinstance(document, dict) else None
        self._is_old_draft = isinstance(declared, str) and bool(_OLD_DRAFT.search(declared))
        self._known: dict[int, Schema] = {}
        self._open: set[int] = set()
        self._unfilled: list[tuple[Arrays | Objects, dict[str, Any], Place]] = []

    def read_document(self) -> Schema:
        schema = self._read(self._document, None)
        for shape, source, place in self._unfilled:
            if isinstance(shape, Arrays):
                self._fill_array(shape, source, place)
            else:
                self._fill_object(shape, source, place)
        return schema

    def _read(self, source: object, place: Place) -> Schema:
        if not isinstance(source, dict):
            if isinstance(source, bool):
                return ANYTHING if source else NEVER
            raise ConstraintError(
                f"schema at {pointer(place)}: expected an object or a boolean, "
                f"not {reprlib.repr(source)}"
            )
        keywords = _ASSERTIONS.intersection(source)
        if len(keywords) == 1 and type(name := source.get("type")) is str and name in BY_TYPE:
            return BY_TYPE[name]
        identity = id(source)
        schema = self._known.get(identity)
        if schema is None:
            if identity in self._open:
                raise refusal(place, "$ref", "leads back here before any value is read")
            if len(self._open) >= _MAX_DEPTH:
                raise ConstraintError(
                    f"schema at {pointer(place)}: more than {_MAX_DEPTH} references and "
                    "combinations apply to one value"
                )
            self._open.add(identity)
            schema = self._known[identity] = self._read_keywords(source, keywords, place)
            self._open.remove(identity)
        return schema

    def _read_keywords(
        self, source: dict[str, Any], keywords: frozenset[str], place: Place
    ) -> Schema:
        if "$ref" in keywords and self._is_old_draft:
            for keyword in sorted(keywords - {"$ref"}):
                self.notes.append(
                    Note(pointer(place), keyword, "is ignored beside $ref, as this draft requires")
                )
            return self._read_reference(source["$ref"], place)
        for keyword in sorted(keywords & _UNSUPPORTED):
            if source[keyword] is not False or keyword not in ("uniqueItems", "nullable"):
                raise refusal(place, keyword, "is not supported")
        parts = [self._read_types(source, keywords, place)]
        if "enum" in keywords:
            parts.append(constant_schema(_array(source, "enum", place), place, "enum"))
        if "const" in keywords:
            parts.append(constant_schema([source["const"]], place, "const"))
        if "$ref" in keywords:
            parts.append(self._read_reference(source["$ref"], place))
        if "anyOf" in keywords:
            parts.append(any_of(self._read_list(source, "anyOf", place)))
        return all_of(*parts) if len(parts) > 1 else parts[0]

    def _read_types(self, source: dict[str, Any], keywords: frozenset[str], place: Place) -> Schema:
        names = source.get("type", _ALL_TYPES)
        shapes: list[Shape] = []
        for name in names if isinstance(names, (list, tuple)) else (names,):
            if not isinstance(name, str) or name not in BY_TYPE:
                raise refusal(place, "type", f"must be among {', '.join(BY_TYPE)}, not {name!r}")
            if name == "string" and keywords & _STRING_KEYWORDS:
                least = _count(source, "minLength", 0, place)
                shapes.append(Strings(least, _count(source, "maxLength", UNBOUNDED, place)))
            elif name == "array" and keywords & _ARRAY_KEYWORDS:
                shapes.append(array := Arrays(ANYTHING))
                self._unfilled.append((array, source, place))
            elif name == "object" and keywords & _OBJECT_KEYWORDS:
                shapes.append(object_ := Objects(ANYTHING))
                self._unfilled.append((object_, source, place))
            else:
                shapes += BY_TYPE[name].shapes
        return ANYTHING if tuple(shapes) == ANYTHING.shapes else Schema(tuple(shapes))

    def _fill_array(self, shape: Arrays, source: dict[str, Any], place: Place) -> None:
        shape.least = _count(source, "minItems", 0, place)
        shape.most = _count(source, "maxItems", UNBOUNDED, place)
        prefix, rest = "prefixItems", "items"
        if isinstance(source.get("items"), (list, tuple)) and prefix not in source:
            prefix, rest = "items", "additionalItems"
        if prefix in source:
            shape.prefix = tuple(self._read_list(source, prefix, place))
        shape.rest = self._read(source.get(rest, True), (place, rest))

    def _fill_object(self, shape: Objects, source: dict[str, Any], place: Place) -> None:
        properties = source.get("properties", {})
        if not isinstance(properties, dict):
            raise refusal(place, "properties", f"must be an object, not {reprlib.repr(properties)}")
        for key, value in properties.items():
            if not isinstance(key, str):
                raise refusal(place, "properties", f"has the key {key!r}, which is not a string")
            shape.properties[key] = self._read(value, (place, "properties", key))
        for key in _array(source, "required", place):
            if not isinstance(key, str):
                raise refusal(place, "required", f"holds {key!r}, which is not a string")
            shape.required[key] = None
        rest = "additionalProperties"
        shape.rest = self._read(source.get(rest, True), (place, rest))

    def _read_list(self, source: dict[str, Any], keyword: str, place: Place) -> list[Schema]:
        entries = enumerate(_array(source, keyword, place))
        return [self._read(entry, (place, keyword, number)) for number, entry in entries]

    def _read_reference(self, reference: object, place: Place) -> Schema:
        if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
            raise refusal(
                place, "$ref", f"must be a pointer such as '#/$defs/A', not {reference!r}"
            )
        self._check_base(place)
        target = self._document
        target_place: Place = None
        for escaped in unquote(reference).split("/")[1:]:
            step = escaped.replace("~1", "/").replace("~0", "~")
            if isinstance(target, dict) and step in target:
                target = target[step]
            elif isinstance(target, list) and step.isdecimal() and int(step) < len(target):
                target = target[int(step)]
            else:
                raise refusal(place, "$ref", f"points to {reference!r}, which does not exist")
            target_place = (target_place, step)
        return self._read(target, target_place)

    def _check_base(self, place: Place) -> None:
        """A pointer is resolved against the whole document, which is wrong below an `$id`."""
        steps: list[Any] = []
        above = place
        while above is not None:
            steps[:0], above = above[1:], above[0]
        source: Any = self._document
        for step in steps:
            source = source[int(step) if isinstance(source, (list, tuple)) else step]
            for keyword in ("$id", "id") if isinstance(source, dict) else ():
                if isinstance(source.get(keyword), str) and not source[keyword].startswith("#"):
                    raise refusal(place, "$ref", f"below an embedded {keyword!r} is not supported")


def _array(source: dict[str, Any], keyword: str, place: Place) -> list[Any] | tuple[Any, ...]:
    value = source.get(keyword, ())
    if not isinstance(value, (list, tuple)):
        raise refusal(place, keyword, f"must be an array, not {reprlib.repr(value)}")
    return value


def _count(source: dict[str, Any], keyword: str, default: int, place: Place) -> int:
    if keyword not in source:
        return default
    number = as_decimal(source[keyword])
    if number is None or number < 0 or number != number.to_integral_value():
        raise refusal(place, keyword, f"must be a whole number from 0 up, not {source[keyword]!r}")
    return int(number) if number < UNBOUNDED else UNBOUNDED
