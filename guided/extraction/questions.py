"""Divides a schema into the questions that the model is asked of each text.

The required keys are written together, as one record. Each optional key is then asked for by
itself, after that record. Left to choose among optional keys, a small model skips the right ones,
and a wrong value leads those after it astray.
"""

from __future__ import annotations

import contextlib
import re
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from guided.chat.descriptions import describe, describe_member, view_of
from guided.chat.keys import key_lines
from guided.chat.kinds import kind_of, words_of
from guided.chat.readers import Reader
from guided.chat.schema_views import View
from guided.composition.rest import may_begin
from guided.constraint import Constraint, Either, Sequence
from guided.errors import ConstraintError
from guided.extraction.nodes import quoted
from guided.extraction.places import Place
from guided.regex.constraint import Regex
from guided.schema.constraint import JsonSchema, OneLine
from guided.schema.pointers import pointer

_LONGEST_CONVERTED = 60  # characters
_URI = "urn:guided:record"
# An object with any other keyword may tie its keys to each other, and is written whole.
_PLAIN = {"type", "properties", "required", "additionalProperties"}
_ANNOTATIONS = {"$schema", "$id", "$defs", "$comment", "definitions", "title", "description"}
_ANNOTATIONS |= {"default", "examples"}


class Questions(NamedTuple):
    place: Place
    words: str  # the description of the schema
    wrapper: str | None  # A root that may be no object is asked for as the value of this key.
    whole: Reader  # for all of it at once
    first: Reader | None  # for the required keys, or null
    optional: dict[str, Reader]  # for the value of each other key, or null

    @property
    def opening(self) -> str:
        """What the model's turn begins with, before the root."""
        return "" if self.wrapper is None else f"{{{quoted(self.wrapper)}:"

    def wrapped(self, root: str) -> str:
        """The model's whole turn."""
        return root if self.wrapper is None else f"{self.opening} {root}}}"


def questions_of(schema: JsonSchema) -> Questions:
    view = view_of(schema)
    place, wrapper, words = Place([view]), None, describe(schema)
    if place.is_nullable or not (_is_object(view) or all(map(_is_object, view.options or [view]))):
        wrapper = _name_of(view)
        member = describe_member(wrapper, kind_of(view), words_of(view))
        words = "\n".join([member, *key_lines(view, "  ")])
    # With `properties` and no type, it may be a number, and only an ending shows that one is whole.
    has_ending = wrapper is not None or any(may_begin(schema, each) for each in "-0123456789tf")
    whole = Reader(Sequence(_gap(), OneLine(schema), *[_ending()] * has_ending))
    whole.described = schema
    with contextlib.suppress(ConstraintError):  # A key that can have no value, for one.
        if parts := _parts(schema, place):
            return Questions(place, words, wrapper, whole, *parts)
    return Questions(place, words, wrapper, whole, whole, {})


def _parts(schema: JsonSchema, place: Place) -> tuple[Reader | None, dict[str, Reader]] | None:
    document = schema.document
    if schema.undeclared_keys or not (found := _plain_object(document)):
        return None
    record, path = found
    keys = [key for key, each in record["properties"].items() if each is not False]
    required = [
        k for k in keys if k in record.get("required", ()) and not place.member(k).is_nullable
    ]
    if required == keys:
        return None

    def value(key: str) -> Constraint:
        reference = {"$ref": _URI + "#" + quote(pointer((None, *path, "properties", key))[1:])}
        documents = {**(schema.documents or {}), _URI: document}
        options: dict[str, Any] = {
            "property_order": schema.property_order,
            "lenient": schema.lenient,
        }
        return OneLine(JsonSchema(reference, documents=documents, **options))

    ending = _ending()
    optional = {
        key: Reader(Sequence(_gap(), Either(value(key), "null"), ending))
        for key in keys
        if key not in required
    }
    members = [
        Sequence(f"{', ' if number else '{'}{quoted(key)}:", _gap(), value(key))
        for number, key in enumerate(required)
    ]
    begun = Sequence(*members, ending) if members else Sequence('{"')
    if place.is_nullable:
        return Reader(Sequence(_gap(), Either(begun, "null"))), optional
    return Reader(Sequence(_gap(), begun)) if members else None, optional


@cache
def any_scalar() -> Reader:
    kinds = {"type": ["string", "number", "null"], "maxLength": _LONGEST_CONVERTED}
    return Reader(Sequence(_gap(), JsonSchema(kinds), _ending()))


def _gap() -> Constraint:
    """A model that wanted a number has written one space, and its token for a quote has another."""
    return Either("", " ", "  ")


def _ending() -> Constraint:
    """Whatever token the model closes a value with. Were that banned, the value would run on."""
    return Regex(r'[],}\n][] \n"}]{0,3}')


def _plain_object(document: Any) -> tuple[dict[str, Any], list[str]] | None:
    """The root's one object, past references and null, and the way to it."""
    path: list[str] = []
    for _ in range(8):
        schema = document
        for step in path:
            schema = schema[int(step)] if isinstance(schema, list) else schema.get(step, {})
        if not isinstance(schema, dict):
            return None
        own = {key for key in schema.keys() - _ANNOTATIONS if not key.startswith("x-")}
        if own == {"$ref"} and str(schema["$ref"]).startswith("#/"):
            steps = unquote(schema["$ref"]).split("/")[1:]
            path = [each.replace("~1", "/").replace("~0", "~") for each in steps]
        elif own == {"anyOf"} and len(options := schema["anyOf"]) == 2 and _NULL in options:
            path += ["anyOf", str(1 - options.index(_NULL))]
        else:
            return (schema, path) if own <= _PLAIN and _has_only_its_keys(schema) else None
    return None


_NULL = {"type": "null"}


def _has_only_its_keys(schema: dict[str, Any]) -> bool:
    keys, required = schema.get("properties"), schema.get("required", [])
    kinds = ("object", ["object"], ["object", "null"], ["null", "object"])
    return (
        isinstance(keys, dict)
        and isinstance(required, list)
        and keys.keys() >= set(required)
        and schema.get("type", "object") in kinds
        and schema.get("additionalProperties", False) is False
    )


def _is_object(view: View) -> bool:
    return bool(view.get("type", "object" if view.get("properties") else None) == "object")


def _name_of(view: View) -> str:
    """From the title of a class, so that a list of `Invoice` is asked for as "invoices"."""
    views = [view, *view.options]
    items = [each.items for each in views if each.items]
    title = next((each.get("title") for each in views + items if each.get("title")), "")
    words = re.findall(r"[A-Z]?[^\W_A-Z]+|[A-Z]+(?![a-z])", str(title))
    name = "_".join(words).lower() or ("item" if items else "answer")
    return name + "s" * (bool(items) and not name.endswith("s"))
