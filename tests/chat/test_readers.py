"""Results from whole and unfinished texts."""

import json
import pickle
import random

import pytest

import guided
from driving import accepts
from guided.chat.partial_json import PartialJson
from tool_cases import weather


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("", None),
        ("12", None),
        ('{"a', {}),
        ('{"a": 12', {}),
        ('{"a": 12, "b": tr', {"a": 12}),
        ('{"a": [1, {"b": "x\\', {"a": [1, {"b": "x"}]}),
        ('["a\\ud83e', ["a"]),
        ('["a\\ud83e\\udd8a', ["a🦊"]),
        ('[[], "]",', [[], "]"]),
    ],
)
def test_the_start_of_a_document(text, value):
    assert PartialJson().add(text) == value


def random_value(rng, depth):
    kind = rng.randrange(5 if depth else 3)
    if kind < 3:
        return ["".join(rng.choices('a"\\{[,: é🦊\n', k=3)), rng.uniform(-1e20, 1), None][kind]
    values = [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return values if kind == 3 else {f'"{n}}}': each for n, each in enumerate(values)}


def leads_to(start, whole):
    if isinstance(start, str):
        return whole.startswith(start)
    if isinstance(start, dict):
        return all(leads_to(value, whole[key]) for key, value in start.items())
    return all(map(leads_to, start, whole)) if isinstance(start, list) else start == whole


@pytest.mark.parametrize("seed", range(20))
def test_no_start_shows_a_value_that_the_whole_lacks(seed):
    rng = random.Random(seed)
    whole = [random_value(rng, 3) for _ in range(3)]
    text = json.dumps(whole, indent=rng.choice([None, 1]), ensure_ascii=seed % 2)
    *starts, last = map(PartialJson().add, text)
    assert all(leads_to(start, whole) for start in starts) and last == whole


def test_reasoning_is_also_a_plain_constraint():
    number = pickle.loads(pickle.dumps(guided.Reasoning(int)))
    text = "<think>\nSix sevens.\n</think>\n\n42"
    assert accepts(number, text) and not accepts(number, "42")
    assert number.parse(text) == guided.Reasoned("Six sevens.", 42)
    assert guided.Reasoning(guided.Choice(["\na"])).parse("</think>\n\na").answer == "\na"
    assert guided.Reasoning(guided.Tools([weather])).parse("Hm.</think>No.").answer.text == "No."
    with pytest.raises(guided.ConstraintError, match="not a whole output"):
        number.parse("42")


@pytest.mark.parametrize("arguments", [(None,), ("yes",), (guided.Reasoning(int),), (int, -1)])
def test_bad_reasoning_is_refused(arguments):
    with pytest.raises(guided.ConstraintError):
        guided.Reasoning(*arguments)
