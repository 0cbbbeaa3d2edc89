"""Pointers, confidences and what is dropped, for a model whose answers are known."""

import datetime
import math
from decimal import Decimal
from typing import Annotated, Literal

import pydantic
import pytest

import guided
from scripted_backend import Said, extracted, random_model
from toy_backend import small_tokenizer

S, N = {"type": "string"}, {"type": "number"}
TEXT = "Ada met Bo in Oslo, and paid 12 crowns."


def record(required=(), **keys):
    return {"type": "object", "properties": keys, "required": list(required)}


def array(items=S, **more):
    return {"type": "array", "items": items, **more}


def values(fields):
    return {name: field.value for name, field in fields.items()}


def doubted(word, chance):
    """It is the favourite, and the rest goes to words that are nowhere in a text."""
    others = {f'"{letter}q"': (1 - chance) / 20 for letter in "cdefghjklmpqrstuvwxy"}
    return Said({f'"{word}"': chance, **others})


class Person(pydantic.BaseModel):
    name: str
    town: str | None = None


def test_pointers_reach_any_depth_and_any_key():
    inner = record(["~0", ""], **{"~0": array(array()), "": N, "none": array()})
    schema = record(**{"a/b": array(inner), 'é "%41"': S})
    data = {"a/b": [{"~0": [["Ada", "Bo"]], "": 12, "none": []}], 'é "%41"': "Oslo"}
    found = extracted(TEXT, schema, data)
    assert found.value == data and not found.dropped
    assert {name: each.span and TEXT[slice(*each.span)] for name, each in found.fields.items()} == {
        "/a~1b/0/~00/0/0": "Ada",
        "/a~1b/0/~00/0/1": "Bo",
        "/a~1b/0/": "12",
        "/a~1b/0/none": None,
        '/é "%41"': "Oslo",
    }


@pytest.mark.parametrize("value", [12, False])
def test_a_schema_with_no_type_may_give_a_scalar(value):
    schema = {"properties": {"a": S}, "enum": [1, 12, False]}
    found = extracted(TEXT, schema, Said({f"{str(value).lower()}\n": 1}))
    assert repr(found.value) == repr(value)


def test_a_bare_value_has_the_empty_pointer():
    found = extracted(TEXT, int, {"answer": 12})
    assert (found.value, values(found.fields)) == (12, {"": 12})


@pytest.mark.parametrize(
    ("schema", "said", "confidence"),
    [
        (S, {'"Ada"': 0.7, '"Bo"': 0.2, "null": 0.1}, 0.7),
        (S, {'"Ada"': 0.5, '"ada"': 0.3, '"Bo"': 0.2}, 0.8),  # Case is no other choice.
        (S, {'"Ada"': 0.6, '"Ada met"': 0.4}, 0.6),
        (S, {'"Kim"': 0.9, '"Bo"': 0.1}, 0.009),
        (N, {"12": 0.6, "125": 0.3, "7": 0.1}, 0.6),
        (N, {"12": 0.6, "12\n": 0.4}, 1),
        ({"type": "boolean"}, {"true": 0.55, "false": 0.45}, 0.55),
    ],
)
def test_confidence_is_the_probability_before_the_mask(schema, said, confidence):
    field = extracted(TEXT, record("a", a=schema), {"a": Said(said)}).fields["/a"]
    assert field.confidence == pytest.approx(confidence, abs=1e-4) and not field.was_forced


def test_a_line_break_is_no_vote_for_a_number():
    turn = Said({'{"a": 12}': 0.4, '{"a":\n': 0.35, '{"a":null}': 0.25})
    field = extracted(TEXT, record("a", a=N), turn).fields["/a"]
    assert field.confidence == pytest.approx(0.4 / 0.65)


def test_a_value_that_the_mask_chose_was_forced():
    schema = record("ab", a={"enum": ["Ada", "Bo"]}, b=S)
    found = extracted(TEXT, schema, {"a": Said({'"Kim"': 0.9, '"Bo"': 0.1}), "b": "Oslo"})
    forced, free = found.fields.values()
    assert (forced.value, forced.was_forced, free.was_forced) == ("Bo", True, False)
    assert forced.confidence == pytest.approx(0.1)


def test_an_item_that_only_the_schema_wanted_was_forced():
    items = Said({'["Ada"]': 0.9, '["Ada", "Bo"]': 0.1})
    found = extracted(TEXT, array(minItems=2), {"items": items})
    assert [(f.value, f.was_forced) for f in found.fields.values()] == [
        ("Ada", False),
        ("Bo", True),
    ]


@pytest.mark.parametrize("value", ["Kim", doubted("Oslo", 0.1)], ids=["not there", "doubted"])
def test_an_unsupported_value_goes_if_it_may(value):
    schema = record(["must", "nullable"], must=S, nullable={"type": ["string", "null"]}, may=S)
    for key, rest in [("must", {}), ("nullable", {"must": "Ada"}), ("may", {"must": "Ada"})]:
        found = extracted(TEXT, schema, {key: value, **rest})
        if key == "must":
            assert found.fields["/must"].confidence < 0.15 and not found.dropped
        else:
            assert found.value == {"must": "Ada", "nullable": None}
            assert list(found.dropped) == [f"/{key}"]


def test_min_confidence_moves_the_threshold():
    schema, script = record(a=S, b=S), {"a": doubted("Ada", 0.5), "b": "Kim"}
    kept = [list(extracted(TEXT, schema, script, min_confidence=n).value) for n in (0, None, 0.6)]
    assert kept == [["a", "b"], ["a"], []]


def test_the_likelier_of_two_values_keeps_their_words():
    schema = record(a=S, b=S)
    found = extracted(TEXT, schema, {"a": doubted("Oslo", 0.6), "b": doubted("Oslo", 0.9)})
    assert (found.value, values(found.dropped)) == ({"b": "Oslo"}, {"/a": "Oslo"})
    assert extracted(TEXT, schema, {"a": "Oslo", "b": "Oslo"}).value == {"a": "Oslo", "b": "Oslo"}


def test_a_repeated_item_needs_a_mention_of_its_own():
    found = extracted("Ada, Bo and Bo.", list[str], {"items": ["Ada", "Ada", "Kim", "Bo", "Bo"]})
    assert found.value == ["Ada", "Bo", "Bo"]
    assert values(found.dropped) == {"/3": "Ada", "/4": "Kim"}


def test_a_record_goes_whole_with_its_required_values():
    people = [{"name": "Kim", "town": "Oslo"}, {"name": "Bo", "town": "Rome"}]
    found = extracted(TEXT, list[Person], {"persons": people})
    assert found.value == [Person(name="Bo")]
    assert values(found.dropped) == {"/0/town": "Rome", "/1/name": "Kim", "/1/town": "Oslo"}


def test_nothing_here_is_an_answer():
    for person in None, {"name": "Kim"}:
        found = extracted(TEXT, Person | None, {"person": person})
        assert found.value is None and values(found.fields) == {"": None}
        assert values(found.dropped) == ({"/name": "Kim"} if person else {})
    found = extracted(TEXT, Person | None, {"person": {"name": "Ada", "town": "Oslo"}})
    assert found.value == Person(name="Ada", town="Oslo")
    assert extracted(TEXT, list[Person], {"persons": [{"name": "Kim"}]}).value == []


def test_what_the_schema_needs_stays_and_no_more():
    found = extracted(TEXT, array(minItems=2), {"items": [doubted("Zed", 0.5), "Kim", "Ada"]})
    assert (found.value, values(found.dropped)) == (["Kim", "Ada"], {"/2": "Zed"})
    schema = record(a=S, b=S, c=S, d=S) | {"dependentRequired": {"a": ["b"], "d": ["c"]}}
    script = {"a": "Ada", "b": "Kim", "c": doubted("Zed", 0.5), "d": "Lu"}
    assert extracted(TEXT, schema, script).value == {"a": "Ada", "b": "Kim"}


def test_validators_keep_what_they_need_and_lose_what_they_refuse():
    class Paid(pydantic.BaseModel):
        by: str | None = None
        to: str | None = None

        @pydantic.model_validator(mode="after")
        def both(self):
            assert self.to or not self.by
            return self

    def short(name):
        assert len(name) < 3
        return name

    assert extracted(TEXT, Paid, {"by": "Ada", "to": "Kim"}).value == Paid(by="Ada", to="Kim")
    names = list[Annotated[str, pydantic.AfterValidator(short)]]
    found = extracted(TEXT, names, {"items": ["Ada", "Bo", "Oslo"]})
    assert (found.value, values(found.dropped)) == (["Bo"], {"/1": "Ada", "/2": "Oslo"})


def test_a_required_key_that_only_seems_nullable_is_written():
    schema = record("a", a={"type": "string", "enum": ["Ada", None]}, b=S)
    assert extracted(TEXT, schema, {"a": None, "b": "Bo"}).value["a"] == "Ada"


class Ticket(pydantic.BaseModel):
    is_paid: bool | None = None
    tone: Literal["calm", "angry"] | None = None
    inside: guided.Inferred[str | None] = None
    outside: guided.Inferred[str] | None = None
    topics: guided.Inferred[list[str]] = []
    items: list[guided.Inferred[int]] = []
    who: guided.Inferred[Person] | None = None
    quoted: Person | None = None


def test_inferred_values_need_not_be_in_the_text():
    data = {"is_paid": True, "tone": "calm", "inside": "x", "outside": "y", "topics": ["money"]}
    data |= {"items": [2], "who": {"name": "Kim", "town": "Rome"}}
    found = extracted(TEXT, Ticket, data | {"quoted": {"name": "Kim"}})
    assert found.value == Ticket(**data) and list(found.dropped) == ["/quoted/name"]
    assert all(each.confidence > 0.99 for each in found.fields.values())


@pytest.mark.parametrize(
    "schema",
    [
        record(a=S | {"x-inferred": True}),
        {"type": "object", "patternProperties": {"^a$": {"enum": ["calm"]}}},
        record(a=S) | {"if": {"required": ["a"]}, "then": record(a={"enum": ["calm"]})},
    ],
)
def test_a_schema_says_what_is_inferred(schema):
    assert extracted(TEXT, schema, {"a": "calm"}).value == {"a": "calm"}


def test_inferred_prose_gets_the_mean_of_its_tokens():
    found = extracted(TEXT, guided.Inferred[str], {"answer": doubted("zz", 0.5)})
    assert found.fields[""].confidence == pytest.approx(0.5 ** (1 / 4))


def test_the_mark_changes_nothing_in_generate():
    llm, options = random_model(), {"describe": False, "max_tokens": 40, "budget": True}
    marked, plain = (llm.generate("Go.", each, **options) for each in (guided.Inferred[str], str))
    assert marked == plain


def converted(kind, said, text=None):
    """The model wants to write `said`, which the mask for `kind` forbids."""
    found = extracted(text or f"It says {said} here.", kind, {"answer": said})
    field = found.fields[""]
    return field.value, round(field.confidence, 2), [each.value for each in field.others]


@pytest.mark.parametrize(
    ("kind", "said", "value"),
    [
        (datetime.date, "13/04/2025", "2025-04-13"),
        (datetime.date, "04/13/25", "2025-04-13"),
        (datetime.date, "05.04.2025", "2025-04-05"),
        (datetime.date, "04/04/2025", "2025-04-04"),
        (datetime.date, "5 April 2025", "2025-04-05"),
        (datetime.time, "3:05 pm", "15:05:00"),
        (datetime.datetime, "13 April 2025, 3:05 pm", "2025-04-13T15:05:00"),
        (int, "$12,500", 12500),
        (int, "12.5k", 12500),
        (int, "twelve", 12),
        (float, "$12,500", 12500),
        (float, "12.500,25 €", 12500.25),
        (float, "-$40.50", -40.5),
        (Decimal, "$1,234,567,890,123,456,789,012,345,678.91", "1234567890123456789012345678.91"),
    ],
)
def test_what_the_model_says_without_a_mask_is_converted(kind, said, value):
    found = extracted(f"It says {said} here.", kind, {"answer": said})
    assert found.value == pydantic.TypeAdapter(kind).validate_python(value)
    field = found.fields[""]
    assert field.confidence > 0.99 and field.span and not field.was_forced and not field.others


@pytest.mark.parametrize("said", ["05/04/2025", "2025-05-04", "2025-04-05"])
def test_the_order_of_day_and_month_comes_from_the_text(said):
    for other, value in ("13/04/2025", "2025-04-05"), ("4/13/2025", "2025-05-04"):
        assert converted(datetime.date, said, f"Due 05/04/2025, sent {other}.") == (value, 1, [])
    for other in "", "version 1.2.10", "sort code 20-45-67", "13/04/2025 and 04/13/2025":
        value, confidence, others = converted(datetime.date, said, f"Due 05/04/2025, {other}.")
        assert confidence == 0.5 and {value, *others} == {"2025-04-05", "2025-05-04"}


def test_a_missing_year_is_that_of_the_other_dates():
    assert converted(datetime.date, "13 April", "Sent 1 March 2024, due 13 April.")[:2] == (
        "2024-04-13",
        1,
    )


@pytest.mark.parametrize(
    ("kind", "said", "text"),
    [
        (datetime.date, "13 April", "Pay $2000 by 13 April."),
        (datetime.date, "13 April", "Invoice 2019 is due on 13 April."),
        (datetime.date, "April 2025", None),
        (datetime.date, "31/02/2025", None),
        (datetime.date, "13/04/2025 or 14/04/2025", None),
        (int, "$12.75", None),
        (int, "10 to 20", None),
        (int, "13/04/2025", None),
        (float, "unknown", None),
    ],
)
def test_what_cannot_be_converted_is_doubted(kind, said, text):
    field = extracted(text or f"It says {said} here.", kind, {"answer": said}).fields[""]
    assert field.was_forced and field.confidence < 0.01


def test_a_second_answer_that_is_cut_short_by_its_mask_is_still_forced():
    field = extracted("It is 13 or 13/4.", int, {"answer": b"13/4"}).fields[""]
    assert field.was_forced and field.confidence < 0.01


def test_confidence_is_that_of_the_models_own_logits():
    """A random model's, for a flag, which has no other factor."""
    llm = random_model()
    backend, tokenizer = llm._engine.loop.backend, small_tokenizer()
    field = llm.extract(TEXT, record("a", a={"enum": [True, False]})).fields["/a"]
    tokens = max(backend.sequences.values(), key=len)
    word = tokenizer.encode(str(field.value).lower())
    start = max(n for n in range(len(tokens)) if tokens[n : n + len(word)] == word)
    expected = 1
    for place in range(start, start + len(word)):
        (row,) = type(backend)().score([(0, tokens[:place], [place - 1])]).tolist()
        chances = [math.exp(each) / sum(map(math.exp, row)) for each in row]
        own = tokenizer.decode(tokens[place]).lower()
        same = [n for n in range(len(row)) if tokenizer.decode(n).lower() == own]
        expected *= sum(chances[n] for n in same if n == tokens[place] or chances[n] > 0.002)
    assert field.confidence == pytest.approx(expected, rel=0.02, abs=0)
