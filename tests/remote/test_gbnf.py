"""The grammar that a server is sent has the constraint's texts, as XGrammar and guided read it."""

import datetime
import functools
import json
import random
import re

import jsonschema
import pydantic
import pytest

import guided
from driving import allowed_array
from guided.composition.rest import accepts
from guided.remote.gbnf import gbnf_of
from random_patterns import all_texts, compile_as_guided_reads, random_pattern
from random_schemas import random_schema

PIECES = [bytes([each]) for each in range(256)]
BYTES = guided.Vocabulary([*PIECES, None], 256)


class Tree(pydantic.BaseModel):
    name: str = pydantic.Field(min_length=1, max_length=5)
    share: float = pydantic.Field(0, ge=0, le=1)
    born: datetime.date | None = None
    pair: tuple[int, bool] = (1, True)
    counts: dict[str, int] = {}
    children: list["Tree"] = pydantic.Field([], max_length=2)


def weather(city: str, days: int = 1):
    """The weather in a city."""


EXACT = {
    "pattern": guided.Regex(r"(?u)(?!.*__)\w{1,4}[^\x00-\xff]\\\"😀?"),
    "counted": guided.Regex(r"<[^>]{1,2000}>(ab){60}"),
    "choice": guided.Choice(["", 'a"\\', "é\n", "\x01"]),
    "composed": guided.Repeat(guided.Regex("a+") | "b", 2, 4, ", ") + guided.Until("</x>"),
    "lark": guided.Grammar('start: e\ne: e "+" t | t\nt: /[0-9]+/ | "(" e ")"\n%ignore " "'),
    "gbnf": guided.Grammar('root ::= "[" (root ("," root)*)? "]" | [a-c]{2,3}'),
}
NARROWED = {
    "type": guided.JsonSchema(Tree),
    "set": guided.JsonSchema({"items": {"enum": [1, "a"]}, "type": "array", "uniqueItems": True}),
    "spaces": guided.JsonSchema(list[tuple[int, str]], whitespace=""),
    "tools": guided.Tools([weather], answer=int),
    "style": guided.Tools([weather], "required", format="hermes"),
}


def texts_of(constraint, count, seed=0):
    """Random ones, which a budget brings to an end."""
    index, rng = guided.compile(constraint, BYTES), random.Random(seed)
    for _ in range(count):
        matcher, data = index.matcher(max_tokens=rng.choice([130, 200])), []
        while not matcher.is_finished:
            data.append(int(rng.choice(allowed_array(matcher, BYTES))))
            assert matcher.advance(data[-1])
        yield BYTES.decode(data)


@pytest.mark.parametrize("name", [*EXACT, *NARROWED])
def test_the_grammar_allows_nothing_else(name):
    constraint = (EXACT | NARROWED)[name]
    grammar = guided.Grammar(gbnf_of(constraint), "gbnf")
    assert all(accepts(constraint, each) for each in texts_of(grammar, 4))
    if name in EXACT:
        assert all(accepts(grammar, each) for each in texts_of(constraint, 4))


@pytest.mark.parametrize("name", EXACT)
def test_xgrammar_reads_it_in_the_same_way(name):
    testing = pytest.importorskip("xgrammar.testing")
    takes = functools.partial(testing._is_grammar_accept_string, gbnf_of(EXACT[name]))
    for text in texts_of(EXACT[name], 4):
        assert takes(text) and takes(text[1:]) == accepts(EXACT[name], text[1:])


def test_a_type_keeps_its_documents():
    leaf = Tree(name="é\n", share=0.25, born=datetime.date(2024, 2, 29), counts={"a": 1, "b": 2})
    grammar = guided.Grammar(gbnf_of(guided.JsonSchema(Tree)), "gbnf")
    tree = Tree(name="a", children=[leaf, leaf])
    for options in {}, {"indent": 2}, {"exclude_defaults": True}:
        assert accepts(grammar, tree.model_dump_json(**options))
    assert not accepts(grammar, tree.model_dump_json().replace("2024", "2023"))


def test_random_patterns_agree_with_re():
    rng, texts, count = random.Random(0), list(all_texts("ab\n", 3)), 0
    for _ in range(60):
        try:
            oracle = compile_as_guided_reads(pattern := random_pattern(rng))
            constraint = guided.Regex(pattern)
        except (re.error, guided.ConstraintError):
            continue
        grammar, count = guided.Grammar(gbnf_of(constraint), "gbnf"), count + 1
        assert [accepts(grammar, t) for t in texts] == [bool(oracle.fullmatch(t)) for t in texts]
    assert count > 30


@pytest.mark.slow
def test_random_schemas_agree_with_jsonschema():
    """But for those that say that a condition is left to the check of the output."""
    rng, count = random.Random(0), 0
    for _ in range(150):
        try:
            constraint = guided.JsonSchema(schema := random_schema(rng))
            text = gbnf_of(constraint, must_be_sound=True)
        except guided.ConstraintError:
            continue
        for each in texts_of(guided.Grammar(text, "gbnf"), 3):
            jsonschema.validate(json.loads(each), schema)
            count += 1
    assert count > 150
