"""Small constraints of the kinds that break other engines. The cases are model-written."""

import json
from functools import partial
from pathlib import Path

import pytest

import guided
from driving import accepts, llama3, masks_accept
from guided.grammar.constraint import ServedGrammar

KINDS = {
    "json_schema": partial(guided.JsonSchema, undeclared_keys=True),
    "regex": guided.Regex,
    "choice": guided.Choice,
    "lark": partial(guided.Grammar, syntax="lark"),
    "llguidance": partial(guided.Grammar, syntax="llguidance"),
    "structural_tag": guided.StructuralTag,
    "gbnf": partial(guided.Grammar, syntax="gbnf"),
}


def cases(name):
    lines = Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
    return [pytest.param(case, id=case["id"]) for case in map(json.loads, lines)]


@pytest.mark.parametrize("case", cases("pitfalls.jsonl"))
def test_case(case):
    check(KINDS[case["kind"]](case["constraint"]), case)


@pytest.mark.parametrize("case", cases("defaults.jsonl"))
def test_defaults(case):
    """A text to reject here may be valid, but harmful."""
    check(guided.JsonSchema(case["constraint"]), case)


@pytest.mark.parametrize("case", cases("dialects.jsonl"))
def test_dialects(case):
    makers = [KINDS[case["kind"]]]
    if case["kind"] in ("lark", "llguidance", "gbnf"):
        makers += [guided.Grammar, ServedGrammar]
    for make in makers:
        # Its tokens are given by their ids in Llama 3.
        check(make(case["constraint"]), case, only_llama="<[" in case["constraint"])


def check(constraint, case, only_llama=False):
    encoding, vocabulary = llama3()
    index = guided.compile(constraint, vocabulary)
    for text in case["accept"] + case["reject"]:
        expected = text in case["accept"]
        assert only_llama or accepts(constraint, text) == expected, text
        assert masks_accept(index, vocabulary, encoding.encode(text)) == expected, text
