"""Constraints, each with a judge of its own, and the way to send one by either route."""

import json
import re
from collections.abc import Callable
from typing import Literal, NamedTuple

import jsonschema
import lark
import pydantic

ROUTES = ("backend", "processor")
PRESSED = ("length", "guided_budget")  # a finish_reason and a stop_reason


class Person(pydantic.BaseModel, extra="forbid"):
    name: str = pydantic.Field(max_length=8)
    age: int = pydantic.Field(ge=0, le=120)
    colour: Literal["red", "green"]


class Case(NamedTuple):
    kind: str
    value: object
    check: Callable[[str], object]


def schema_case(schema):
    def check(text):
        jsonschema.validate(json.loads(text), schema)
        return True

    return Case("json", schema, check)


def regex_case(pattern):
    return Case("regex", pattern, re.compile(pattern, re.ASCII).fullmatch)


def body(route, kind, value):
    """The `extra_body` of a request."""
    if route == "backend":
        return {"structured_outputs": {kind: value}}
    return {"vllm_xargs": {f"guided_{kind}": json.dumps(value) if type(value) is dict else value}}


def is_whole(choice):
    """It got to its end, by itself or by the budget."""
    return choice.finish_reason == "stop" or (choice.finish_reason, choice.stop_reason) == PRESSED


SUMS = 'start: sum\nsum: term ("+" term)*\nterm: /[0-9]/ | "(" sum ")"'
SUMS_GBNF = 'root ::= term ("+" term)*\nterm ::= [0-9] | "(" root ")"'
OPTIONS = ["yes", "no", "peut-être"]
TAGS = {"type": "array", "items": {"type": "integer"}, "minItems": 3}
CASES = {
    "model": schema_case(Person.model_json_schema()),
    "number": regex_case(r"-?\d+\.\d{2}"),
    "max_length": schema_case({"type": "string", "minLength": 2, "maxLength": 5}),
    "spaced_key": schema_case(
        {
            "type": "object",
            "properties": {"first name": {"type": "string"}, "tags": TAGS},
            "required": ["first name", "tags"],
        }
    ),
    "choice": Case("choice", OPTIONS, OPTIONS.__contains__),
    "lark": Case("grammar", SUMS, lark.Lark(SUMS).parse),
    "llguidance": Case("grammar", 'start: %json {"enum": [1, "a"]}', {"1", '"a"'}.__contains__),
    "gbnf": Case("grammar", SUMS_GBNF, lark.Lark(SUMS).parse),
}

WEATHER = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 6}, "days": {"enum": [1, 7]}},
    "required": ["city", "days"],
    "additionalProperties": False,
}
TOOL = {"type": "function", "function": {"name": "weather", "parameters": WEATHER, "strict": True}}

# Each further "a" takes more partial parses, until a low limit on them is passed.
AMBIGUOUS = 'start: e\ne: e e | e e e | "a"'
