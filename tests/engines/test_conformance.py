"""What every engine must do, with SmolLM2, greedily."""

import json
import re

import jsonschema
import lark
import pytest
from asks import AMBIGUOUS, LIMITS, Answer, Ask

import guided

CITY = {
    "type": "object",
    "properties": {"city": {"enum": ["Paris", "Rome"]}, "big": {"type": "boolean"}},
    "required": ["city", "big"],
}
SUM = 'start: N "+" N\nN: /[0-9]/'
CALL = {
    "type": "tag",
    "begin": "<f>",
    "content": {"type": "json_schema", "json_schema": {"const": [1]}},
    "end": "</f>",
}


def is_city(text):
    jsonschema.validate(json.loads(text), CITY)
    return True


YEAR = Ask("The Moon landing was in July ", "regex", "[0-9]{4}")
CAPITAL = Ask("The capital of France is", "regex", " (Rome|Paris)")
CASES = {
    "schema": (Ask("France's capital, in JSON: ", "json", CITY), is_city),
    "regex": (YEAR, "1969".__eq__),
    "lark": (Ask("A sum: ", "grammar", SUM), lark.Lark(SUM).parse),
    "gbnf": (Ask("A sum: ", "grammar", 'root ::= [0-9] "+" [0-9]'), lark.Lark(SUM).parse),
    "tag": (
        Ask("Call: ", "tag", {"type": "structural_tag", "format": CALL}),
        re.compile(r"<f>\s*\[\s*1\s*\]\s*</f>").fullmatch,
    ),
    "beyond ASCII": (Ask("Say: ", "regex", "[éè]道🦊"), re.compile("[éè]道🦊").fullmatch),
}


@pytest.mark.parametrize("name", CASES)
def test_each_kind_of_constraint(engine, name):
    ask, is_valid = CASES[name]
    (answer,) = engine.run([ask])
    assert answer.ending == "stop" and is_valid(answer.text), answer


def test_a_batch_of_different_constraints(engine):
    asks, checks = zip(
        *[CASES[name] for name in ("beyond ASCII", "regex", "lark", "tag")], strict=True
    )
    for answer, is_valid in zip(engine.run(asks), checks, strict=True):
        assert answer.ending == "stop" and is_valid(answer.text), answer


def test_output_that_reaches_the_limit_says_so(engine):
    assert engine.run([Ask("Count: ", "regex", "7{30}", 4)]) == [Answer("7777", "length")]


def test_a_constraint_serves_a_second_prompt(engine):
    other = CAPITAL._replace(prompt="The capital of Italy is")
    assert [engine.run([ask])[0].text for ask in (CAPITAL, other, CAPITAL)] == [
        " Paris",
        " Rome",
        " Paris",
    ]


def test_a_malformed_constraint_is_refused_with_its_cause(engine):
    bad, good = engine.run([Ask("Hi", "regex", r"(a)\1"), YEAR])
    assert bad.ending == "error" and "backreferences" in bad.text
    assert good == Answer("1969")


def test_a_constraint_that_fails_midway_stops_only_its_own_output(engine):
    before = guided.set_limits(guided.Limits(**LIMITS))
    try:
        bad, good = engine.run([Ask("aaaa", "grammar", AMBIGUOUS), YEAR])
    finally:
        guided.set_limits(before)
    assert bad.ending == "error" and "partial_parses" in bad.text
    assert good == Answer("1969")
