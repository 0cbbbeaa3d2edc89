"""Errors carry their place as attributes, also after pickling."""

import argparse
import pickle
from dataclasses import replace

import pydantic
import pytest

import guided
from guided import ConstraintError, Grammar, JsonSchema, LimitError, Regex, StructuralTag
from guided.cli.constraints import add_constraint_arguments, build_constraint


class Settings(pydantic.BaseModel):
    folder: pydantic.DirectoryPath


class Job(pydantic.BaseModel):
    settings: Settings


def member(schema, **more):
    return {"type": "object", "properties": {"a": schema}, "required": ["a"], **more}


def tag(kind, **fields):
    return {"type": "structural_tag", "format": {"type": kind, **fields}}


def place_of(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy)) == (type(error), str(error))
    assert (copy.pointer, copy.line, copy.column) == (error.pointer, error.line, error.column)
    return error.pointer, error.line, error.column


A = "#/properties/a"
NO_STRING = {"type": "string", "minLength": 3, "maxLength": 2}
MANY_WAYS = {"allOf": [{"anyOf": [{"required": [a]}, {"required": [a * 2]}]} for a in "abcde"]}

FAULTS = [
    (JsonSchema, {"minLength": -1}, ("#", None, None)),
    (JsonSchema, {"properties": {"a/b": {"type": "text"}}}, ("#/properties/a~1b", None, None)),
    (JsonSchema, {"anyOf": [True, 3]}, ("#/anyOf/1", None, None)),
    (JsonSchema, member({"$ref": "#/nowhere"}), (A, None, None)),
    (JsonSchema, {"$ref": "#/$defs/b", "$defs": {"b": {"enum": 1}}}, ("#/$defs/b", None, None)),
    (JsonSchema, member({"pattern": "ab("}), (A, 1, 3)),
    (JsonSchema, False, ("#", None, None)),
    (JsonSchema, member(False), ("#", None, None)),
    (JsonSchema, member(member(NO_STRING)), (A + "/properties/a", None, None)),
    (JsonSchema, member({"type": "integer", "minimum": 2, "maximum": 1}), (A, None, None)),
    (JsonSchema, '{\n  "type": "string",\n}', (None, 2, 19)),
    (JsonSchema, b'{\n"title": "\xff"}', (None, 2, 11)),
    (JsonSchema, "type: object\ntype: string\n", (None, 2, 1)),
    (JsonSchema, "[1]", (None, 1, 1)),
    (JsonSchema, Job, ("#/$defs/Settings/properties/folder/allOf/0", None, None)),
    (Regex, "ab)", (None, 1, 3)),
    (Regex, "(?x)a\n  b**", (None, 2, 5)),
    (Regex, r"a\p{}", (None, 1, 2)),
    (Grammar, 'start: "a"\n  | b\n', (None, 2, 5)),
    (Grammar, 'start: "a" A\nA: /b(/\n', (None, 2, 4)),
    (Grammar, 'start: "a"\n%import missing.A\n', (None, 2, 9)),
    (Grammar, 'root ::= "a"\n  b', (None, 2, 3)),
    (Grammar, 'root ::= "a" Regex("b(")', (None, 1, 20)),
    (StructuralTag, '{"type":\n tag}', (None, 2, 2)),
    (StructuralTag, tag("poem"), ("#/format/type", None, None)),
    (StructuralTag, tag("or", elements=[3]), ("#/format/elements/0", None, None)),
    (StructuralTag, tag("regex", pattern="ab("), ("#/format/pattern", 1, 3)),
    (StructuralTag, tag("grammar", grammar="root ::=\n b"), ("#/format/grammar", 2, 2)),
    (
        StructuralTag,
        tag("json_schema", json_schema=member({"pattern": "ab("})),
        ("#/format/json_schema/properties/a", 1, 3),
    ),
    (
        StructuralTag,
        tag("json_schema", json_schema={"minLength": -1}),
        ("#/format/json_schema", None, None),
    ),
    (guided.Choice, [], (None, None, None)),
]

EXCESSES = [
    (JsonSchema, member(MANY_WAYS), (A, None, None)),
    (JsonSchema, member({"pattern": "ab{11}"}), (A, 1, 3)),
    (Regex, "ab{11}", (None, 1, 3)),
    (Grammar, 'root ::=\n "a"{11}', (None, 2, 5)),
    (Grammar, 'root ::=\n Regex("a{11}")', (None, 2, 8)),
    (Grammar, '\nstart: "a"~11', (None, 2, 11)),
    (StructuralTag, tag("regex", pattern="ab{11}"), ("#/format/pattern", 1, 3)),
    (
        StructuralTag,
        tag("json_schema", json_schema=member(MANY_WAYS)),
        ("#/format/json_schema/properties/a", None, None),
    ),
    (lambda part: guided.Repeat(part, 11), "a", (None, None, None)),
]


@pytest.mark.parametrize(("build", "source", "place"), FAULTS)
def test_a_fault_has_its_place(build, source, place):
    with pytest.raises(ConstraintError) as caught:
        build(source)
    assert place_of(caught.value) == place


@pytest.mark.parametrize(("build", "source", "place"), EXCESSES)
def test_a_limit_has_the_place_that_meets_it(build, source, place):
    previous = guided.set_limits(
        replace(guided.get_limits(), repeat_count=10, schema_alternatives=8)
    )
    try:
        with pytest.raises(LimitError) as caught:
            build(source)
    finally:
        guided.set_limits(previous)
    assert place_of(caught.value) == place


def test_a_pointer_into_another_document_starts_with_its_uri():
    with pytest.raises(ConstraintError) as caught:
        JsonSchema({"$ref": "urn:other"}, documents={"urn:other": member({"enum": 1})})
    assert place_of(caught.value) == ("urn:other" + A, None, None)


def test_a_fault_deeper_than_the_stack_pickles():
    schema = {"enum": 1}
    for _ in range(2000):
        schema = {"items": schema}
    with pytest.raises(ConstraintError) as caught:
        JsonSchema(schema)
    assert place_of(caught.value) == ("#" + "/items" * 2000, None, None)


def test_an_error_with_a_constructor_of_its_own_has_the_attributes():
    assert place_of(guided.BudgetError("too few tokens", 3)) == (None, None, None)


@pytest.mark.parametrize(
    ("flag", "data", "place"),
    [
        ("--schema", b'{"items": {"pattern": "ab("}}', ("#/items", 1, 3)),
        ("--schema", b"{\n,}", (None, 2, 1)),
        ("--grammar", b"root ::=\n b", (None, 2, 2)),
        ("--grammar", b'root ::=\n "\xff"', (None, 2, 3)),
    ],
)
def test_naming_the_file_keeps_the_place(tmp_path, flag, data, place):
    path = tmp_path / "constraint"
    path.write_bytes(data)
    parser = argparse.ArgumentParser()
    add_constraint_arguments(parser)
    with pytest.raises(ConstraintError, match="constraint: ") as caught:
        build_constraint(parser.parse_args([flag, str(path)]))
    assert place_of(caught.value) == place
