"""Tools, from functions, Pydantic models, and OpenAI's, Anthropic's or MCP's definitions."""

from __future__ import annotations

import functools
import inspect
import json
import re
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from guided.chat.docstrings import read_docstring
from guided.chat.documents import inlined, plain_document
from guided.chat.readers import adapter_of, validated
from guided.errors import ConstraintError, brief

_NAME = re.compile(r"[\w./:-]{1,128}")
_SCHEMA_KEYS = ("parameters", "inputSchema", "input_schema")
_OTHER_KEYS = {"name", "description", "type", "strict", "title", "annotations", "outputSchema"}


@dataclass(frozen=True, eq=False)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]  # as the model is shown them
    schema: object  # as they are enforced
    # From valid JSON to the arguments, and any instance that holds them.
    read: Callable[[str], tuple[dict[str, Any], Any]] = lambda text: (json.loads(text), None)

    @property
    def definition(self) -> dict[str, Any]:
        """As chat templates take it."""
        fields = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": fields}


def read_tool(given: Any) -> Tool:
    if hasattr(given, "model_dump") and not isinstance(given, type):  # as MCP's client lists them
        given = given.model_dump(by_alias=True, exclude_none=True)
    if isinstance(given, Mapping):
        tool = _from_definition(given)
    elif isinstance(given, type) and hasattr(given, "model_json_schema"):
        tool = _from_model(given)
    elif callable(given):
        tool = _from_function(given)
    else:
        raise ConstraintError(
            f"a tool is a function, a Pydantic model or a definition, not {brief(given)}"
        )
    if not isinstance(tool.name, str) or not _NAME.fullmatch(tool.name):
        raise ConstraintError(
            f"a tool's name has letters, digits and _ - . / : only, not {brief(tool.name)}"
        )
    return tool


def _from_definition(given: Mapping[str, Any]) -> Tool:
    fields = given["function"] if isinstance(given.get("function"), Mapping) else given
    if given.get("type", "function") not in ("function", "custom") or "name" not in fields:
        raise ConstraintError(f"this is not the definition of a function: {brief(dict(given))}")
    schema = next((fields[key] for key in _SCHEMA_KEYS if fields.get(key) is not None), None)
    if schema is None and (
        unknown := sorted(map(str, fields.keys() - {*_SCHEMA_KEYS, *_OTHER_KEYS}))
    ):
        raise ConstraintError(f"it has {unknown[0]!r}: put its schema under 'parameters'")
    schema = schema or {"properties": {}}
    if not isinstance(schema, Mapping) or schema.get("type", "object") != "object":
        raise ConstraintError(f"its parameters need the type 'object', not {brief(schema)}")
    schema = {"type": "object", **schema}
    shown = inlined(plain_document(schema))
    shown.setdefault("properties", {})  # Templates count on it.
    return Tool(fields["name"], str(fields.get("description") or ""), shown, schema)


def _from_model(model: Any) -> Tool:
    parameters = inlined(plain_document(model))
    if parameters.get("type", "object") != "object":
        raise ConstraintError(f"{model.__name__} is not an object, so it has no arguments")
    adapter = adapter_of(model)

    def read(text: str) -> tuple[dict[str, Any], Any]:
        instance = validated(adapter, text)
        return dict(instance), instance

    return Tool(model.__name__, parameters.pop("description", ""), parameters, model, read)


def _from_function(function: Callable[..., Any]) -> Tool:
    try:
        import pydantic
    except ImportError:
        raise ConstraintError(
            "a function needs pydantic 2: install it, or pass a definition"
        ) from None

    named: Any = function.func if isinstance(function, functools.partial) else function
    fixed = function.keywords if isinstance(function, functools.partial) else {}
    try:
        signature = inspect.signature(function)
        is_plain = inspect.isroutine(named)
        hinted = named if is_plain else named.__init__ if inspect.isclass(named) else named.__call__
        hints = typing.get_type_hints(hinted, include_extras=True)
    except (NameError, TypeError, ValueError) as error:
        raise ConstraintError(f"cannot read its signature: {error}") from None
    parameters = [
        each
        for each in signature.parameters.values()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD) and each.name not in fixed
    ]
    # Fields go by aliases, since a parameter may have a name that Pydantic keeps for itself.
    fields: dict[str, Any] = {
        f"field_{number}": (
            Annotated[hints.get(each.name, Any), pydantic.Field(alias=each.name)],
            ... if each.default is each.empty else each.default,
        )
        for number, each in enumerate(parameters)
    }
    name = getattr(named, "__name__", type(named).__name__)
    try:
        model = pydantic.create_model(name, **fields)
    except pydantic.PydanticUserError as error:
        raise ConstraintError(str(error).split(". ")[0]) from None
    description, notes = read_docstring(inspect.getdoc(named) or "")
    document, adapter = inlined(plain_document(model)), adapter_of(model)
    for key, member in document["properties"].items():
        if key in notes:
            member.setdefault("description", notes[key])

    def read(text: str) -> tuple[dict[str, Any], Any]:
        instance = validated(adapter, text)
        # The function has its own defaults, except where a `Field(...)` stands in their place.
        return {
            each.name: getattr(instance, field)
            for field, each in zip(fields, parameters, strict=True)
            if field in instance.model_fields_set
            or isinstance(each.default, pydantic.fields.FieldInfo)
        }, None

    return Tool(name, description, document, model, read)
