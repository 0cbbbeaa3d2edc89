"""Small constraints of the kinds that break other engines. The cases are model-written."""

import json
from functools import partial
from pathlib import Path

import pytest

import guided
from driving import accepts, llama3, masks_accept

KINDS = {
    "json_schema": guided.JsonSchema,
    "regex": guided.Regex,
    "choice": guided.Choice,
    "lark": partial(guided.Grammar, syntax="lark"),
    "gbnf": partial(guided.Grammar, syntax="gbnf"),
}
LINES = Path(__file__).with_name("pitfalls.jsonl").read_text(encoding="utf-8").splitlines()
CASES = [case for case in map(json.loads, LINES) if case["kind"] in KINDS]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case(case):
    constraint = KINDS[case["kind"]](case["constraint"])
    encoding, vocabulary = llama3()
    index = guided.compile(constraint, vocabulary)
    for text in case["accept"] + case["reject"]:
        expected = text in case["accept"]
        assert accepts(constraint, text) == expected, text
        assert masks_accept(index, vocabulary, encoding.encode(text)) == expected, text
