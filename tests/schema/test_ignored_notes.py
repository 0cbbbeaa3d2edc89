"""A note says whether output may break what was written, and a misspelt keyword gets one."""

import pydantic
import pytest

import guided

DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}


def ignored(constraint):
    return [note.keyword for note in constraint.notes if note.is_ignored]


@pytest.mark.parametrize(
    ("kind", "written", "value", "meant"),
    [
        ("string", "maxlength", 3, "maxLength"),
        ("string", "max_length", 3, "maxLength"),
        ("string", "min-length", 3, "minLength"),
        ("string", "minLenght", 3, "minLength"),
        ("string", "max", 3, "maxLength"),
        ("string", "regex", "^a", "pattern"),
        ("string", "patern", "^a", "pattern"),
        ("string", "Enum", ["a"], "enum"),
        ("integer", "max", 3, "maximum"),
        ("integer", "minimun", 3, "minimum"),
        ("array", "item", {"type": "null"}, "items"),
        ("array", "unique_items", True, "uniqueItems"),
        ("object", "requried", ["a"], "required"),
        ("object", "additionalproperties", False, "additionalProperties"),
        ("object", "propertes", {"a": {"type": "null"}}, "properties"),
        ("object", "anyof", [{"required": ["a"]}], "anyOf"),
        ("object", "ref", "#/$defs/a", "$ref"),
        ("string", "x-max-length", 3, None),
        ("string", "_format", "date", None),
        ("string", "descripton", "A name.", None),
        ("string", "readonly", True, None),
        ("string", "note", "A name.", None),
        ("string", "requires", "a licence", None),
        ("array", "item", "a line", None),
        ("object", "additional_properties", True, None),
    ],
)
def test_a_keyword_that_is_nearly_a_real_one_is_named(kind, written, value, meant):
    schema = {"type": "array", "items": {"type": kind, written: value}}
    expected = [("#/items", written, f"ignored: the keyword is spelt {meant!r}", True)]
    assert list(guided.JsonSchema(schema).notes) == (expected if meant else [])


def test_the_name_of_a_property_is_no_keyword():
    members = {"maxlength": {"type": "integer"}, "requried": {"default": {"minimun": 1}}}
    assert not guided.JsonSchema({"type": "object", "properties": members}).notes


def test_a_misspelling_in_a_model_is_noted():
    class Tag(pydantic.BaseModel):
        name: str = pydantic.Field(json_schema_extra={"maxlength": 3})

    assert ignored(guided.JsonSchema(Tag)) == ["maxlength"]


@pytest.mark.parametrize(
    ("schema", "keyword", "is_ignored"),
    [
        ({**DRAFT_4, "type": "string", "const": "a"}, "const", True),
        ({"type": "string", "required": True}, "required", True),
        ({"type": "string", "pattern": r"(a)\1"}, "pattern", True),
        ({"type": "string", "format": "url"}, "format", True),
        ({"type": "string", "format": "textarea"}, "format", False),
        ({"type": "integer", "format": "int32"}, "format", False),
        ({"type": "string", "format": "date"}, "format", False),
        ({**DRAFT_4, "type": "string", "nullable": True}, "nullable", False),
        ({"type": "array", "items": {"type": "array"}, "uniqueItems": True}, "uniqueItems", False),
    ],
)
def test_a_note_says_whether_output_may_break_the_keyword(schema, keyword, is_ignored):
    (note,) = guided.JsonSchema(schema, lenient=True).notes
    assert (note.keyword, note.is_ignored) == (keyword, is_ignored)


def test_the_other_front_ends_say_so_too():
    schema = {"type": "string", "maxlength": 3}
    tag = {"type": "structural_tag", "format": {"type": "json_schema", "json_schema": schema}}
    assert ignored(guided.StructuralTag(tag)) == ["maxlength"]
    assert ignored("a" + guided.JsonSchema(schema)) == ["maxlength"]
    warm = guided.Grammar("start: word\nword[temperature=0.5]: /a+/", syntax="llguidance")
    assert ignored(warm) == ["temperature"]
    hidden = guided.Grammar("start: A\nA: /[0-9]|[1-9][0-9]/", syntax="lark")
    assert hidden.notes and not ignored(hidden)
