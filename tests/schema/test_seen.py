"""The indexed record of a container's keys and items, against a plain list."""

import json
import random
from decimal import Decimal

import pytest

from driving import advances_over
from guided import JsonSchema
from guided.schema.algebra.prefix_index import Texts, rests_after
from guided.schema.json.seen import Seen


def test_every_fork_answers_as_a_list_would():
    rng = random.Random(0)
    forks = [(None, [])]
    for number in range(600):
        seen, values = rng.choice(forks) if number % 150 == 149 else forks[-1]
        value = Decimal(number) if number % 7 == 0 else f"{rng.choice('aé😀')}{number}"
        forks.append((Seen(value, seen), [value, *values]))
        for seen, values in (forks[-1], rng.choice(forks[1:])):
            assert list(seen) == values
            assert (value in seen) == (value in values)
            assert values[-1] in seen
            texts = [each for each in values if isinstance(each, str)]
            for prefix in ("", "a", "é1", str(value)):
                assert sorted(seen.texts_after(prefix)) == sorted(rests_after(prefix, texts))


def test_many_texts_are_found_by_prefix():
    texts = Texts([*map(str, range(100)), "", "\U0010ffff", "\U0010ffff\U0010ffff"])
    assert texts.after("9") == ["", *"0123456789"]
    assert texts.after("\U0010ffff") == ["", "\U0010ffff"]
    assert texts.after("x") == []


@pytest.mark.parametrize("repeated", [0, 31, 64, 79])
def test_a_repeat_is_refused_however_far_back(repeated):
    names = [f"n{number}" for number in range(80)]
    members = ",".join(f'"{name}":0' for name in names)
    assert advances_over(JsonSchema({"type": "object"}), f'{{{members},"new":0}}')
    assert not advances_over(JsonSchema({"type": "object"}), f'{{{members},"n{repeated}":0}}')
    unique = JsonSchema({"type": "array", "items": {"type": "string"}, "uniqueItems": True})
    assert advances_over(unique, json.dumps([*names, "new"]))
    assert not advances_over(unique, json.dumps([*names, names[repeated]]))
