"""From what users have to definitions, and from calls to validated arguments."""

import copy
import datetime
import functools
import json
import pickle
from collections.abc import Callable
from typing import Annotated

import numpy as np
import pydantic
import pytest

import guided
from driving import accepts
from guided.chat.docstrings import read_docstring
from guided.errors import InvalidOutputError
from tool_cases import Stop, weather

SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}


def call(name, **arguments):
    return json.dumps({"tool": name, "arguments": arguments})


def test_a_function_is_defined_by_its_hints_and_docstring():
    properties = {
        "city": {"type": "string", "description": "Where to look."},
        "days": {"type": "integer", "default": 1, "description": "How far ahead."},
        "unit": {"type": "string", "default": "C", "enum": ["C", "F"]},
    }
    parameters = {"type": "object", "properties": properties, "required": ["city"]}
    function = {"name": "weather", "description": "Get the forecast.", "parameters": parameters}
    assert guided.Tools([weather]).definitions == [{"type": "function", "function": function}]


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    a (int): One\n        line: more.\n    b: Two.\n\nReturns:\n    c: No.",
        "Parameters\n----------\na : int\n    One\n    line: more.\nb\n    Two.\n\n"
        "Returns\n-------\nc\n    No.",
        ":param int a: One\n    line: more.\n:type a: int\n:param b: Two.\n:returns: No.",
    ],
    ids=["google", "numpy", "sphinx"],
)
def test_docstrings(section):
    notes = {"a": "One line: more.", "b": "Two."}
    assert read_docstring(f"Do it.\n\nWell.\n\n{section}") == ("Do it.\n\nWell.", notes)


def test_arguments_are_python_values_under_any_names():
    def book(
        title: "datetime.date",
        _stop: Stop,
        model_config: Annotated[int, pydantic.Field(ge=2, description="Own.")],
        schema=None,
        seats: int = pydantic.Field(4),
        *others,
        **rest,
    ):
        """:param model_config: The docstring's."""

    tools = guided.Tools([book])
    properties = tools.definitions[0]["function"]["parameters"]["properties"]
    assert list(properties) == ["title", "_stop", "model_config", "schema", "seats"]
    assert properties["model_config"]["description"] == "Own."
    text = call("book", title="2024-02-29", _stop={"town": "A"}, model_config=2)
    assert accepts(tools, text) and not accepts(tools, text.replace("2}", "1}"))
    assert tools.parse(text).calls[0].arguments == {
        "title": datetime.date(2024, 2, 29),
        "_stop": Stop(town="A"),
        "model_config": 2,
        "seats": 4,
    }


def test_methods_partials_and_callable_objects():
    class Lamp:
        def dim(self, level: int): ...
        def __call__(self, on: bool): ...

    tools = guided.Tools([Lamp().dim, Lamp(), functools.partial(weather, days=2)])
    found = {tool.name: list(tool.parameters["properties"]) for tool in tools.tools}
    assert found == {"dim": ["level"], "Lamp": ["on"], "weather": ["city", "unit"]}


def test_a_model_gives_its_instance_and_runs_its_validators():
    class Even(pydantic.BaseModel):
        """An even number."""

        n: int

        @pydantic.field_validator("n")
        def check(cls, n):
            assert n % 2 == 0
            return n

    tools = guided.Tools([Even])
    (found,) = tools.parse(call("Even", n=2)).calls
    assert (found.name, found.arguments, found.parsed) == ("Even", {"n": 2}, Even(n=2))
    assert tools.definitions[0]["function"]["description"] == "An even number."
    with pytest.raises(InvalidOutputError, match="Pydantic refused it"):
        tools.parse(call("Even", n=3))


class McpTool(pydantic.BaseModel):
    name: str
    description: str | None = None
    schema_: dict = pydantic.Field(alias="inputSchema")


@pytest.mark.parametrize(
    "definition",
    [
        {"type": "function", "function": {"name": "go", "parameters": SCHEMA, "strict": True}},
        {"type": "function", "name": "go", "parameters": SCHEMA},
        {"name": "go", "input_schema": SCHEMA},
        {"name": "go", "inputSchema": SCHEMA, "outputSchema": {}},
        McpTool(name="go", inputSchema=SCHEMA),
    ],
)
def test_definitions(definition):
    tools = pickle.loads(pickle.dumps(guided.Tools([definition], "required")))
    assert tools.definitions[0]["function"] == {
        "name": "go",
        "description": "",
        "parameters": SCHEMA,
    }
    assert accepts(tools, call("go", a=1)) and not accepts(tools, call("go", a="1"))


def test_a_tool_without_parameters_takes_none():
    tools = guided.Tools([{"name": "now"}], "required")
    assert accepts(tools, call("now")) and not accepts(tools, call("now", a=1))


class Socket: ...


def needs_a_socket(socket: Socket): ...
def needs_a_function(f: Callable): ...
def unresolved(a: "Missing"): ...  # noqa: F821


@pytest.mark.parametrize(
    ("tools", "options", "message"),
    [
        ([], {}, "needs a tool"),
        (weather, {}, "a list of tools"),
        ([weather, 3], {}, r"tools\[1\]: a tool is a function"),
        ([weather, weather], {}, "two tools are named 'weather'"),
        ([lambda: 1], {}, "a tool's name"),
        ([needs_a_socket], {}, r"tools\[0\]: .*Socket"),
        ([needs_a_function], {}, r"tools\[0\]: .*Callable"),
        ([unresolved], {}, "'Missing' is not defined"),
        ([{"type": "web_search"}], {}, "not the definition of a function"),
        ([{"type": "custom", "name": "a", "format": {}}], {}, "it has 'format'"),
        ([{"name": "a", "params": SCHEMA}], {}, "it has 'params'"),
        ([{"name": "a", "parameters": {"type": "array"}}], {}, "need the type 'object'"),
        ([{"name": "a", "parameters": {"required": 1}}], {}, "the tool a: .*required"),
        ([weather], {"choice": "any"}, r"choice must be .*\['weather'\]"),
        ([weather], {"format": "morse"}, "format must be one of hermes"),
    ],
)
def test_mistakes_are_named(tools, options, message):
    with pytest.raises(guided.ConstraintError, match=message):
        guided.Tools(tools, **options)


def test_a_reply_is_a_message_and_a_call_makes_the_next():
    reply = guided.Tools([weather]).parse("So. " + call("weather", city="Oslo") * 2)
    first, second = reply.calls
    function = {"name": "weather", "arguments": {"city": "Oslo"}}
    calls = [{"type": "function", "id": each.id, "function": function} for each in reply.calls]
    assert json.loads(json.dumps(reply)) == {
        "role": "assistant",
        "content": "So.",
        "tool_calls": calls,
    }
    assert (
        first.id != second.id
        and copy.deepcopy(reply).calls == pickle.loads(pickle.dumps(reply)).calls
    )
    message = {"role": "tool", "tool_call_id": first.id, "name": "weather"}
    data = {datetime.date(2024, 1, 2): np.arange(2000)}
    assert json.loads(first.result(data)["content"]) == {"2024-01-02": [*range(2000)]}
    with pytest.raises(guided.ConstraintError, match="not a whole output"):
        guided.Tools([weather]).parse(call("weather", city="Oslo")[:-3])
    assert first.result("é") == message | {"content": "é"}
    assert first.result([Stop(town="é")])["content"] == '[{"town": "é", "nights": null}]'
