"""Whatever a model writes under whatever schema, the result is valid and its fields are its own."""

import dataclasses
import datetime
import json
import pickle
import random
import warnings
from decimal import Decimal
from typing import Annotated, Any, Literal

import jsonschema
import pydantic
import pytest
from typing_extensions import NotRequired, TypedDict

import guided
from random_schemas import random_schema
from scripted_backend import random_model

SHORT = "a b ab 1 2 12 ba"
LONG = "a b 1 ab, 2 aa 12 bb. Ada is 21 on 13/04/2025. ba 11 b 22 a, and then some more of it 1"
S, N = {"type": "string"}, {"type": "integer"}
AB = {"type": "object", "properties": {"a": S, "b": N}}


def array(items=S, **more):
    return {"type": "array", "items": items, **more}


def draft(name, **schema):
    is_old = name.startswith("0")
    uri = f"http://json-schema.org/draft-{name}/schema#"
    return {"$schema": uri if is_old else f"https://json-schema.org/draft/{name}/schema", **schema}


SCHEMAS = {
    "refs": {"$ref": "#/$defs/a~1b", "$defs": {"a/b": AB}},
    "ids": {
        "$id": "urn:test:root",
        "$ref": "#/$defs/x",
        "$defs": {"x": {"$id": "urn:test:x", "$ref": "#/$defs/y", "$defs": {"y": AB}}, "y": N},
    },
    "a shadowed definition": {
        "$ref": "#/$defs/x",
        "$defs": {
            "x": {
                "$id": "urn:test:x",
                "$ref": "#/$defs/y",
                "$defs": {"y": AB | {"required": ["b"]}},
            },
            "y": {"type": "object", "properties": {"c": S}},
        },
    },
    "recursion": {"type": "object", "properties": {"a": S, "next": {"$ref": "#"}}},
    "draft 4": draft(
        "04", type="object", properties={"a": N | {"minimum": 1, "exclusiveMinimum": True}, "b": S}
    ),
    "draft 6": draft("06", **AB, dependencies={"a": ["b"]}),
    "draft 7": draft("07", type="array", items=[S, N], additionalItems=S),
    "draft 2019": draft("2019-09", **AB, unevaluatedProperties=False, minProperties=1),
    "draft 2020": draft("2020-12", type="array", prefixItems=[AB, N], items=False),
    "allOf": {"allOf": [AB, {"properties": {"c": S}, "required": ["c"]}]},
    "oneOf": AB | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
    "if": AB | {"if": {"required": ["a"]}, "then": {"required": ["b"]}},
    "dependentRequired": AB | {"dependentRequired": {"a": ["b"], "b": ["a"]}},
    "counts": array(minItems=2, maxItems=3),
    "unique": array(N | {"minimum": 0, "maximum": 30}, uniqueItems=True, minItems=1),
    "null in name only": {
        "type": "object",
        "properties": {"a": {"type": "string", "enum": ["a", None]}, "b": S},
        "required": ["a"],
    },
    "odd keys": {"type": "object", "properties": dict.fromkeys(['"', "", "~/", "%41", "é\n"], S)},
    "patterns": {"type": "object", "patternProperties": {"^a": N}, "additionalProperties": False},
    "anything": {},
    "number": {"type": ["number", "null"]},
}


class Node(pydantic.BaseModel):
    name: str = pydantic.Field(alias="the name")
    price: Decimal | None = pydantic.Field(None, max_digits=4, decimal_places=2)
    day: datetime.date | None = None
    below: list["Node"] = pydantic.Field([], max_length=1)


@dataclasses.dataclass
class Point:
    x: int
    tags: frozenset[str] = frozenset()


class Row(TypedDict):
    kind: Literal["a", "b"]
    note: NotRequired[guided.Inferred[str]]


TYPES = [
    *(Node, Node | None, Point, list[Point], Row, Point | Row, tuple[str, int], dict[str, int]),
    *(
        set[int],
        str,
        int | None,
        float,
        bool,
        Any,
        Annotated[list[str], pydantic.Field(min_length=2)],
    ),
]


@pytest.fixture(scope="module")
def llm():
    return random_model()


def leaves(data, name=""):
    if isinstance(data, dict | list) and (data or (not name and data == {})):
        for key, each in data.items() if isinstance(data, dict) else enumerate(data):
            yield from leaves(each, f"{name}/{str(key).replace('~', '~0').replace('/', '~1')}")
    else:
        yield name, data


def results(llm, schema):
    """A random model may write on until it is cut off, and no other error is allowed."""
    options = {"piece_tokens": 32, "max_tokens": 80, "return_exceptions": True}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", guided.BudgetWarning)
        found = llm.extract([SHORT, "b", "", LONG], schema, **options)
    for each in found:
        if not isinstance(each, guided.IncompleteOutputError):
            assert not isinstance(each, Exception), each
            for field in [*each.fields.values(), *each.dropped.values()]:
                assert 0 <= field.confidence <= 1
                assert field.span is None or 0 <= field.span[0] < field.span[1] <= len(each.text)
            yield each


def check(llm, schema, given=None):
    validator = jsonschema.validators.validator_for(schema)(schema)
    found = list(results(llm, schema if given is None else given))
    for each in found:
        validator.validate(each.value)
        values = {name: field.value for name, field in each.fields.items()}
        assert json.dumps(values, sort_keys=True) == json.dumps(
            dict(leaves(each.value)), sort_keys=True
        )
    return len(found)


@pytest.mark.parametrize("name", SCHEMAS)
def test_a_schema_gives_valid_data(llm, name):
    assert check(llm, SCHEMAS[name])


@pytest.mark.parametrize("type_", TYPES, ids=str)
def test_a_type_gives_an_instance(llm, type_):
    adapter, found = pydantic.TypeAdapter(type_), list(results(llm, type_))
    assert found
    for each in found:
        assert adapter.validate_json(adapter.dump_json(each.value, by_alias=True)) == each.value


@pytest.mark.parametrize(
    "options",
    [{"undeclared_keys": True}, {"whitespace": ""}, {"lenient": True}]
    + [{"property_order": each} for each in ("schema", "required", "any")],
    ids=str,
)
def test_the_options_of_a_schema(llm, options):
    schema = AB | {"required": ["b"]}
    assert check(llm, schema, guided.JsonSchema(schema, **options))


def test_other_documents_are_followed(llm):
    schema = {"type": "object", "properties": {"a": {"$ref": "urn:test:n"}}}
    given = guided.JsonSchema(schema, documents={"urn:test:n": {"const": 7}})
    assert llm.extract(SHORT, given).value in ({}, {"a": 7})


@pytest.mark.slow
def test_two_hundred_keys():
    schema = {"type": "object", "properties": {f"key {n}": S for n in range(200)}}
    found = random_model(None).extract(SHORT, schema, min_confidence=0)
    jsonschema.validate(found.value, schema)
    assert found.value and len(found.fields) == len(found.value) and not found.dropped


@pytest.mark.parametrize("seeds", [range(12), pytest.param(range(12, 250), marks=pytest.mark.slow)])
def test_random_schemas(seeds):
    llm, count = random_model(None), 0
    for seed in seeds:
        schema = random_schema(random.Random(seed))
        try:
            given = guided.JsonSchema(schema)
        except guided.ConstraintError:
            continue
        count += check(llm, schema, given)
    assert count > len(seeds) / 2


def test_a_result_pickles(llm):
    found = llm.extract(LONG, SCHEMAS["counts"], piece_tokens=32)
    assert found.fields and pickle.loads(pickle.dumps(found)) == found
