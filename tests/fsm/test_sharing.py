"""The work that the engine must not do, counted rather than timed."""

import pytest

import guided
from driving import llama3, masks_accept
from guided.fsm import scanner


@pytest.fixture
def sweeps(monkeypatch):
    made, sweep = [], scanner.Sweep
    monkeypatch.setattr(scanner, "Sweep", lambda *given: made.append(given) or sweep(*given))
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
    replay(constraint(100_000), f"{quote}one two{quote}")
    sweeps.clear()
    replay(constraint(40), f"{quote}a few more words to count up to forty{quote}")
    assert sweeps == []


def test_an_exponential_automaton_is_built_only_where_it_is_visited():
    replay(guided.Regex("(a|b)*a(a|b){20}"), "bba" + "ab" * 10)
