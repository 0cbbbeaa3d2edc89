"""Tools, from functions, Pydantic models, and the definitions that APIs take."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from guided.chat.documents import inlined, measure, plain_document, with_json_types
from guided.chat.readers import adapter_of, validated
from guided.chat.signatures import Parameter, read_signature
from guided.errors import ConstraintError, brief

_NAME = re.compile(r"[\w./:-]{1,128}")
_SCHEMA_KEYS = ("parameters", "inputSchema", "input_schema", "parametersJsonSchema")
_MODEL_SIGNS = ("model_json_schema", "__required_keys__")  # The second is a TypedDict's.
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
        given = given.model_dump(mode="json", by_alias=True, exclude_none=True)
    if isinstance(given, Mapping):
        tool = _from_definition(given)
    elif isinstance(given, type) and any(hasattr(given, each) for each in _MODEL_SIGNS):
        tool = _from_model(given)
    elif isinstance(given, type) and hasattr(given, "__fields__"):
        raise ConstraintError(f"{given.__name__} is a model of Pydantic 1: use Pydantic 2's")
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
    measure(schema)
    schema = with_json_types(schema or {"properties": {}})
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

    name, description, parameters = read_signature(function)
    # Fields go by aliases, since a parameter may have a name that Pydantic keeps for itself.
    fields: dict[str, Any] = {
        f"field_{number}": (Annotated[each.hint, pydantic.Field(alias=each.name)], _default(each))
        for number, each in enumerate(parameters)
    }
    try:
        model = pydantic.create_model(name, **fields)
    except pydantic.PydanticUserError as error:
        raise ConstraintError(str(error).split(". ")[0]) from None
    document, adapter = plain_document(model), adapter_of(model)
    for each in parameters:
        if each.description and each.name in document["properties"]:
            document["properties"][each.name].setdefault("description", each.description)

    def read(text: str) -> tuple[dict[str, Any], Any]:
        instance = validated(adapter, text)
        # The function has its own defaults, except where a `Field(...)` stands in their place.
        return {
            each.name: getattr(instance, field)
            for field, each in zip(fields, parameters, strict=True)
            if field in instance.model_fields_set
            or isinstance(each.default, pydantic.fields.FieldInfo)
        }, None

    return Tool(name, description, inlined(document), model, read)


def _default(parameter: Parameter) -> Any:
    """One that JSON cannot hold, such as a sentinel, is not shown."""
    import pydantic
    import pydantic_core

    default = parameter.default
    if default is ... or isinstance(default, pydantic.fields.FieldInfo):
        return default
    try:
        pydantic_core.to_json(default)
    except ValueError:
        return pydantic.Field(default_factory=lambda: default)
    return default
