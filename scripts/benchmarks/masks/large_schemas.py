"""Made-up schemas of just over a megabyte, each large in its own way."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks.common.corpus import Case, make_case
from benchmarks.common.report import format_table
from benchmarks.common.results import EngineResult, Outcome


class Example(NamedTuple):
    schema: dict[str, Any]
    valid: Any
    invalid: Any


def _closed(properties: dict[str, Any], *required: str) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(required),
        "additionalProperties": False,
    }


def _many_properties() -> Example:
    properties = {f"field_{n}": {"type": "string", "maxLength": 1 + n % 99} for n in range(20_000)}
    return Example(_closed(properties), {"field_19999": "a"}, {"field_0": "ab"})


def _many_patterns() -> Example:
    properties = {
        f"field_{n}": {"type": "string", "pattern": f"^{n}-[a-z]+(\\.[0-9]{{2,4}})?$"}
        for n in range(13_200)
    }
    return Example(_closed(properties), {"field_7": "7-a.12"}, {"field_7": "8-a"})


def _many_definitions() -> Example:
    count = 4_600
    definitions = {
        f"type_{n}": _closed(
            {
                "id": {"type": "integer", "minimum": n},
                "left": {"$ref": f"#/$defs/type_{(2 * n + 1) % count}"},
                "right": {"$ref": f"#/$defs/type_{(2 * n + 2) % count}"},
            },
            "id",
        )
        for n in range(count)
    }
    schema = {"$ref": "#/$defs/type_0", "$defs": definitions}
    return Example(schema, {"id": 0, "right": {"id": 2}}, {"id": 0, "right": {"id": 1}})


def _long_enum() -> Example:
    return Example({"enum": [f"code-{n:06}" for n in range(67_000)]}, "code-066999", "code-067000")


def _tagged_union() -> Example:
    def option(number: int) -> dict[str, Any]:
        fields = {f"argument_{n}": {"type": "integer", "minimum": n} for n in range(40)}
        return _closed({"tool": {"const": f"tool_{number}"}, **fields}, "tool")

    schema = {"oneOf": [option(number) for number in range(500)]}
    return Example(schema, {"tool": "tool_499", "argument_1": 1}, {"tool": "tool_500"})


LARGE_SCHEMAS: dict[str, Callable[[], Example]] = {
    "20,000 properties": _many_properties,
    "13,200 patterns": _many_patterns,
    "4,600 definitions": _many_definitions,
    "enum of 67,000": _long_enum,
    "oneOf of 500 objects": _tagged_union,
}


def large_cases() -> list[Case]:
    cases = []
    for name, make in LARGE_SCHEMAS.items():
        schema, valid, invalid = make()
        tests = [{"valid": True, "data": valid}, {"valid": False, "data": invalid}]
        cases.append(make_case(name, schema, tests))
    return cases


def format_large(cases: list[Case], results: list[EngineResult]) -> str:
    rows = [["schema", "MB", *(result.engine for result in results)]]
    for case in cases:
        schemas = [result.schemas[case.name] for result in results]
        cells = [
            f"{each.first_mask_ns / 1e9:.2f}"
            if each.outcome is Outcome.PASSED
            else each.outcome.value
            for each in schemas
        ]
        rows.append([case.name, f"{len(case.schema_json) / 1e6:.2f}", *cells])
    return f"Seconds to the first mask of a large schema:\n\n{format_table(rows)}"
