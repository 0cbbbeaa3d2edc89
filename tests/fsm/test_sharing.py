"""The work that the engine must not do, counted rather than timed."""

import pytest

import guided
from driving import accepts, llama3, masks_accept
from guided.fsm.scan import strategies


@pytest.fixture
def sweeps(monkeypatch):
    made, sweep = [], strategies.sweep
    monkeypatch.setattr(strategies, "sweep", lambda *given: made.append(given) or sweep(*given))
    return made


def replay(constraint, text):
    encoding, vocabulary = llama3()
    assert masks_accept(guided.compile(constraint, vocabulary), vocabulary, encoding.encode(text))


def test_a_new_schema_reuses_the_scans_of_another(sweeps):
    def record(key):
        return guided.JsonSchema({"properties": {key: {"type": "string"}}, "required": [key]})

    replay(record("name"), '{"name": "Ada"}')
    sweeps.clear()
    replay(record("city"), '{"city": "Paris"}')
    assert sweeps == []


@pytest.mark.parametrize(
    ("constraint", "quote"),
    [
        (lambda most: guided.JsonSchema({"maxLength": most}), '"'),
        (lambda most: guided.Regex(f".{{0,{most}}}"), ""),
    ],
)
def test_a_count_costs_no_sweep_of_its_own(sweeps, constraint, quote):
    replay(constraint(90), f"{quote}one two{quote}")
    sweeps.clear()
    replay(constraint(40), f"{quote}a few more words to count up to forty{quote}")
    assert sweeps == []


@pytest.mark.parametrize(
    "pattern",
    [r"(\w+ ){0,120}\w+", r"(\S+\s+){0,200}\S+", r'([^"\\]|\\.){0,500}', "(?!.*x).{0,300}"],
)
def test_nor_does_the_count_of_a_group_or_of_a_lookahead(sweeps, pattern):
    replay(guided.Regex(pattern), "one two three four")
    sweeps.clear()
    replay(guided.Regex(pattern), "one two three four " * 5 + "five")
    assert sweeps == []


def test_a_scan_that_counts_share_does_not_stop_the_counting():
    encoding, vocabulary = llama3()
    schema = {"type": "string", "pattern": "^( [a-z]+,){0,99}$"}
    wide = guided.JsonSchema({"type": "string", "pattern": "^([^,]*,){0,999}$"})
    for constraint, item, count in [(guided.JsonSchema(schema), " a,", 99), (wide, "),", 999)]:
        index = guided.compile(constraint, vocabulary)
        quote, tokens = encoding.encode('"'), encoding.encode(item)
        assert masks_accept(index, vocabulary, quote + tokens * count + quote)
        assert not masks_accept(index, vocabulary, quote + tokens * (count + 1) + quote)


def test_a_long_run_of_optional_pieces_does_not_exhaust_the_stack():
    assert accepts(guided.Regex("a*b*" * 300), "ab")


def test_ambiguity_does_not_multiply_within_a_token():
    tokens = [*(bytes([byte]) for byte in range(256)), b"[" * 40, b"]" * 40, None]
    vocabulary = guided.Vocabulary(tokens, [258])
    arrays = [{"type": "array", "items": {"$ref": "#"}, "maxItems": most} for most in (2, 3, 4)]
    index = guided.compile(guided.JsonSchema({"anyOf": arrays}), vocabulary)
    assert masks_accept(index, vocabulary, [256, 257])


def test_an_exponential_automaton_is_built_only_where_it_is_visited():
    replay(guided.Regex("(a|b)*a(a|b){20}"), "bba" + "ab" * 10)
