"""Pieces and their merging, for a model that reads whatever it is shown without fault."""

import re
import time
from itertools import pairwise

import pydantic
import pytest

import guided
from guided.extraction.pieces import pieces_of
from scripted_backend import Said, extracted, scripted

FILLER = "and so on, " * 12
NAMES = [f"Z{a}{b}" for a in "abcd" for b in "efghij"]


class Line(pydantic.BaseModel):
    name: str
    count: int


class Order(pydantic.BaseModel):
    buyer: str
    seller: str
    total: int
    note: str | None = None
    is_late: bool = False
    gist: guided.Inferred[str] = ""


def first(pattern, words, otherwise=None):
    return next(iter(re.findall(pattern, words)), otherwise)


def lines(words):
    return {"lines": [{"name": a, "count": int(b)} for a, b in re.findall(r"(Z\w+) x(\d+)", words)]}


def names(words):
    return {"items": re.findall(r"Z\w+", words)}


@pytest.mark.parametrize(
    "text", ["a b. " * 300, "x" * 900, "ab\n\n" * 200, "語。" * 400, " " * 500]
)
def test_pieces_cover_the_text_and_overlap(text):
    spans = list(pieces_of(text, 64, lambda piece: len(piece.encode())))
    assert spans[0].start == 0 and spans[-1].end == len(text)
    assert all(a.start < b.start < a.end < b.end for a, b in pairwise(spans))
    assert all(len(text[slice(*each)].encode()) <= 64 for each in spans)


@pytest.mark.parametrize("size", [64, 90])
def test_each_item_comes_once_with_its_span_in_the_whole(size):
    text = "".join(f"{name} x{n % 3 + 1}\n" for n, name in enumerate(NAMES + NAMES[:2]))
    llm, backend = scripted(lines)
    found = llm.extract(text, list[Line], piece_tokens=size)
    assert len(backend.prompts) > 2 and not found.dropped
    assert [each.model_dump() for each in found.value] == lines(text)["lines"]
    starts = [found.fields[f"/{n}/name"].span.start for n in range(len(found.value))]
    assert starts == list(range(0, len(text), 7))


@pytest.mark.parametrize("shape", [list[str], set[str]])
def test_a_name_is_one_item_wherever_it_comes(shape):
    found = extracted(f"Zed {FILLER} Zoe {FILLER} Zed", shape, names, piece_tokens=64)
    assert sorted(found.value) == ["Zed", "Zoe"]
    assert [each.span.start for each in found.fields["/0"].others] == [len(found.text) - 3]


def test_items_past_the_most_are_dropped():
    schema = {"type": "array", "items": {"type": "string"}, "maxItems": 2}
    found = extracted(f"Zed {FILLER} Zoe {FILLER} Zia", schema, names, piece_tokens=64)
    assert found.value == ["Zed", "Zoe"] and found.dropped["/2"].value == "Zia"


@pytest.mark.parametrize("schema", [Order, Order | None], ids=["required", "nullable"])
def test_a_record_is_merged_key_by_key(schema):
    def script(words):
        order = {
            "buyer": first(r"buyer is (\w+)", words, "Nobody"),
            "seller": first(r"seller is (\w+)", words, "Noone"),
            "total": int(first(r"\$(\d+)", words, 7)),
            "note": first("fragile", words),
            "is_late": "overdue" in words,
            "gist": "start" if "buyer is" in words else "more",
        }
        return order if schema is Order else {"order": order}

    text = FILLER.join(["The buyer is Ada, ", "the seller is Bo, ", "fragile, overdue, ", "$40."])
    found = extracted(text, schema, script, piece_tokens=64)
    assert found.value == Order(
        buyer="Ada", seller="Bo", total=40, note="fragile", is_late=True, gist="start"
    )
    assert found.fields["/total"].span == (len(text) - 3, len(text) - 1)
    assert [each.value for each in found.fields["/buyer"].others] == ["Nobody"]


def test_pieces_without_the_record_add_nothing_doubtful():
    def unsure(text, chance):
        return Said({text: chance, '"q"': (1 - chance) / 2, '"r"': (1 - chance) / 2})

    def script(words):
        order = {"buyer": "Nobody", "seller": "Noone", "total": 7, "note": unsure('"on"', 0.4)}
        if "Ada" in words:
            order |= {"buyer": unsure('"Ada"', 0.8), "note": None}
        if "Bo" in words:
            order |= {"seller": unsure('"Bo"', 0.8), "note": None}
        return {"order": order} if "- order (" in words else order

    text = f"Ada {FILLER * 2} Bo"
    found = extracted(text, Order, script, piece_tokens=64)
    assert found.value == Order(buyer="Ada", seller="Bo", total=7)
    assert found.dropped["/note"].value == "on"
    found = extracted(text, Order | None, script, piece_tokens=64)
    assert found.value is None and found.dropped["/buyer"].value == "Ada"


def test_the_surest_reading_is_taken():
    def script(words):
        chance = 0.9 if "Zoe" in words else 0.6
        return {"answer": Said({f'"{first("Z..", words, "none")}"': chance, '"q"': 1 - chance})}

    field = extracted(f"Zed {FILLER} Zoe", str, script, piece_tokens=64).fields[""]
    assert (field.value, field.others[0].value) == ("Zoe", "Zed")


@pytest.mark.parametrize("is_list", [False, True])
def test_a_value_on_a_cut_comes_whole_and_once(is_list):
    def script(words):
        name = first(r"(?:(?:Blue|Fern|Inc) ?)+", words, "none").strip()
        parts.add(name)
        chance = 0.7 if name == whole else 0.9
        said = Said({f'"{name}"': chance, '"q"': 1 - chance})
        return {"items": [said] * (name != "none")} if is_list else {"answer": said}

    whole, parts = "Blue Fern Inc", set()
    llm, _ = scripted(script)
    texts = [f"{'x ' * n}{whole}{' x' * 60}" for n in range(40, 66, 2)]
    found = llm.extract(texts, list[str] if is_list else str, piece_tokens=128)
    assert {"Blue", "Fern Inc"} <= parts or {"Blue Fern", "Inc"} <= parts
    assert [each.value for each in found] == [[whole] if is_list else whole] * len(texts)


def test_values_that_are_not_valid_together_are_not_merged():
    keys = {"a": {"type": "string"}, "b": {"type": "string"}}
    schema = {"type": "object", "properties": keys, "oneOf": [{"required": [k]} for k in keys]}
    script = lambda words: {"a": "Zed"} if "Zed" in words else {"b": "Zoe"}  # noqa: E731
    found = extracted(f"Zed {FILLER} Zoe", schema, script, piece_tokens=64)
    assert found.value == {"a": "Zed"} and found.dropped["/b"].value == "Zoe"


@pytest.mark.slow
def test_time_is_in_proportion_to_length():
    def seconds(count):
        text = "".join(f"Zn{n} x{n % 9}\n{FILLER * 4}\n" for n in range(count))
        start = time.process_time()
        assert len(extracted(text, list[Line], lines).value) == count
        return time.process_time() - start

    seconds(5)
    assert seconds(1900) < 20 * seconds(190)  # a megabyte
