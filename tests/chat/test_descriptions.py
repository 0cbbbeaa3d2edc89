"""What a model is told of a constraint."""

import datetime
import decimal
import fractions
import ipaddress
import re
import uuid
from typing import Annotated, Literal

import pydantic
import pytest

import guided
from driving import accepts
from guided.chat.descriptions import describe
from guided.chat.spellings import SPELLINGS
from guided.schema.read.formats import FORMAT_NAMES, extensions


def described(schema, **options):
    return describe(guided.JsonSchema(schema, **options))


class Part(pydantic.BaseModel):
    title: Literal["a", "b"] = pydantic.Field(description="Its\n  name.")
    parts: list["Part"] = []


class Report(pydantic.BaseModel):
    """A report."""

    stars: int = pydantic.Field(ge=1, le=5)
    quote: Annotated[str, guided.Substring("a secret")]
    main: Part | None


def test_an_object_is_a_line_for_each_key():
    assert described(Report).splitlines() == [
        "A report.",
        "Answer in JSON with these keys:",
        "- stars (an integer, with no separators, at least 1, at most 5)",
        "- quote (string, an exact quotation)",
        "- main (object or null)",
        '  - title ("a" or "b"): Its name.',
        "  - parts (array of object, optional)",
        "    with the same keys as main",
    ]


@pytest.mark.parametrize(
    ("constraint", "words"),
    [
        (guided.JsonSchema(list[str]), "Answer in JSON, as array of string."),
        (guided.JsonSchema({"$ref": "#/$defs/a", "$defs": {"a": True}}), "Answer in JSON, as any."),
        (
            guided.JsonSchema(dict[Literal["a"], tuple[bool, str]]),
            'Answer in JSON, as object whose keys are "a" and whose values are '
            "[array of [true or false] and then string, at least 2 items, at most 2 items].",
        ),
        (guided.Choice(["a, b", "c"]), 'Answer with one of: "a, b", "c".'),
        (guided.Choice([" yes", " no"]), "Answer with one of: yes, no."),
        (guided.Regex(r"\d+"), r"Answer with text that matches this regular expression: \d+"),
        (
            guided.Repeat("id: " + guided.JsonSchema({"properties": {"a": {}}}), 1, None, "\n"),
            'Answer with 1 or more of this, with "\\n" between:\n'
            "- these parts, one after another:\n"
            '  - the text "id: "\n'
            "  - JSON: object:\n"
            "    - a (any, optional)",
        ),
    ],
)
def test_other_constraints(constraint, words):
    assert describe(constraint) == words


def test_every_format_has_a_spelling():
    assert {*FORMAT_NAMES, *extensions.BUILDERS} <= SPELLINGS.keys()


FILLED = {"YYYY-MM-DD": "2025-04-13", "HH:MM:SS": "15:45:00"}


@pytest.mark.parametrize(
    "schema",
    [
        *(datetime.date, datetime.time, datetime.datetime, pydantic.PastDatetime),
        *(pydantic.NaiveDatetime, pydantic.AwareDatetime),
        *({"type": "string", "format": each} for each in ("date", "time", "date-time")),
    ],
)
def test_a_moment_that_is_spelt_as_described_passes_the_mask(schema):
    words = described(schema)
    text = re.search("YYYY-MM-DD(THH:MM:SS)?|HH:MM:SS", words)[0]
    for placeholder, value in FILLED.items():
        text = text.replace(placeholder, value)
    assert accepts(guided.JsonSchema(schema), f'"{text}{"+02:00" * ("SS+HH:MM" in words)}"')


@pytest.mark.parametrize(
    "schema",
    [
        *(datetime.timedelta, fractions.Fraction, complex),
        *({"type": "string", "format": each} for each in ("duration", "relative-json-pointer")),
    ],
)
def test_a_form_that_is_filled_in_passes_the_mask(schema):
    forms = re.findall(r"(?:\w*<[a-z ]+>[\w/+]?)+", described(schema))
    texts = [re.sub("<.*?>", "2", each) for each in forms]
    assert texts and all(accepts(guided.JsonSchema(schema), f'"{each}"') for each in texts)


@pytest.mark.parametrize(
    ("type_", "words"),
    [
        (Annotated[decimal.Decimal, pydantic.Field(gt=0, max_digits=6)], "no separators, above 0."),
        (dict[int, datetime.date], "keys are [an integer, with no separators]"),
        (list[datetime.date | None], "YYYY-MM-DD"),
        (Annotated[str, pydantic.Field(pattern="^[A-Z]+$")], "matching ^[A-Z]+$"),
        (pydantic.HttpUrl, "begins with its scheme"),
        (uuid.UUID, "8-4-4-4-12"),
        (ipaddress.IPv4Network, "<address>/<prefix length>"),
        (pydantic.NameEmail, "in angle brackets"),
    ],
)
def test_a_type_is_described_as_it_is_enforced(type_, words):
    assert words in described(type_)


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"format": "date", "anyOf": [{"pattern": "^1"}, {"pattern": "^2"}]}, "YYYY-MM-DD"),
        ({"type": "integer", "anyOf": [{"minimum": 5}, {"maximum": 0}]}, "as an integer"),
        ({"type": "object", "required": ["city"]}, "- city (any)"),
        ({"allOf": [{"enum": ["a", "b"]}, {"enum": ["b"]}]}, 'as "b".'),
        ({"type": "number", "allOf": [{"type": "integer"}]}, "as an integer"),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, "above 0"),
        (
            {"properties": {"a": {}}, "additionalProperties": {"format": "date"}},
            "- any other key (a date",
        ),
        (pydantic.Json[pydantic.create_model("Lamp", watts=(int, ...))], "- watts"),
    ],
)
def test_keywords_are_read_together(schema, words):
    assert words in described(schema)


def test_each_option_has_its_own_words():
    options = [{"const": 1, "description": "urgent"}, {"const": 2, "title": "can wait"}]
    assert "1 (urgent) or 2 (can wait)" in described({"properties": {"level": {"oneOf": options}}})


def test_each_member_of_a_union_has_its_own_keys():
    cat = pydantic.create_model("Cat", __doc__="A cat.", lives=(bool, ...))
    dog = pydantic.create_model("Dog", __doc__="A dog.", breed=(str, ...))
    assert described(list[cat | dog]).splitlines()[1:] == [
        "either: A cat.",
        "- lives (true or false)",
        "or: A dog.",
        "- breed (string)",
    ]


def test_a_repeated_model_lists_its_keys_again():
    place = pydantic.create_model("Place", postcode=(str, ...))
    text = described(pydantic.create_model("Trip", origin=(place, ...), goal=(place, ...)))
    assert "postcode" in text.partition("- goal")[2]


def test_keys_are_listed_at_any_depth():
    model = pydantic.create_model("Line", sku=(str, ...))
    for key in "lines", "orders", "customers":
        model = pydantic.create_model(key.title(), **{key: (list[model] | None, None)})
    assert "sku" in described(model)
    links = {f"d{n}": {"properties": {"next": {"$ref": f"#/$defs/d{n + 1}"}}} for n in range(60)}
    assert "last" in described(
        {"$defs": links | {"d60": {"properties": {"last": {}}}}, **links["d0"]}
    )


def test_what_doubles_at_every_level_stays_short():
    def twice(number):
        reference = {"$ref": f"#/$defs/d{number + 1}"}
        return {"properties": {"a": {**reference}, "b": {"type": "array", "items": reference}}}

    levels = {f"d{n}": twice(n) for n in range(30)} | {"d30": {"properties": {"leaf": {}}}}
    text = described({"$defs": levels, "$ref": "#/$defs/d0"})
    assert "leaf" in text and len(text.splitlines()) < 300


LAMP = {"type": "object", "properties": {"watts": {"type": "integer"}}}


@pytest.mark.parametrize(
    ("schema", "documents"),
    [
        ({"$defs": {"Lamp": {"$id": "Lamp", **LAMP}}, "$ref": "Lamp"}, None),
        ({"$defs": {"a": {"$anchor": "lamp", **LAMP}}, "items": {"$ref": "#lamp"}}, None),
        ({"$defs": {"a": {"$dynamicAnchor": "lamp", **LAMP}}, "$dynamicRef": "#lamp"}, None),
        ({"$defs": {"a b": [LAMP]}, "$ref": "#/$defs/a%20b/0"}, None),
        ({"$ref": "a.json"}, {"a.json": {"$ref": "#/$defs/b", "$defs": {"b": LAMP}}}),
        ({"allOf": [{"properties": {"on": {}}}, LAMP]}, None),
        ({"if": {"required": ["on"]}, "then": LAMP}, None),
        ({"patternProperties": {"^l": LAMP}}, None),
    ],
)
def test_every_reference_that_the_mask_follows_is_described(schema, documents):
    assert "watts" in described(schema, documents=documents)


def test_a_lenient_schema_is_described_without_what_it_dropped():
    schema = {"properties": {"a": {"$ref": "#/nowhere"}, "b": {"required": 3, "anyOf": 4}}}
    assert described(schema, lenient=True).endswith("- a (any, optional)\n- b (any, optional)")
