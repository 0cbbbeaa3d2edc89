"""Every job gives the same results and errors on every engine, with SmolLM2 in float32.

The probabilities here are from whole forward passes of transformers, with no part of guided.
"""

import asyncio
import datetime
import importlib
import itertools
import os
from concurrent.futures import ThreadPoolExecutor

import pydantic
import pytest
from asks import MODEL

import guided

ENGINE = os.environ["GUIDED_TEST_ENGINE"].replace("_", ".")
OSLO, LIMA = "I live in Oslo, Norway.", "I live in Lima, Peru."
YEAR, LANDING = guided.Regex("[0-9]{4}"), "The Moon landing was in July "
COUNTING = {"prompts": "1, 2, 3,", "constraint": guided.Regex("( [0-9],){4}"), "raw": True}


class City(pydantic.BaseModel):
    name: str
    country: str


CITIES = [City(name="Oslo", country="Norway"), City(name="Lima", country="Peru")]


def get_weather(city: str) -> str:
    """Get the weather in a city."""


@pytest.fixture(scope="module")
def llm(tmp_path_factory):
    if ENGINE == "llama.cpp":
        driver = importlib.import_module("drive_llama_cpp")
        return guided.load(driver.source(tmp_path_factory.mktemp("gguf")))
    return guided.load(MODEL, dtype="float32")


def test_load_picks_the_engine_that_is_installed(llm):
    assert llm.engine == ENGINE


def test_a_type_gives_instances_in_order(llm):
    assert llm.generate([OSLO, LIMA], City) == CITIES
    assert llm.generate(OSLO, City.model_json_schema(), draft=False) == CITIES[0].model_dump()


def test_a_refused_output_is_replaced(llm):
    wanted, options = guided.Choice(["Oslo", "Lima"]), {"retries": 1, "check": "Lima".__eq__}
    assert llm.generate([OSLO, LIMA], wanted, **options) == ["Lima", "Lima"]


def test_a_batch_of_a_pattern_and_free_text(llm):
    prompts = [LANDING, "The capital of France is"]
    assert llm.generate(prompts, [YEAR, None], raw=True, stop=".") == ["1969", " Paris"]


def test_a_system_message_and_examples_are_followed(llm):
    wanted = guided.Regex("My name is (Tom|Anna)")
    for name in "Tom", "Anna":
        options = {"system": f"Your name is {name}.", "describe": False}
        assert llm.generate("What is your name?", wanted, **options) == f"My name is {name}"
    examples = [("Lima, Peru", City(name="LIMA", country="PERU"))]
    examples += [("Rome, Italy", City(name="ROME", country="ITALY"))]
    assert llm.generate("Paris, France", City, examples=examples).country == "FRANCE"


def test_a_stream_grows_to_the_result(llm):
    *partials, last = llm.stream(OSLO, City)
    assert last == CITIES[0] and len(partials) > 1
    assert all(len(str(a)) < len(str(b)) for a, b in itertools.pairwise(partials))


def test_labels_have_the_same_probabilities(llm):
    labels = [" Paris.", " Paris, France.", " Rome."]
    chances = llm.classify("The capital of France is", labels, raw=True)
    assert list(chances.values()) == pytest.approx([0.9833, 0.0158, 0.0009], abs=0.002)


def test_an_explanation_has_the_same_probabilities(llm):
    explanation = llm.explain("The capital of France is", guided.Choice([" Rome"]), raw=True)
    step = explanation.steps[0]
    assert (step.favourite.label, step.overruled_by) == ("' Paris'", "constraint")
    assert step.favourite.probability == pytest.approx(0.4693, abs=0.005)


def test_tools_give_calls_and_then_a_typed_answer(llm):
    chat = [{"role": "user", "content": "What is the weather in Oslo?"}]
    reply = llm.generate(chat, guided.Tools([get_weather], "get_weather", answer=City))
    assert [(each.name, each.arguments) for each in reply.calls] == [
        ("get_weather", {"city": "Oslo"})
    ]
    chat += [reply, reply.calls[0].result("Rain in Oslo, Norway.")]
    reply = llm.generate(chat, guided.Tools([get_weather], "none", answer=City))
    assert (reply.calls, reply.answer) == ([], CITIES[0])


def test_reasoning_comes_before_its_answer(llm):
    result = llm.generate("What is 2 + 2?", guided.Reasoning(int, max_tokens=8))
    assert result.reasoning and result.answer == 4


def test_a_seed_draws_the_same_tokens(llm):
    options = {"raw": True, "temperature": 2.0, "top_k": 8, "seed": 2}  # Seed 1 meets a near tie.
    assert llm.generate([LANDING] * 3, YEAR, **options) == ["5017", "1989", "1976"]


def test_threads_and_tasks_get_their_own_results(llm):
    async def main():
        texts = [each async for each in llm.astream(LANDING, YEAR, raw=True)]
        return texts[-1], await asyncio.gather(*(llm.agenerate(p, City) for p in (OSLO, LIMA)))

    assert asyncio.run(main()) == ("1969", CITIES)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda prompt: llm.generate(prompt, City), [OSLO, LIMA])) == CITIES


def test_a_limit_cuts_an_output_or_shapes_it(llm):
    with pytest.raises(guided.IncompleteOutputError, match="4 tokens: raise max_tokens") as caught:
        llm.generate(**COUNTING, max_tokens=4)
    assert caught.value.partial_text == " 4, "
    with pytest.warns(guided.BudgetWarning):
        wanted = {"constraint": guided.Regex(r"( [0-9],)* [0-9]\.")}
        assert llm.generate(**COUNTING | wanted, max_tokens=7, budget=True) == " 4, 5."


def test_each_failure_has_its_own_error_and_spoils_no_other_output(llm):
    class Refused(pydantic.RootModel[bool]):
        @pydantic.model_validator(mode="after")
        def refuse(self):
            raise ValueError("no")

    prompts = ["word " * 9000, LANDING, LANDING, LANDING]
    constraints = [YEAR, Refused, {"type": "nope"}, YEAR]
    *errors, year = llm.generate(prompts, constraints, raw=True, return_exceptions=True)
    kinds = [guided.GuidedError, guided.InvalidOutputError, guided.ConstraintError]
    assert all(map(isinstance, errors, kinds)) and year == "1969"
    assert "leaves no room for output" in str(errors[0])
    with pytest.raises(guided.GuidedError, match="use max_tokens"):
        llm.generate(LANDING, YEAR, max_new_tokens=5)


def test_a_source_that_is_missing_is_named(tmp_path):
    with pytest.raises(guided.GuidedError, match="nowhere"):
        guided.load(tmp_path / "nowhere", engine=ENGINE)


def test_extract_has_the_same_values_and_spans(llm):
    class Home(pydantic.BaseModel):
        city: str
        since: datetime.date | None = None
        phone: str | None = None

    examples = [("I live in Rome since 2 May 1999.", Home(city="Rome", since="1999-05-02"))]
    texts = ["I live in Oslo since 13/04/2021.", "I live in Lima."]
    oslo, lima = llm.extract(texts, Home, examples=examples)
    assert [oslo.value, lima.value] == [Home(city="Oslo", since="2021-04-13"), Home(city="Lima")]
    assert [each.span for each in oslo.fields.values()] == [(10, 14), (21, 31)]
    assert 0.2 < lima.fields["/city"].confidence < 0.99 and not lima.fields["/city"].was_forced
