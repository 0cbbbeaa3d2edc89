"""How a model is leant towards the text, and where it is left alone."""

from typing import Literal

import pydantic
import pytest

import guided
from scripted_backend import Said, extracted, scripted

TEXT = "Zoé Martin wants eight pens and a mug."


class Wish(pydantic.BaseModel):
    things: list[str]
    who: str


def optional(kind=str):
    return pydantic.create_model("Record", count=(kind | None, None))


@pytest.mark.parametrize("favourite", ['"lots"', "null"])
def test_a_likely_quotation_is_taken_with_its_own_probability(favourite):
    found = extracted(TEXT, optional(), {"count": Said({favourite: 0.6, '"eight"': 0.4})})
    assert found.value.count == "eight"
    assert found.fields["/count"].confidence == pytest.approx(0.4, abs=1e-3)
    assert not found.fields["/count"].was_forced


def test_an_unlikely_quotation_does_not_hide_an_invention():
    found = extracted(TEXT, optional(), {"count": Said({'"lots"': 0.97, '"eight"': 0.03})})
    assert found.value.count is None
    assert found.dropped["/count"].value == "lots"


@pytest.mark.parametrize(
    "schema", [optional(guided.Inferred[str]), pydantic.create_model("Record", count=(str, ...))]
)
def test_a_value_that_stays_anyway_is_the_models_own(schema):
    found = extracted(TEXT, schema, {"count": Said({'"lots"': 0.6, '"eight"': 0.4})})
    assert found.value.count == "lots"


def test_a_string_gets_its_accents_back_and_keeps_its_case():
    found = extracted(TEXT, Wish, {"things": ["Pens"], "who": "Zoe Martin"})
    assert found.value == Wish(things=["Pens"], who="Zoé Martin")
    assert found.fields["/who"].value == "Zoé Martin"


@pytest.mark.parametrize("junk", [["mug"] * 40, [f"x{n}" for n in range(40)]])
def test_a_list_of_inventions_or_repeats_is_closed(junk):
    found = extracted(TEXT, Wish, {"things": ["pens", "mug", *junk], "who": "Zoé Martin"})
    assert found.value.things == ["pens", "mug"]
    assert [each.value for each in found.dropped.values()] == junk[:4]


def test_a_list_goes_on_past_fewer_inventions_and_past_inferred_items():
    things = ["x", "y", "z", "pens", "x", "y", "z", "mug"]
    assert extracted(TEXT, list[str], {"items": things}).value == ["pens", "mug"]
    assert extracted(TEXT, guided.Inferred[list[str]], {"items": things}).value == things


def test_a_list_is_not_closed_before_its_least_length():
    schema = {"type": "array", "items": {"type": "string"}, "minItems": 6}
    assert extracted(TEXT, schema, {"items": list("uvwxyzq")}).value == list("uvwxyz")


def test_only_a_list_makes_the_pieces_small():
    text, counts = "Nothing happened here. " * 150, []
    for schema in optional(), Wish:
        llm, backend = scripted({"things": [], "who": "x"}, context=20_000)
        llm.extract(text, schema)
        counts.append(len(backend.prompts))
    assert counts[0] == 1 < counts[1]


class Order(pydantic.BaseModel):
    thing: str
    who: str


class Orders(pydantic.BaseModel):
    orders: list[Order] = []


@pytest.mark.parametrize(("who", "count"), [("Zoé Martin", 1), ("Kim", 0)])
def test_a_likely_item_is_taken_for_an_empty_list_unless_half_of_it_is_invented(who, count):
    item = f'[{{"thing": "pens", "who": "{who}"}}]'
    found = extracted(TEXT, Orders, {"orders": Said({"[]": 0.6, item: 0.4})})
    assert found.value.orders == [Order(thing="pens", who=who)] * count
    assert len(found.dropped) == 2 - 2 * count


def test_an_option_that_only_the_mask_chose_is_dropped():
    schema = optional(Literal["few", "many"])
    found = extracted(TEXT, schema, {"count": Said({'"8"': 0.95, '"few"': 0.05})})
    assert found.value.count is None
    assert found.dropped["/count"].was_forced


def test_the_model_is_asked_for_an_inferred_string_in_its_own_words():
    llm, backend = scripted({"count": "lots"})
    llm.extract(TEXT, optional(guided.Inferred[str]))
    assert "in your own words" in backend.prompts[0]
