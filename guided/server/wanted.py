"""What a request wants of the output: a constraint, tools, reasoning, or all three."""

from __future__ import annotations

import functools
import json
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from guided.chat.definitions import Tool, read_tool
from guided.chat.reasoning import Reasoning
from guided.chat.tools import Tools
from guided.composition import FreeText
from guided.constraint import Constraint
from guided.errors import ConstraintError, brief
from guided.server.bodies import Body, ChatBody, ResponseFormat, StructuredOutputs
from guided.server.errors import Refusal
from guided.serving.settings import read_settings
from guided.serving.sources import (
    LONG_TEXT,
    TAG,
    Source,
    as_text,
    from_structured_outputs,
    from_top_level,
    top_level_fields,
)

_MODES = ("auto", "required", "none")
_KINDS = ("json", "json_object", "regex", "choice", "grammar", TAG)


def source_of(body: Body) -> Source | None:
    fields = top_level_fields(vars(body))
    given = {
        "response_format": _from_format(body.response_format),
        "structured_outputs": _from_outputs(body.structured_outputs),
        " and ".join(fields): from_top_level(fields),
    }
    sources = {name: source for name, source in given.items() if source is not None}
    if len(sources) > 1:
        raise Refusal(f"a request takes one constraint, not {' and '.join(sources)}")
    return next(iter(sources.values()), None)


def wanted_of(body: ChatBody) -> Constraint | None:
    source = source_of(body)
    tools, choice, is_parallel = _offered(body)
    if tools:
        text = as_text("json", tools, "tools")
        is_short = len(text) + len(source.text if source else "") <= LONG_TEXT
        make = _remembered_tools if is_short else _tools
        answer: Constraint | None = make(text, choice, is_parallel, source, read_settings())
    else:
        answer = source and source.constraint()
    if body.reasoning_effort == "none" or not (body.reasoning_effort or body.thinking_token_budget):
        return answer
    return Reasoning(answer or FreeText(), body.thinking_token_budget)


def _from_format(form: ResponseFormat) -> Source | None:
    own = {"json_schema": {"json_schema"}, TAG: {"format", "structures", "triggers"}}
    if stray := sorted(form.model_fields_set - {"type", *own.get(form.type, ())}):
        raise Refusal(
            f"a response_format of type {form.type} takes no {stray[0]}", "response_format"
        )
    if form.type == "text":
        return None
    if form.type == TAG:
        given = {name: getattr(form, name) for name in sorted(form.model_fields_set)}
        return Source(TAG, as_text("json", given, "response_format"))
    schema: object = {"type": "object"}
    if form.type == "json_schema":
        if (named := form.json_schema) is None:
            raise Refusal("response_format.json_schema is required", "response_format")
        schema = named.document
        if named.description and isinstance(schema, dict):
            schema = {"description": named.description, **schema}
    return Source("json", as_text("json", schema, "response_format"))


def _from_outputs(outputs: StructuredOutputs | None) -> Source | None:
    if outputs is None:
        return None
    fields = {**vars(outputs), "json": outputs.json_schema}
    fields["json_object"] = outputs.json_object or None
    if len(kinds := [kind for kind in _KINDS if fields[kind] is not None]) > 1:
        raise Refusal(f"structured_outputs takes one constraint, not {' and '.join(kinds)}")
    if isinstance(fields[TAG], dict):
        fields[TAG] = as_text("json", fields[TAG], TAG)
    source = from_structured_outputs(SimpleNamespace(**fields), is_compact=False)
    is_spaced = outputs.whitespace_pattern is not None or outputs.disable_any_whitespace
    if is_spaced and source.kind != "json":
        raise Refusal("in structured_outputs, white space can be set only for JSON")
    return source


def _offered(body: ChatBody) -> tuple[list[dict[str, Any]], str, bool]:
    """The tools that may be called, the choice as `Tools` takes it, and if calls may be several."""
    tools, choice = body.tools, body.tool_choice
    if choice in _MODES and (tools or choice != "required"):
        return tools, choice, body.parallel_tool_calls
    if not tools:
        raise Refusal("tool_choice asks for a call, but there are no tools", "tool_choice")
    match choice:
        case {"type": "function", "function": {"name": str(name)}}:
            named = _named(tools, [name])
            return (named, "required", False) if name in _MODES else (tools, name, False)
        case {
            "type": "allowed_tools",
            "allowed_tools": {"mode": "auto" | "required" as mode, "tools": [_, *_] as allowed},
        }:
            return _named(tools, list(map(_name_of, allowed))), mode, body.parallel_tool_calls
    raise Refusal(
        'tool_choice must be "auto", "required", "none", {"type": "function", "function": '
        f'{{"name": ...}}}} or allowed_tools, not {brief(choice)}',
        "tool_choice",
    )


def _name_of(tool: object) -> str | None:
    match tool:
        case {"function": {"name": str(name)}} | {"name": str(name)}:
            return name
    return None


def _named(tools: list[dict[str, Any]], names: list[str | None]) -> list[dict[str, Any]]:
    known, asked = set(map(_name_of, tools)), set(names)
    if unknown := [name for name in names if name not in known]:
        raise Refusal(f"tool_choice names {brief(unknown[0])}, which is no tool", "tool_choice")
    return [tool for tool in tools if _name_of(tool) in asked]


def _tools(text: str, choice: str, parallel: bool, answer: Source | None, settings: Any) -> Tools:
    return Tools(
        [_tool(number, each) for number, each in enumerate(json.loads(text))],
        choice,
        answer=answer and answer.constraint(),
        parallel=parallel,
        undeclared_keys=settings.undeclared_keys,
        property_order=settings.property_order,
    )


_remembered_tools = functools.lru_cache(maxsize=32)(_tools)


def _tool(number: int, given: dict[str, Any]) -> Tool:
    """Its calls keep their arguments as text, since a float would round some numbers."""
    try:
        return replace(read_tool(given), read=lambda text: (json.loads(text), text))
    except ConstraintError as error:
        raise Refusal(f"tools[{number}]: {error}", "tools") from None
