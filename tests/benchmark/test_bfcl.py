"""The judge of `scripts/bench answers`."""

import json

import pytest

from benchmarks.answers.bfcl import find_fault, read_requests, to_json_schema

PARAMETERS = {
    "type": "dict",
    "properties": {
        "city": {"type": "string"},
        "days": {"type": "integer"},
        "price": {"type": "float", "optional": True},
        "stops": {"type": "tuple", "items": {"type": "string"}},
        "rates": {"type": "array", "items": {"type": "float"}},
        "type": {"type": "dict", "properties": {"class": {"type": "any"}}},
        "people": {"type": "array", "items": {"type": "dict"}},
        "unasked": {"type": "boolean"},
    },
    "required": ["city"],
}
ANSWER = {
    "city": ["New York, NY", "NYC"],
    "days": [1],
    "price": ["", 5.0],
    "stops": [["Rome", "Bern"], ""],
    "rates": [[1.0], ""],
    "type": [{"class": ["first"], "seat": ["", 3]}, ""],
    "people": [[{"name": ["Ada"]}], ""],
}


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({}, None),
        ({"city": "new-york ny"}, None),
        ({"city": "York"}, "wrong value for 'city'"),
        ({"city": None}, "missing key 'city'"),
        ({"days": None}, "missing key 'days'"),
        ({"days": 1.0}, "wrong value for 'days'"),
        ({"days": True}, "wrong value for 'days'"),
        ({"days_": 1}, "unexpected key 'days_'"),
        ({"unasked": True}, "unexpected key 'unasked'"),
        ({"price": 5}, None),
        ({"price": ""}, "wrong value for 'price'"),
        ({"price": 10**400}, "wrong value for 'price'"),
        ({"stops": ["ROME", "Bern"]}, None),
        ({"stops": []}, None),
        ({"stops": ["Bern", "Rome"]}, "wrong value for 'stops'"),
        ({"rates": [1.0]}, None),
        ({"rates": [1]}, "wrong value for 'rates'"),
        ({"type": {"class": "First"}}, None),
        ({"type": {"seat": 3}}, "wrong value for 'type'"),
        ({"type": {"class": "first", "meal": 1}}, "wrong value for 'type'"),
        ({"people": [{"name": "ada"}]}, None),
        ({"people": [{"name": "Ada"}] * 2}, "wrong value for 'people'"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_verdicts(change, fault):
    changed = {"city": "NYC", "days": 1} | change
    arguments = {key: value for key, value in changed.items() if value is not None}
    assert find_fault(json.dumps(arguments), PARAMETERS, ANSWER) == fault


@pytest.mark.parametrize(("text", "fault"), [('{"city": "NY', "not JSON"), ("[]", "not an object")])
def test_text_that_holds_no_arguments(text, fault):
    assert find_fault(text, PARAMETERS, ANSWER) == fault


def test_type_names_become_json_schemas():
    schema = to_json_schema(PARAMETERS)
    members = schema["properties"]
    assert (schema["type"], schema["required"]) == ("object", ["city"])
    assert members["price"] == {"type": "number"}
    assert members["stops"] == {"type": "array", "items": {"type": "string"}}
    assert members["rates"]["items"] == {"type": "number"}
    assert members["type"] == {"type": "object", "properties": {"class": {}}}


@pytest.mark.parametrize("others", [[], ["cancel", "pay"]])
def test_a_request_is_read_with_its_answer_and_the_function_that_is_right(tmp_path, others):
    offered = [{"name": name, "parameters": PARAMETERS} for name in [*others, "book"]]
    request = {"id": "a", "question": [[{"role": "user", "content": "Go"}]], "function": offered}
    answers = [{"id": name, "ground_truth": [{"book": {"city": [name]}}]} for name in "ba"]
    (tmp_path / "possible_answer").mkdir()
    for folder, rows in ((tmp_path, [request]), (tmp_path / "possible_answer", answers)):
        (folder / "BFCL_v4_simple_python.json").write_text("\n".join(map(json.dumps, rows)))
    assert read_requests(tmp_path) == [("a", "Go", offered[-1], {"city": ["a"]}, tuple(offered))]
