"""From what users have to definitions, and from calls to validated arguments."""

import asyncio
import collections
import contextlib
import copy
import dataclasses
import datetime
import enum
import functools
import itertools
import json
import pickle
import time
from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
import pydantic
import pydantic.v1
import pytest
from typing_extensions import Doc, NotRequired, TypedDict, Unpack

import guided
from driving import accepts
from guided.errors import InvalidOutputError
from tool_cases import Stop, weather

SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}


def call(name, **arguments):
    return json.dumps({"tool": name, "arguments": arguments})


def definition(tool):
    return guided.Tools([tool]).definitions[0]["function"]


def may_call(tool, **arguments):
    return accepts(guided.Tools([tool], "required"), call(definition(tool)["name"], **arguments))


def documented(docstring):
    def go(a, b): ...

    go.__doc__ = docstring
    found = definition(go)
    members = found["parameters"]["properties"]
    return found["description"], [each.get("description") for each in members.values()]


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
        ":arg a: One line: more.\n:keyword b: Two.\n:raises KeyError: No.\n:rtype: int",
        "@param a: One line: more.\n@param b: Two.\n@return: No.",
        "Args:\na: One\n    line: more.\nb (dict[str, int], optional): Two.",
        "params:\n  - `a`: One line: more.\nKeyword Args:\n  b - Two.",
    ],
    ids=["google", "numpy", "sphinx", "keyword", "epytext", "unindented", "loose"],
)
def test_docstrings(section):
    found = documented(f"Do it.\n\nWell.\n\n{section}")
    assert found == ("Do it.\n\nWell.", ["One line: more.", "Two."])


@pytest.mark.parametrize(
    "rest",
    [
        "Args:\n    a: One.\n\nAsk first.",
        "Args:\na: One.\n\nCare: Ask first.",
        "Args:\n    a: One.\nReturns:\n    No.\n\nAsk first.",
        "Args:\n    a: One.\n\nNote:\n    Ask first.",
        "Args:\n    a: One.\n\n    Ask first.",
        ":param a: One.\n:return: No.\n\nAsk first.",
        "Parameters\n----------\na, b : int\n    One.\n\nAsk first.",
        "Parameters\n---\na\n    One.\nReturns\n---\nint\n    No.\nWarnings\n---\nAsk first.",
    ],
)
def test_instructions_after_the_parameters_reach_the_model(rest):
    description, notes = documented(f"Erase it.\n\n{rest}")
    assert description.startswith("Erase it.") and description.endswith("Ask first.")
    assert notes[0] == "One." and "One." not in description and "No." not in description


def test_text_in_annotated_describes_a_parameter():
    def climb(
        a: Annotated[float, "In metres."],
        b: Annotated[int, Doc("In days.")] | None,
        c: Annotated[int, "No.", pydantic.Field(description="Own.")],
    ):
        """:param a: No."""

    members = definition(climb)["parameters"]["properties"].values()
    assert [each["description"] for each in members] == ["In metres.", "In days.", "Own."]


class Counted:
    """Not the tool's."""

    def __init__(self, function):
        functools.update_wrapper(self, function)

    def __call__(self, *args, **kwargs): ...


def wait(seconds: "int", clock: "Missing" = None) -> "Missing":  # noqa: F821
    """Wait."""


def bare_wait(seconds: "int", *rest: "Missing") -> "Missing":  # noqa: F821
    """Wait."""


def wait_on(clock, seconds: int):
    """Wait."""


class Span(TypedDict):
    """Wait."""

    seconds: int
    reason: "NotRequired[str]"


def unpacked_wait(**span: Unpack[Span]):
    """Wait."""


@dataclasses.dataclass
class DataWait:
    """Wait."""

    seconds: "int"
    reasons: list[str] = dataclasses.field(default_factory=list)


class TupleWait(NamedTuple):
    """Wait."""

    seconds: "int"


class Waiter:
    def __call__(self, seconds: int, *, clock=Ellipsis.__class__):
        """Wait."""


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "tool",
    [
        bare_wait,
        Counted(bare_wait),
        functools.cache(bare_wait),
        functools.partial(wait, clock=object()),
        functools.update_wrapper(functools.partial(wait_on, None), wait_on),
        unpacked_wait,
        DataWait,
        TupleWait,
        Waiter(),
    ],
    ids=lambda tool: getattr(tool, "__name__", type(tool).__name__),
)
def test_each_kind_of_callable_keeps_its_types(tool):
    name, description, parameters = definition(tool).values()
    assert (description, parameters["required"]) == ("Wait.", ["seconds"])
    assert may_call(tool, seconds=2) and not may_call(tool, seconds="soon")
    arguments = guided.Tools([tool]).parse(call(name, seconds=2)).calls[0].arguments
    assert arguments == {"seconds": 2}
    tool(**arguments)


def test_a_typed_dict_is_a_tool():
    class Size(TypedDict):
        width: int

    assert may_call(Size, width=3) and not may_call(Size, width="3") and not may_call(Size)


def test_geminis_types_are_read():
    floors = {"type": "ARRAY", "items": {"type": "INTEGER", "nullable": True}}
    tool = {"name": "lift", "parameters": {"type": "OBJECT", "properties": {"type": floors}}}
    assert may_call(tool, type=[2, None]) and not may_call(tool, type=["two"])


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
def positional(number: int, /): ...
def variadic(*values: int, **options): ...


class Old(pydantic.v1.BaseModel):
    cents: int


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
        ([positional], {}, "'number' is positional-only"),
        ([variadic], {}, r"only \*args or \*\*kwargs"),
        ([Waiter.__call__], {}, "it takes 'self'"),
        ([Old], {}, "a model of Pydantic 1"),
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


def test_each_parse_gives_new_ids():
    tools, text = guided.Tools([weather]), call("weather", city="Oslo")
    first, second = tools.parse(text).calls[0], tools.parse(text).calls[0]
    assert first == second and first.id != second.id


def result_of(value):
    return guided.Tools([{"name": "go"}]).parse(call("go")).calls[0].result(value)["content"]


class State(enum.Enum):
    S1 = "shipped"


@dataclasses.dataclass
class Order:
    state: State
    placed: datetime.datetime


SALES = pd.DataFrame({"town": ["A", "B"], "sum": [1.5, None]})


@pytest.mark.parametrize(
    ("value", "data"),
    [
        ((n * n for n in (2, 3)), [4, 9]),
        (pd.DataFrame({"sum": [5]}, index=[2020]), [{"index": 2020, "sum": 5}]),
        ([{"day": pd.NaT}], [{"day": None}]),
        (pd.to_datetime(["2020-01-02"]).to_numpy("datetime64[s]"), ["2020-01-02T00:00:00"]),
        ({"a": map(str, range(2)), "b": range(2)}, {"a": ["0", "1"], "b": [0, 1]}),
        ({"a": 1}.keys(), ["a"]),
        (collections.ChainMap({"a": collections.deque([1])}), {"a": [1]}),
        ({State.S1: State.S1}, {"shipped": "shipped"}),
        (
            Order(State.S1, datetime.datetime(2024, 1, 2, 3)),
            {"state": "shipped", "placed": "2024-01-02T03:00:00"},
        ),
        ([Decimal("0.10"), b"text", np.int64(3), None], ["0.10", "text", 3, None]),
        (SALES, [{"town": "A", "sum": 1.5}, {"town": "B", "sum": None}]),
        (SALES.set_index("town")["sum"], [{"town": "A", "sum": 1.5}, {"town": "B", "sum": None}]),
        (KeyError("town"), "KeyError: 'town'"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_result_holds_values_and_not_reprs(value, data):
    assert json.loads(result_of(value)) == data


def test_a_result_that_is_a_string_stays_one():
    assert repr(result_of(enum.Enum("Word", {"A": "a"}, type=str).A)) == "'a'"


def test_a_result_that_has_no_data_is_refused():
    with contextlib.closing(asyncio.sleep(0)) as pending:
        for value in pending, {"a": [pending]}:
            with pytest.raises(guided.GuidedError, match="await it"):
                result_of(value)
    endless = []
    endless.append(endless)
    for value in Socket(), [weather], b"\xff", endless:
        with pytest.raises(guided.GuidedError, match="the tool's result"):
            result_of(value)


def nested(depth, copies=1):
    schema = {"type": "integer"}
    for _ in range(depth):
        schema = {"type": "object", "properties": dict.fromkeys("ab"[:copies], schema)}
    return [{"name": "go", "parameters": schema}]


def endless_tools(description):
    return ({"name": f"go{number}", "description": description} for number in itertools.count())


@pytest.mark.parametrize(
    ("make", "limits", "field"),
    [
        (lambda: nested(5_000), {}, "nesting"),
        (lambda: nested(12), {"nesting": 10}, "nesting"),
        (lambda: nested(60, copies=2), {"source_size": 100_000}, "source_size"),
        (lambda: endless_tools("a" * 100_000), {}, "source_size"),
        (lambda: endless_tools(""), {"compile_seconds": 0.05}, "compile_seconds"),
    ],
)
def test_tools_keep_to_the_limits(make, limits, field):
    previous, start = guided.set_limits(guided.Limits(**limits)), time.process_time()
    try:
        with pytest.raises(guided.LimitError, match=f"Limits.{field}"):
            guided.Tools(make())
    finally:
        guided.set_limits(previous)
    assert time.process_time() - start < 2


@pytest.mark.parametrize("value", ["[" * 5_000 + "]" * 5_000, "1" * 5_000], ids=["deep", "long"])
def test_arguments_that_python_cannot_hold_are_refused(value):
    tools = guided.Tools([{"name": "go", "parameters": {"properties": {"a": {}}}}])
    with pytest.raises(guided.GuidedError):
        tools.parse(call("go", a=0).replace("0", value))
