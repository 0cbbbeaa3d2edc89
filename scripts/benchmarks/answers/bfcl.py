"""Reads the Berkeley Function Calling Leaderboard, and judges a call's arguments by its rules.

The data is from github.com/ShishirPatil/gorilla (Apache-2.0). For each parameter, an answer lists
the values that are right, and "" among them means that it may be left out.
"""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

SIMPLE, MULTIPLE = "BFCL_v4_simple_python.json", "BFCL_v4_multiple.json"
_JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array"}
_PYTHON_TYPES: dict[str, type] = {
    "any": str,
    "array": list,
    "boolean": bool,
    "dict": dict,
    "float": float,
    "integer": int,
    "string": str,
    "tuple": list,
}
_OPTIONAL = ""

Answer = dict[str, list[Any]]


class Request(NamedTuple):
    id: str
    question: str
    function: dict[str, Any]  # the right one
    answer: Answer
    offered: tuple[dict[str, Any], ...] = ()


def read_requests(corpus: Path, file: str = SIMPLE) -> list[Request]:
    """The requests of a set in which one call is right, in the order of their file."""
    answers = {row["id"]: row for row in _read_lines(corpus / "possible_answer" / file)}
    requests = []
    for row in _read_lines(corpus / file):
        offered, (call,) = tuple(row["function"]), answers[row["id"]]["ground_truth"]
        ((name, answer),) = call.items()
        function = next((each for each in offered if each["name"] == name), offered[0])
        question = row["question"][0][-1]["content"]
        requests.append(Request(row["id"], question, function, answer, offered))
    return requests


def _read_lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line.strip()]


def write_prompt(request: Request, with_keys: bool) -> str:
    function = request.function
    keys = f", with the keys {', '.join(function['parameters']['properties'])}" * with_keys
    return (
        f"{request.question}\n\nCall the function {function['name']}: {function['description']}\n"
        f"Answer with its arguments in JSON{keys}."
    )


def to_json_schema(described: dict[str, Any]) -> dict[str, Any]:
    """BFCL has type names of its own, and a keyword `optional` that only repeats `required`."""
    schema = {key: value for key, value in described.items() if key != "optional"}
    if schema.get("type") == "any":
        del schema["type"]
    elif "type" in schema:
        schema["type"] = _JSON_TYPES.get(schema["type"], schema["type"])
    if "items" in schema:
        schema["items"] = to_json_schema(schema["items"])
    if "properties" in schema:
        members = schema["properties"].items()
        schema["properties"] = {key: to_json_schema(member) for key, member in members}
    return schema


def find_fault(text: str, parameters: dict[str, Any], answer: Answer) -> str | None:
    """Why the arguments in `text` are wrong, or None if they are right."""
    try:
        arguments = json.loads(text)
    except ValueError:
        return "not JSON"
    if not isinstance(arguments, dict):
        return "not an object"
    for key, value in arguments.items():
        if key not in parameters["properties"] or key not in answer:
            return f"unexpected key {key!r}"
        if not _is_right(value, parameters["properties"][key], answer[key]):
            return f"wrong value for {key!r}"
    needed = [*parameters.get("required", ()), *_needed_keys(answer)]
    return next((f"missing key {key!r}" for key in needed if key not in arguments), None)


def _needed_keys(answer: Answer) -> list[str]:
    return [key for key, options in answer.items() if _OPTIONAL not in options]


def _is_right(value: Any, described: dict[str, Any], options: list[Any]) -> bool:
    declared = _PYTHON_TYPES[described["type"]]
    if declared is float and type(value) is int:
        value = float(value) if value.bit_length() < 1000 else value
    if not _has_type(value, declared, options):
        return False
    if _type_of(options) not in (None, declared):  # The answer names a variable, say.
        return value in options
    if declared is dict:
        return any(_is_same_dict(value, option) for option in options)
    if declared is list:
        item_type = _PYTHON_TYPES[described["items"]["type"]]
        return any(_is_same_list(value, list(option), item_type) for option in options)
    return any(_is_same(value, option) for option in options)


def _type_of(options: list[Any]) -> type | None:
    return next((type(option) for option in options if option != _OPTIONAL), None)


def _has_type(value: Any, declared: type, options: list[Any]) -> bool:
    return type(value) in (declared, _type_of(options))


def _is_same_list(items: list[Any], expected: list[Any], item_type: type) -> bool:
    is_same = _is_same_dict if item_type is dict else _is_same
    return len(items) == len(expected) and all(
        _has_type(item, item_type, expected) and is_same(item, other)
        for item, other in zip(items, expected, strict=True)
    )


def _is_same_dict(value: Any, answer: Any) -> bool:
    if not isinstance(value, dict) or not isinstance(answer, dict):
        return False
    return all(key in value for key in _needed_keys(answer)) and all(
        any(_is_same(member, option) for option in answer.get(key, ()))
        for key, member in value.items()
    )


def _is_same(value: Any, expected: Any) -> bool:
    if isinstance(value, str) and isinstance(expected, str):
        return _loosely(value) == _loosely(expected)
    return bool(value == expected)


def _loosely(text: str) -> str:
    """Case, the kind of quotes, spaces and some punctuation make no difference."""
    return re.sub(r"[-_ ,./*^]", "", text).lower().replace("'", '"')
