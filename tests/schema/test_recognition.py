"""A document that is not a schema is refused, and the message says what to pass."""

import json
import re

import pytest
import yaml

import guided
from driving import accepts

STRING = {"type": "string"}
PET = {"type": "object", "properties": {"name": STRING}, "required": ["name"]}
OPENAPI = {"openapi": "3.1.0", "info": {"title": "Pets"}, "components": {"schemas": {"Pet": PET}}}
SWAGGER = {"swagger": "2.0", "parameters": {"format": STRING}, "definitions": {"Pet": PET}}
EXAMPLE = "In place of an example"
PROPERTIES = 'pass {"type": "object", "properties": {...}}'

NOT_SCHEMAS = [
    (OPENAPI, 'OpenAPI description. Choose one of \'Pet\' by adding "$ref": "#/components/sch'),
    (SWAGGER, '"$ref": "#/definitions/Pet"'),
    ({"openapi": "3.0.0", "paths": {}}, 'Pass the "schema" of one request'),
    ({"$defs": {"Pet": PET}, "title": "Pets"}, '"$ref": "#/$defs/Pet"'),
    ({"$schema": "http://json-schema.org/schema#", "definitions": {"Pet": PET}}, "applies none"),
    ({"name": "Tom", "age": 3}, EXAMPLE),
    ({"name": "a", "description": "anything", "text": "at all"}, EXAMPLE),
    ({"title": "Dune", "year": 1965}, "'year'"),
    ({"id": 7, "title": "Dune"}, "'id'"),
    ({"id": "b7", "description": "A novel"}, "'id'"),
    ({"title": "Dune", "format": "paperback", "pages": 412}, "'pages'"),
    ({"format": "email", "to": "a@b.c"}, "'to'"),
    ({"type": "book", "pages": 412}, "'pages'"),
    ({"name": "tie", "pattern": "striped", "required": True, "minimum": 1}, "'name'"),
    ({"items": [{"sku": 1}]}, "'sku'"),
    ({"type": "Feature", "properties": {"name": "Oslo"}, "geometry": None}, "'geometry'"),
    ({"$schema": "https://example.com/config.json", "port": 80}, "'port'"),
    ({"name": STRING, "age": {"type": "integer"}}, PROPERTIES),
    ({"title": STRING, "description": STRING}, PROPERTIES),
    ({"title": STRING, "format": STRING}, PROPERTIES),
    ({"name": STRING, "parameters": PET}, PROPERTIES),
    ({"name": STRING, "items": {"type": "array"}}, PROPERTIES),
    ({"type": "object", "name": STRING, "required": ["name"]}, PROPERTIES),
    ({"Pet": PET}, '"$ref": "#/Pet"'),
]


@pytest.mark.parametrize(("document", "advice"), NOT_SCHEMAS)
def test_refused_in_every_form(document, advice):
    for source in (document, json.dumps(document).encode(), yaml.dump(document, sort_keys=False)):
        with pytest.raises(guided.ConstraintError, match=re.escape(advice)):
            guided.JsonSchema(source, lenient=True)


@pytest.mark.parametrize("document", [document for document, _ in NOT_SCHEMAS])
def test_refused_in_a_wrapper(document):
    for wrapper in (
        {"type": "json_schema", "json_schema": {"name": "a", "schema": document}},
        {"type": "function", "function": {"name": "a", "parameters": document}},
    ):
        with pytest.raises(guided.ConstraintError, match="not a JSON Schema"):
            guided.JsonSchema(wrapper)


def test_the_advice_works():
    for constraint in (
        guided.JsonSchema({"$ref": "#/components/schemas/Pet", **OPENAPI}),
        guided.JsonSchema({"$ref": "#/definitions/Pet", **SWAGGER}),
        guided.JsonSchema({"$ref": "api#/components/schemas/Pet"}, documents={"api": OPENAPI}),
    ):
        assert accepts(constraint, '{"name": "Tom"}')
        assert not accepts(constraint, "{}")


@pytest.mark.parametrize("pointer", ["#/components/schemas", "#/components", "#/info"])
def test_a_reference_must_choose_a_schema(pointer):
    api = {**OPENAPI, "info": {"title": "Pets", "version": "1"}}
    with pytest.raises(guided.ConstraintError, match="not a JSON Schema"):
        guided.JsonSchema({"$ref": pointer, **api})


@pytest.mark.parametrize(
    "schema",
    [
        True,
        {},
        {"title": "Anything", "description": "At all.", "default": 1, "examples": [1], "x-a": 1},
        {"$schema": "http://json-schema.org/draft-04/schema#", "id": "any", "definitions": {}},
        "title: Anything\ndescription: At all.",
        {"name": "any", "schema": {"description": "Anything."}},
    ],
)
def test_annotations_alone_allow_any_value(schema):
    assert accepts(guided.JsonSchema(schema), '[1, {"a": null}]')


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "integer", "version": 2},
        {"enum": [1], "name": "one"},
        {"$schema": "http://json-schema.org/draft-07/schema#", "maxLength": 0, "version": 2},
        {"maxLength": 0, "x-owner": "me"},
    ],
)
def test_a_schema_may_have_keys_of_its_own(schema):
    assert accepts(guided.JsonSchema(schema), "1")
    assert not accepts(guided.JsonSchema(schema), '"a"')
