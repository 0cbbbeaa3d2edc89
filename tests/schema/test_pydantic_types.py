"""Pydantic itself judges both directions: it takes what is written, and its dumps can be."""

import dataclasses
import enum
import ipaddress
import json
import pickle
import random
import re
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Literal

import pydantic as p
import pytest
from pydantic.json_schema import SkipJsonSchema

import guided
from driving import accepts, advances_over, random_walk, small_vocabulary, text_of
from guided.regex.derivatives import matches
from guided.schema.read.formats import find_format
from pydantic_cases import CASES, Colour, Point, of
from random_matches import mutated, random_match


def adapter_of(type_):
    return type_ if isinstance(type_, p.TypeAdapter) else p.TypeAdapter(type_)


def takes(adapter, text):
    try:
        adapter.validate_json(text)
    except p.ValidationError:
        return False
    return True


def walks(constraint, count):
    rng, vocabulary = random.Random(0), small_vocabulary()
    return [text_of(random_walk(constraint, vocabulary, rng), vocabulary) for _ in range(count)]


@pytest.mark.parametrize("name", CASES)
def test_a_type_gets_what_pydantic_takes(name):
    type_, valid, invalid = CASES[name]
    adapter, constraint = adapter_of(type_), guided.JsonSchema(type_)
    for value in valid + invalid:
        text = json.dumps(value, ensure_ascii=False)
        verdict = any(value is each for each in valid)
        assert (takes(adapter, text), advances_over(constraint, text)) == (verdict, verdict), text
    assert [text for text in walks(constraint, 3) if not takes(adapter, text)] == []


def a_zone(rng):
    return rng.choice([None, timezone.utc, timezone(timedelta(minutes=rng.choice([-480, 345])))])


def a_span(rng):
    unit = timedelta(**{rng.choice(["microseconds", "seconds", "minutes", "hours", "days"]): 1})
    return unit * rng.randint(-500, 500)


VALUES = {
    date: lambda rng: date(2024, 2, 28) + timedelta(rng.randint(-400, 400)),
    time: lambda rng: (datetime(2024, 1, 1, tzinfo=a_zone(rng)) + a_span(rng)).timetz(),
    datetime: lambda rng: datetime(2024, 1, 1, tzinfo=a_zone(rng)) + a_span(rng),
    timedelta: lambda rng: a_span(rng) + rng.choice([a_span(rng), timedelta(0)]),
    Decimal: lambda rng: Decimal(rng.randint(-120, 120)).scaleb(rng.randint(-9, 3)),
    Fraction: lambda rng: Fraction(rng.randint(-40, 40), rng.randint(1, 12)),
}


@pytest.mark.parametrize("kind", VALUES)
def test_a_dump_can_be_written_exactly_if_it_is_within_the_bounds(kind, rounds=4):
    rng, plain = random.Random(0), p.TypeAdapter(kind)
    for _ in range(rounds):
        values = [VALUES[kind](rng) for _ in range(25)]
        keys = [rng.choice(["gt", "ge"]), rng.choice(["lt", "le"])]
        for bounds in (values[:2], values[1::-1]):
            adapter = p.TypeAdapter(of(kind, **dict(zip(keys, bounds, strict=True))))
            texts = [plain.dump_json(value).decode() for value in values]
            if valid := [text for text in texts if takes(adapter, text)]:
                constraint = guided.JsonSchema(adapter)
                assert [text for text in texts if advances_over(constraint, text)] == valid, bounds


@pytest.mark.parametrize(
    "type_",
    [
        *[p.UUID1, p.UUID4, p.UUID7, p.AnyUrl, p.EmailStr, p.NameEmail, p.Base64Bytes],
        *[p.Base64UrlBytes, p.IPvAnyAddress, p.IPvAnyInterface, p.IPvAnyNetwork],
        *[ipaddress.IPv4Network, ipaddress.IPv6Interface, date, time, datetime, timedelta],
        *[CASES["ZoneInfo"][0], re.Pattern, Fraction, p.networks._BaseMultiHostUrl],
    ],
)
def test_the_formats_of_a_plain_schema_suit_pydantic(type_, count=40):
    adapter, rng = p.TypeAdapter(type_), random.Random(0)
    found = find_format(adapter.json_schema(mode="serialization")["format"])
    texts = [json.dumps(random_match(rng, found.term, 25)) for _ in range(count)]
    # Whether Punycode is valid cannot be told from its letters.
    assert [text for text in texts if not takes(adapter, text) and "xn--" not in text.lower()] == []


def test_a_format_outside_the_specification_is_never_a_reason_to_fail():
    with pytest.raises(guided.ConstraintError, match="no document satisfies"):
        guided.JsonSchema({"type": "string", "not": {"format": "uuid4"}})


@pytest.mark.parametrize("kind", [ipaddress.IPv4Network, ipaddress.IPv6Network])
def test_networks_agree_with_the_standard_library(kind, count=25):
    rng, adapter = random.Random(0), p.TypeAdapter(kind)
    term, width = find_format(kind.__name__.lower()).term, kind(0).max_prefixlen
    for _ in range(count):
        sparse = sum(1 << rng.randrange(width) for _ in range(rng.randint(0, 6)))
        network = kind((sparse % 2**width, rng.randint(0, width)), strict=False)
        assert matches(term, str(network))
        assert matches(term, network.exploded)
        for text in (f"{network.network_address}/{rng.randint(0, width)}", str(network)):
            near = mutated(rng, text, "018f:")
            assert matches(term, text) == takes(adapter, json.dumps(text)), text
            assert not matches(term, near) or takes(adapter, json.dumps(near)), near


@pytest.mark.parametrize(
    "pattern",
    [
        *[r"^\w\W?$", r"^\d+\s?\D?$", r"^[^\W\d]\S$", r"^\p{Lu}\PL?$", r"a$", r"(?m)^b$", r"^.$"],
        *[r"(?i)^[i-k]ß?$", r"^a(?i)b|k$", r"(?i:[^k])\z", r"^a*+a$", r"^a{ 1, 2 }{2}$", r"^*b"],
        *[r"\ba\B", r"\<b\>", r"\b{start-half}a\b{end}", r"(?x)^[a b] \# \x{e9} # c", r"(?U)a+?b"],
        *[r"^[[:^alpha:]b]$", r"^[\w&&[^a]--\d]$", r"^[a-k~~b-z]$", r"^[]a-]$", r"^[--a]$"],
        *[r"^[:digit:]$", r"(?i)^[^\p{Ll}]$", r"(?P<a>a)(?<b>b)", r"(?s)^.\-$"],
    ],
)
def test_patterns_are_read_as_rust_reads_them(pattern):
    rng, type_ = random.Random(0), of(str, pattern=pattern)
    adapter, constraint = p.TypeAdapter(type_), guided.JsonSchema(type_)
    alphabet = "aaabbBkKiz1-]:# \n\r\x1c\x85é²٣ßẞİı\u212a\u0301"
    texts = ["".join(rng.choices(alphabet, k=rng.randint(1, 3))) for _ in range(150)]
    texts = [
        json.dumps(text, ensure_ascii=False)
        for text in [*texts, *alphabet, "aa", "ab", "a#é", "\n-"]
    ]
    valid = [text for text in texts if takes(adapter, text)]
    assert valid
    assert [text for text in texts if advances_over(constraint, text)] == valid


class Mutable(p.BaseModel):
    x: int


class Frozen(p.BaseModel, frozen=True):
    xs: list[int]


class Nest(p.BaseModel):
    inner: "Nest | None"


@pytest.mark.parametrize(
    ("type_", "cause"),
    [
        (p.FilePath, "file system"),
        (p.NewPath, "file system"),
        (p.ImportString, "can be imported"),
        (re.Pattern[bytes], "Pattern[str]"),
        (type[int], "a class"),
        (set[Mutable], "make it frozen"),
        (set[Frozen], "no hash"),
        (set[list[int]], "no hash"),
        (set[p.Json], "no hash"),
        (set[p.NameEmail], "no hash"),
        (of(int | float, multiple_of=0.1), "multiple_of on this type"),
        (p.conset(Decimal, min_length=2), "several ways"),
        (dict[tuple[int, int], int], "no tuple from a key"),
        (dict[Literal[1, 2], int], "does not read '1'"),
        (dict[enum.Enum("Plain", ["A"]), int], "does not read '1'"),
        (p.Json[Nest], "recursive"),
        (of(ipaddress.IPv4Address, gt=ipaddress.IPv4Address(1)), "gt on this type"),
        (of(p.Base64Str, pattern="a"), "once it is decoded"),
        (of(str, pattern=re.compile(r"(a)\1")), "backreferences"),
    ],
)
def test_what_cannot_be_enforced_is_refused_with_its_place(type_, cause):
    model = p.create_model("Model", field=(type_, ...))
    with pytest.raises(guided.ConstraintError, match=f"#/properties/field.*{re.escape(cause)}"):
        guided.JsonSchema(model)
    notes = guided.JsonSchema(model, lenient=True).notes
    assert any(note.message.startswith("ignored") and cause in note.message for note in notes)


@pytest.mark.parametrize(
    ("type_", "loss"),
    [
        (p.FutureDate, "by the clock"),
        (of(float, multiple_of=0.01), "8,388,607"),
        (Colour, "does not read '2020-01-01'"),
        (p.HttpUrl, "xn--"),
        (p.create_model("Model", secret=(SkipJsonSchema[int], ...)), "'secret' is left out"),
    ],
)
def test_narrowing_is_noted(type_, loss):
    assert any(loss in note.message for note in guided.JsonSchema(type_).notes)


def test_ordinary_types_have_no_notes():
    type_ = tuple[datetime, timedelta, Decimal, p.UUID4, p.SecretStr, dict[int, bytes], set[Point]]
    assert guided.JsonSchema(type_).notes == ()


def test_the_future_starts_soon():
    soon = datetime.now(timezone.utc) + timedelta(minutes=7)
    constraint = guided.JsonSchema(p.FutureDatetime)
    assert advances_over(constraint, f'"{soon.isoformat()}"')
    assert not advances_over(constraint, f'"{(soon - timedelta(minutes=6)).isoformat()}"')


def test_the_users_own_keywords_still_apply():
    extra = {"format": "ipv4", "maxLength": 7}
    constraint = guided.JsonSchema(of(str, pattern="^1", json_schema_extra=extra))
    texts = ['"1.2.3.4"', '"2.2.3.4"', '"1"', '"1.2.3.44"']
    assert [text for text in texts if accepts(constraint, text)] == texts[:1]
    assert accepts(
        guided.JsonSchema(Annotated[p.FilePath, p.WithJsonSchema({"const": "a"})]), '"a"'
    )


def test_a_local_type_pickles_and_compares_by_its_constraints():
    def constraint(year):
        fields = [("day", of(date, gt=date(year, 1, 1)))]
        return guided.JsonSchema(dataclasses.make_dataclass("Local", fields))

    copy = pickle.loads(pickle.dumps(constraint(2020)))
    assert copy == constraint(2020) != constraint(2021)
    assert accepts(copy, '{"day": "2020-01-02"}')
    assert not accepts(copy, '{"day": "2020-01-01"}')


def test_a_union_takes_the_keys_of_one_member():
    find, delete = p.create_model("Find", query=(int, ...)), p.create_model("Del", path=(int, ...))
    constraint = guided.JsonSchema(find | delete)
    assert accepts(constraint, '{"query": 1}') and accepts(constraint, '{"path": 1}')
    assert not accepts(constraint, '{"query": 1, "path": 1}')


@pytest.mark.parametrize("sign, bound", [("", {"lt": 1e17}), ("-", {"gt": -1e17})])
def test_an_integer_that_rounds_to_a_float_s_open_bound_is_not_written(sign, bound):
    type_ = Annotated[float, p.Field(**bound)]
    for digits in "99999999999999999", "99999999999999984":
        assert accepts(guided.JsonSchema(type_), sign + digits) == takes(
            adapter_of(type_), sign + digits
        )
