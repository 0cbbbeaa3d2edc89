"""Random schemas and structural tags, and damage to any data."""

from __future__ import annotations

import copy
from collections.abc import Callable
from decimal import Decimal
from random import Random
from typing import Any

from fuzzing import texts

_TYPES = ["null", "boolean", "string", "number", "integer", "array", "object"]
_KEYS = ["a", "b", "c", "ab", "", "é", '"', "\ud800"]
_NUMBERS = [0, 1, -1, 2, 3, 7, 0.5, 0.1, -2.5, 97, 1e-7, 1e21, 999_983, 1e308, 5e-324, 10**400]
_FORMATS = ["date", "date-time", "duration", "email", "idn-hostname", "ipv6", "uri", "regex"]
_REFERENCES = ["#", "#/$defs/d", "#/$defs/d", "#/properties/a", "#n", "a.json", "#/%", "//[", "#/0"]
_DRAFTS = [f"http://json-schema.org/draft-0{number}/schema#" for number in (3, 4, 7)]
_ODD_VALUES: list[Any] = [
    *(None, True, False, -1, 1.5, 2.0, 10**5000, float("nan"), float("inf"), "", "\ud800", "#"),
    *(Decimal("1e999999999"), Decimal("1e-999999999"), Decimal("sNaN"), b"a", 1j, {1}, ()),
    *([], {}, [[]], [None], [{}], ["a", "a"], {"": {}}, {1: 2}, {"a": None}, {None: True}),
]
_MARKERS = ["<a>", "</a>", "<b", "<", "a", "\n", "<a>x", "é"]


def _value(rng: Random, depth: int = 2) -> Any:
    kind = rng.randrange(6 if depth else 4)
    if kind < 4:
        kinds: list[list[Any]] = [_NUMBERS, _KEYS, _KEYS, [None, True, False]]
        return rng.choice(kinds[kind])
    values = [_value(rng, depth - 1) for _ in range(rng.randrange(3))]
    return values if kind == 4 else dict(zip(_KEYS, values, strict=False))


def _subschema(rng: Random, depth: int) -> Any:
    if not depth:
        return rng.choice([True, False, {}, {"type": rng.choice(_TYPES)}, {"const": _value(rng)}])

    def inner() -> Any:
        return _subschema(rng, rng.randrange(depth))

    def keys() -> list[str]:
        return rng.sample(_KEYS[: rng.choice([4, 8])], rng.randint(1, 3))

    makers: dict[str, Callable[[], Any]] = {
        "type": lambda: rng.choice([rng.choice(_TYPES), rng.sample(_TYPES, 2)]),
        "allOf anyOf oneOf prefixItems": lambda: [inner() for _ in range(rng.randint(1, 4))],
        "not if then else items contains additionalProperties": inner,
        "propertyNames unevaluatedItems unevaluatedProperties additionalItems": inner,
        "properties properties dependentSchemas dependencies": lambda: {k: inner() for k in keys()},
        "patternProperties": lambda: {texts.regex(rng, 2): inner() for _ in keys()},
        "required": keys,
        "dependentRequired": lambda: {key: keys() for key in keys()},
        "minLength maxLength minItems maxItems minProperties maxProperties minContains "
        "maxContains": lambda: texts.count(rng),
        "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf multipleOf": lambda: (
            rng.choice(_NUMBERS)
        ),
        "uniqueItems nullable": lambda: True,
        "pattern": lambda: texts.regex(rng, 3),
        "format": lambda: rng.choice(_FORMATS),
        "enum": lambda: [_value(rng) for _ in range(rng.randint(1, 4))],
        "$ref $ref $ref $dynamicRef $id": lambda: rng.choice(_REFERENCES[: rng.choice([3, 9])]),
        "$schema $anchor $dynamicAnchor": lambda: rng.choice([*_DRAFTS, "n", "n"]),
    }
    chosen = rng.sample(list(makers), rng.randint(1, 5))
    return {rng.choice(names.split()): makers[names]() for names in chosen}


def schema(rng: Random) -> Any:
    return {**_subschema(rng, 4), "$defs": {"d": _subschema(rng, 2)}}


def _format(rng: Random, depth: int) -> dict[str, Any]:
    def inner() -> Any:
        return _format(rng, rng.randrange(depth))

    def marker() -> str:
        return rng.choice(_MARKERS)

    def tags(begin: Any) -> list[Any]:
        ends = [marker(), [marker(), ""], token]
        return [{"begin": begin, "content": inner(), "end": rng.choice(ends)} for _ in range(2)]

    token = {"type": "token", "token": rng.choice([97, 98, "a", "<a>"])}
    trigger, flags = marker(), {"at_least_one": rng.random() < 0.5, "stop_after_first": depth == 2}
    least, most = sorted([texts.count(rng), texts.count(rng)])
    leaves: dict[str, Callable[[], dict[str, Any]]] = {
        "const_string": lambda: {"value": rng.choice(["", marker()])},
        "regex": lambda: {"pattern": texts.regex(rng, 2)},
        "grammar": lambda: {"grammar": texts.gbnf(rng)},
        "json_schema": lambda: {"json_schema": _subschema(rng, 2), "max_whitespace_cnt": most},
        "qwen_xml_parameter": lambda: {"json_schema": _subschema(rng, 2)},
        "any_text": lambda: {"excludes": [marker()], "max_chars": rng.choice([None, most])},
        "any_tokens": lambda: {"max_tokens": rng.choice([None, most])},
        "exclude_token": lambda: {"exclude_tokens": [97]},
        "token": lambda: token,
    }
    others: dict[str, Callable[[], dict[str, Any]]] = {
        **dict.fromkeys(["sequence", "or"], lambda: {"elements": [inner(), inner()]}),
        **dict.fromkeys(["optional", "plus", "star"], lambda: {"content": inner()}),
        "repeat": lambda: {"content": inner(), "min": least, "max": rng.choice([-1, most])},
        "tag": lambda: tags(marker())[0],
        "tags_with_separator": lambda: {"tags": tags(marker()), "separator": marker(), **flags},
        "triggered_tags": lambda: {"triggers": [trigger], "tags": tags(trigger + "x"), **flags},
        "token_triggered_tags": lambda: {"trigger_tokens": [token["token"]], "tags": tags(token)},
        "dispatch": lambda: {"rules": [[marker(), inner()]], "loop": flags["at_least_one"]},
        "token_dispatch": lambda: {"rules": [[97, inner()]]},
    }
    kind, make = rng.choice(list((others if depth else leaves).items()))
    return {"type": kind, **make()}


def structural_tag(rng: Random) -> Any:
    if rng.random() < 0.1:
        structure = {"begin": "<a>", "schema": _subschema(rng, 2), "end": rng.choice(_MARKERS)}
        return {"structures": [structure], "triggers": ["<a"]}
    return {"type": "structural_tag", "format": _format(rng, rng.randint(1, 4))}


def damaged(rng: Random, data: Any) -> Any:
    """`data` with one value replaced: by an odd one, or by itself repeated, nested or looped."""
    containers = [data]
    for container in containers:
        values = container.values() if isinstance(container, dict) else container
        containers += [each for each in values if each and isinstance(each, (dict, list))]
    container = rng.choice(containers)
    place: Any = rng.choice(list(container) if isinstance(container, dict) else [0, -1])
    value, kind = container[place], rng.randrange(8)
    if kind < 4:
        value = copy.deepcopy(rng.choice(_ODD_VALUES))
    elif kind == 4:
        value = rng.choice(containers)  # perhaps one that holds it
    elif isinstance(value, str):
        value = texts.damaged(rng, value)
    elif isinstance(value, list) and kind == 5:
        value = value * rng.choice([10, 300, 5000])
    else:
        for _ in range(rng.choice([3, 30, 90, 3000])):
            value = {**container, place: value} if isinstance(container, dict) else [value, value]
    container[place] = value
    return data
