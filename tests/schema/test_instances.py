"""An instance has all that the model wrote: each digit of a decimal, and the value of each key."""

import collections
import dataclasses
import json
import random
from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from uuid import UUID

import pydantic as p
import pytest
from typing_extensions import TypedDict

import guided
from driving import accepts, random_walk, small_vocabulary, text_of
from guided.errors import InvalidOutputError
from pydantic_cases import of

LONG = "12345678901234567890.123456789012345678900"
EXACT = Decimal(LONG)
ID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"


def read(type_, text):
    """The result for an output that the mask allows."""
    assert accepts(guided.JsonSchema(type_), text)
    return guided.Reasoning(type_).parse(f"So.</think>{text}").answer


class Price(p.BaseModel):
    kind: Literal["price"] = "price"
    amount: Decimal


class Weight(p.BaseModel):
    kind: Literal["weight"] = "weight"
    amount: float


class Tree(p.BaseModel):
    amount: Decimal = p.Field(validation_alias=p.AliasPath("sums", -1))
    children: list["Tree"] = []


class Row(TypedDict):
    amount: Decimal


class Pair(NamedTuple):
    rough: float
    amount: Decimal


@dataclasses.dataclass
class Line:
    amount: Decimal


class Extras(p.BaseModel, extra="allow"):
    __pydantic_extra__: dict[str, Decimal]


class Watched(p.BaseModel, strict=True):
    amount: Decimal
    day: date
    file: Path
    other: Any

    @p.field_validator("amount", mode="before")
    @classmethod
    def _is_a_number(cls, value, info):
        assert isinstance(value, float) and info.mode == "json"
        return value


TAGGED = Annotated[Weight | Price, p.Field(discriminator="kind")]
PLACES = [
    (Decimal, "@", EXACT),
    (Fraction, "@", Fraction(LONG)),
    (Decimal | None, "@", EXACT),
    (int | Decimal, "@", EXACT),
    (str | Decimal, "@", EXACT),
    (list[Decimal | str], "[@]", [EXACT]),
    (float | Decimal, "@", float(LONG)),
    (of(Decimal, gt=0, strict=True), "@", EXACT),
    (Annotated[Decimal, p.WithJsonSchema({"type": "number"})], "@", EXACT),
    (Annotated[Decimal, p.AfterValidator(str)], "@", LONG),
    (tuple[float, Decimal, Any], "[@,@,[@]]", (float(LONG), EXACT, [float(LONG)])),
    (tuple[Decimal, ...], "[1.0,1.00,@]", (Decimal("1.0"), Decimal("1.00"), EXACT)),
    (dict[str, frozenset[Decimal]], '{"a":[@]}', {"a": frozenset([EXACT])}),
    (Sequence[Decimal], "[@]", [EXACT]),
    (collections.deque[Decimal], "[@]", collections.deque([EXACT])),
    (collections.OrderedDict[int, Decimal], '{"1":@}', collections.OrderedDict({1: EXACT})),
    (Row, '{"amount":@}', {"amount": EXACT}),
    (Line, '{"amount":@}', Line(EXACT)),
    (Pair, "[@,@]", Pair(float(LONG), EXACT)),
    (Extras, '{"a":@}', Extras(a=EXACT)),
    (p.RootModel[list[Decimal]], "[@]", p.RootModel[list[Decimal]]([EXACT])),
    (p.Json[list[Decimal]], '"[@]"', [EXACT]),
    (Weight | Price, '{"kind":"price","amount":@}', Price(amount=EXACT)),
    (Weight | Price, '{"amount":@}', Weight(amount=float(LONG))),
    (
        list[TAGGED],
        '[{"kind":"price","amount":@},{"kind":"weight","amount":@}]',
        [Price(amount=EXACT), Weight(amount=float(LONG))],
    ),
    (
        Tree,
        '{"sums":[1.50],"children":[{"sums":[@]}]}',
        Tree(sums=["1.50"], children=[Tree(sums=[EXACT])]),
    ),
    (
        Watched,
        '{"amount":@,"day":"2020-01-02","file":"a","other":@}',
        Watched.model_construct(
            amount=EXACT, day=date(2020, 1, 2), file=Path("a"), other=float(LONG)
        ),
    ),
]


@pytest.mark.parametrize(("type_", "text", "expected"), PLACES)
def test_a_number_keeps_every_digit(type_, text, expected):
    found = read(type_, text.replace("@", LONG))
    assert found == expected and repr(found) == repr(expected) and type(found) is type(expected)


def test_an_ordinary_number_changes_no_other_field():
    assert read(tuple[Decimal | str, date | str], '[1.10,"2020-01-02"]')[1] == date(2020, 1, 2)


def test_a_tool_gets_every_digit():
    def pay(amount: Decimal): ...

    call = f'<tool_call>\n{{"name": "pay", "arguments": {{"amount": {LONG}}}}}\n</tool_call>'
    assert (
        str(guided.Tools([pay], format="hermes").parse(call).calls[0].arguments["amount"]) == LONG
    )


@pytest.mark.parametrize("kind", [Decimal, Fraction])
@pytest.mark.parametrize(
    "limits", [{"ge": 0, "le": 1}, {"gt": -1, "lt": 0}, {"ge": Decimal("0.1"), "le": 1000}]
)
def test_a_number_that_the_mask_allows_is_within_its_bounds_to_the_last_digit(kind, limits):
    type_, words, rng = of(kind, **limits), small_vocabulary(), random.Random(0)
    schema = guided.JsonSchema(type_)
    texts = [text_of(random_walk(schema, words, rng), words).decode() for _ in range(10)]
    texts += ["1." + "0" * 22 + "1", "0.0" + "9" * 22, "-1e-400", "-0.0", "1000." + "0" * 19 + "1"]
    texts += ["1.00000000000000000001e3", "9.99999999999999999999e-2"]
    for text in texts:
        if text[0] != '"' and accepts(schema, text):
            assert read(type_, text) == kind(text)


@pytest.mark.parametrize(
    ("type_", "one", "other"),
    [
        (dict[float, int], "1", "1.0"),
        (dict[float, int], "0.1", "0.10000000000000000001"),
        (dict[float, int] | list[int] | str, "1", "1.0"),
        (dict[Decimal, int], "2.5", "2.50"),
        (dict[Fraction, int], "1/2", "2/4"),
        (dict[UUID, int], ID, ID.upper()),
        (dict[datetime, int], "2020-01-01T12:00:00Z", "2020-01-01T13:00:00+01:00"),
        (dict[bool | int, int], "true", "1"),
        (dict[p.AnyUrl, int], "http://a.b", "http://a.b/"),
        (collections.OrderedDict[float, int] | None, "1", "1.0"),
        (p.TypeAdapter(dict[str, int], config={"str_to_lower": True}), "a", "A"),
    ],
)
def test_two_spellings_of_a_key_lose_no_value(type_, one, other):
    text = json.dumps({one: 1, other: 2})
    with pytest.raises(InvalidOutputError, match=f"keys '{one[:8]}.* and '{other[:8]}") as caught:
        read(type_, text)
    assert caught.value.text == text
    assert list(read(type_, json.dumps({one: 1, other: 1})).values()) == [1]


def test_the_place_of_such_keys_is_named():
    model = p.create_model("Rates", by_year=(list[dict[float, str]], ...))
    assert read(model, '{"by_year":[{"1":"a","1.50":"b"}]}').by_year == [{1: "a", 1.5: "b"}]
    with pytest.raises(InvalidOutputError, match="at #/by_year/1 "):
        read(model, '{"by_year":[{},{"1":"a","1.0":"b"}]}')


@pytest.mark.parametrize("type_", [dict[int, int], dict[bool, int], dict[date, int]])
def test_other_keys_have_one_spelling(type_):
    schema = guided.JsonSchema(type_)
    for key in "-0", "01", "+1", "1.0", "True", "yes", "2020-1-2", "2020-01-02T00:00:00":
        assert not accepts(schema, json.dumps({key: 1}))


def test_a_set_keeps_each_value():
    assert read(set[Decimal], '[1.5,"1.50",2.5]') == {Decimal("1.5"), Decimal("2.5")}
    assert len(read(set[Decimal], f'[{LONG},"{LONG}1"]')) == 2
    assert not accepts(guided.JsonSchema(set[float]), "[1,1.0]")


def test_a_count_of_keys_is_not_met_by_two_spellings():
    schema = guided.JsonSchema(of(dict[float, int], min_length=2))
    assert accepts(schema, '{"1.0":1,"-2.5":2}') and schema.notes
    for one, other in (
        ("1.0", "1"),
        ("1.5", "1.50"),
        ("0.0", "-0.0"),
        ("0.1", "0.1" + "0" * 19 + "1"),
    ):
        assert not accepts(schema, json.dumps({one: 1, other: 2}))
    for container in dict[int | float, int], set[int | bool]:
        with pytest.raises(guided.ConstraintError, match="spelt in several ways"):
            guided.JsonSchema(of(container, min_length=2))
