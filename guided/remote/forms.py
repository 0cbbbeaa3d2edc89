"""Puts a constraint into a form that a server takes, and checks what comes back."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from guided.chat.documents import plain_document
from guided.chat.time_zones import Settled
from guided.composition.rest import may_begin
from guided.constraint import Choice, Constraint
from guided.errors import ConstraintError, brief
from guided.regex.substring import KEYWORD
from guided.remote.gbnf import gbnf_of
from guided.remote.server import Body, Server
from guided.remote.times import with_local_times
from guided.schema.constraint import JsonSchema

_OPENING = re.compile(r'\s*\{\s*("[^"]*")\s*:')
_WRAPPED = re.compile(rf"{_OPENING.pattern}(.*)\}}\s*", re.DOTALL)
_INTO_ROOT = re.compile(r"#(?:$|/(?!\$defs/|definitions/))")
# Every backend of vLLM and SGLang takes these. Of the rest, each refuses or ignores some.
_BASIC = {"type", "properties", "required", "additionalProperties", "items", "enum", "const"}
_BASIC |= {"anyOf", "$ref", "$defs", "$schema", "title", "description", "default", "examples"}
# With these, an object may have keys that its own `properties` lack.
_JOINING = {"allOf", "anyOf", "oneOf", "$ref", "if", "dependentSchemas", "unevaluatedProperties"}


class Form(NamedTuple):
    fields: Body
    checked: Constraint | None = None  # what the text must satisfy
    is_json: bool = False  # The layout is the server's.
    wrapper: str | None = None  # if it is the value of this, the one key of an object

    @property
    def is_wrapped(self) -> bool:
        return self.wrapper is not None

    def text_in(self, content: str, is_whole: bool) -> str:
        if not self.is_wrapped:
            return content.strip() if self.is_json else content
        if not (is_whole and (match := _WRAPPED.fullmatch(content))):
            return content.strip() if is_whole else ""
        with contextlib.suppress(ValueError, RecursionError):
            if json.loads(match[1]) == self.wrapper:
                if not isinstance(self.checked, Choice):
                    return match[2].strip()
                if isinstance(option := json.loads(match[2]), str):
                    return option
        return content.strip()

    def start_in(self, content: str) -> str:
        """The text of an output that was cut off."""
        if self.is_wrapped and (opening := _OPENING.match(content)):
            return content[opening.end() :].strip()
        return self.text_in(content, True)


def form_of(constraint: Constraint, server: Server, key: str) -> Form:
    """`key` is for a value that has to be wrapped."""
    if tokens := list(constraint.required_tokens()):
        raise ConstraintError(f"a server cannot be asked for the token {brief(tokens[0])}")
    if isinstance(constraint, JsonSchema) and constraint.documents is None:
        is_usual = constraint.whitespace is None and constraint.property_order != "schema"
        checked = _in_any_layout(constraint) if is_usual else constraint
        if not server.is_known:
            given = constraint.schema
            document = plain_document(given.type_ if isinstance(given, Settled) else given)
            return _as_schema(server, with_local_times(document, given), checked, key)
        # llama-server passes over bounds on numbers, most formats and much else, without a word.
        if is_usual and server.kind != "llama-server" and _says_it_all(constraint):
            keywords = {name for each in _schemas_in(constraint.document) for name in each}
            if server.kind != "guided" and not keywords <= _BASIC:
                with contextlib.suppress(ConstraintError):
                    return Form(server.grammar(gbnf_of(constraint, must_be_sound=True)), constraint)
            return _as_schema(server, constraint.document, checked, key)
    if not server.is_known:
        if isinstance(constraint, Choice):
            document = {"type": "string", "enum": list(constraint.options)}
            return _as_schema(server, document, constraint, key)
        raise server.refusal(f"{type(constraint).__name__}, only for a schema or a Choice")
    try:
        return Form(server.grammar(gbnf_of(constraint)), constraint)
    except ConstraintError as error:
        raise ConstraintError(f"the constraint cannot be sent to a server: {error}") from None


def _says_it_all(schema: JsonSchema) -> bool:
    """Whether its document does. That of a type may have formats that only guided can read."""
    with contextlib.suppress(TypeError):
        is_plain = f'"{KEYWORD}"' not in json.dumps(schema.document)
        return is_plain and not (schema.undeclared_keys or schema.lenient)
    return False


def _in_any_layout(schema: JsonSchema) -> JsonSchema:
    keys, lenient = schema.undeclared_keys, schema.lenient
    options: dict[str, Any] = {"whitespace": r"[ \t\n\r]*", "property_order": "any"}
    return JsonSchema(schema.document, undeclared_keys=keys, lenient=lenient, **options)


def _as_schema(server: Server, document: Any, checked: Constraint, key: str) -> Form:
    """OpenAI takes only an object, and enforces it only if all keys are required."""
    document = {} if document is True else document
    is_object = isinstance(checked, JsonSchema) and not any(
        may_begin(checked, c) for c in '["n0-1t'
    )
    if is_wrapped := not (server.is_known or is_object):
        for each in _schemas_in(document):
            if _INTO_ROOT.match(reference := str(each.get("$ref"))):
                each["$ref"] = f"#/properties/{key}{reference[1:]}"
        shared = {name: document.pop(name) for name in ("$defs", "definitions") if name in document}
        document = {"type": "object", "properties": {key: document}, "required": [key], **shared}
    objects = [each for each in _schemas_in(document) if isinstance(each.get("properties"), dict)]
    is_closed = not getattr(checked, "undeclared_keys", False)
    is_joined = any("allOf" in each for each in _schemas_in(document))
    # guided closes an object that does not say, and OpenAI and llguidance leave it open.
    if is_closed and not (is_joined or any(_JOINING & each.keys() for each in objects)):
        for each in objects:
            if each["properties"].keys() >= set(each.get("required", ())):
                each.setdefault("additionalProperties", False)
    is_strict = server.is_known or all(
        each.get("additionalProperties") is False
        and {*each.get("required", ())} >= {*each["properties"]}
        for each in objects
    )
    schema = {"name": "output", "schema": document, "strict": is_strict}
    fields = {"response_format": {"type": "json_schema", "json_schema": schema}}
    return Form(fields, checked, True, key if is_wrapped else None)


def _schemas_in(schema: object) -> Iterator[dict[str, Any]]:
    """But for those under `not` and the like, where closing an object would allow more."""
    if isinstance(schema, list):
        for each in schema:
            yield from _schemas_in(each)
    elif isinstance(schema, dict):
        yield schema
        for name in "properties", "patternProperties", "$defs", "definitions":
            yield from _schemas_in([*schema.get(name, {}).values()])
        names = "items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"
        yield from _schemas_in([schema.get(name) for name in names])
