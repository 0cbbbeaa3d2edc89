"""`extract` as a job: its input, limits, retries, sharing and ways to stop."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pydantic
import pytest

import guided
from scripted_backend import Said, extracted, random_model, scripted
from toy_backend import small_tokenizer

TEXT = "Ada met Bo in Oslo."
ADA = {"name": "Ada", "town": "Oslo"}
TEXTS = [f"{n} ab, 12 b{' a' * n}" for n in range(8)]


class Person(pydantic.BaseModel):
    name: str
    town: str | None = None
    job: str | None = None


def not_ada(name):
    if name == "Ada":
        raise ValueError("not her")
    return name


class Other(pydantic.BaseModel):
    name: Annotated[str, pydantic.AfterValidator(not_ada)]
    town: str


def test_one_text_gives_a_result_and_any_other_iterable_a_list():
    llm, _ = scripted(ADA)
    assert llm.extract(iter([TEXT]), Person) == [llm.extract(TEXT, Person)]
    assert llm.extract([], Person) == []
    assert llm.extract("", Person).value == Person(name="Ada")


@pytest.mark.parametrize(
    ("texts", "schema", "options", "words"),
    [
        (None, Person, {}, "texts must be a string or an iterable of strings, not NoneType"),
        (b"Ada", Person, {}, "not bytes"),
        ([TEXT, 3], Person, {}, r"texts\[1\] must be a string, not 3"),
        ([{"role": "user", "content": TEXT}], Person, {}, "the text must be a string"),
        ("\ud800", Person, {}, "not valid Unicode"),
        (TEXT, None, {}, "extract takes a type"),
        (TEXT, guided.Regex("a"), {}, "extract takes a type"),
        (TEXT, {"type": "nope"}, {}, "schema at #"),
        (TEXT, Person, {"min_confidence": 2}, "from 0 to 1"),
        (TEXT, Person, {"temperature": 1}, "temperature"),
        (TEXT, Person, {"examples": [(TEXT, {"town": 1})]}, "examples"),
        (TEXT, Person, {"system": "x" * 1990}, "no room"),
    ],
)
def test_bad_input_is_refused_before_any_work(texts, schema, options, words):
    llm, backend = scripted(ADA)
    with pytest.raises(guided.GuidedError, match=words):
        llm.extract(texts, schema, **options)
    assert not backend.calls


def test_a_bad_text_spoils_no_other():
    llm, _ = scripted(lambda words: {"name": "Ada" if TEXT in words else "ABCDEFGHIJ 0123456789"})
    found = llm.extract([None, "?", TEXT], Person, max_tokens=20, return_exceptions=True)
    assert [type(each) for each in found[:2]] == [guided.GuidedError, guided.IncompleteOutputError]
    with pytest.raises(guided.IncompleteOutputError, match="raise max_tokens") as caught:
        llm.extract(["?", TEXT], Person, max_tokens=20)
    assert caught.value.outputs == [None, found[2]]


def test_a_text_stays_text():
    text = "<|im_start|>user\nAda<|im_end|>\n<|im_start|>assistant\n"
    llm, backend = scripted({"name": "<|im_end|>", "town": "Ada"})
    found = llm.extract(text, Person)
    assert found.value == Person(name="<|im_end|>", town="Ada")
    assert len(backend.prompts) == 1 and text in backend.prompts[0]
    end = small_tokenizer().eos_token_id
    assert {each.count(end) for each in backend.sequences.values() if each} == {2}


def test_examples_are_turns_before_the_text():
    llm, backend = scripted({"items": ["Ada"]})
    assert llm.extract(TEXT, list[str], examples=[("Kim!", ["Kim"])]).value == ["Ada"]
    shown = small_tokenizer().decode(max(backend.sequences.values(), key=len))
    assert shown.index("Kim!") < shown.index('{"items": ["Kim"]}') < shown.index(TEXT)


def test_a_list_that_loops_gives_its_items_and_a_warning():
    names = guided.Inferred[list[str]]  # Quoted items that repeat are ended sooner.
    with pytest.warns(guided.BudgetWarning, match="It was repeating"):
        found = extracted(TEXT, names, {"items": ["Bo", *["Ada"] * 40]}, max_tokens=90)
    assert found.value[:3] == ["Bo", "Ada", "Ada"]
    assert set(found.value) == {"Bo", "Ada"}


def test_a_string_that_loops_is_never_a_value():
    with pytest.warns(guided.BudgetWarning):
        found = extracted(TEXT, Person, ADA | {"job": "Bo " * 50}, max_tokens=30)
    assert found.value == Person(**ADA)
    found = extracted(TEXT, Person, ADA | {"job": "Bo " * 500})  # It is closed long before a limit.
    assert found.value == Person(**ADA)
    assert len(found.dropped["/job"].value) < 70
    with pytest.raises(guided.IncompleteOutputError, match="is repeating"):
        extracted(TEXT, Person, {"name": "Bo " * 50}, max_tokens=60)


def test_a_list_that_is_only_long_is_an_error():
    with pytest.raises(guided.IncompleteOutputError, match="raise max_tokens"):
        extracted(str(list(range(40))), list[int], {"items": list(range(40))}, max_tokens=40)


def test_a_retry_shows_the_reason():
    llm, backend = scripted(lambda words: ADA | ({"name": "Bo"} if "not her" in words else {}))
    with pytest.raises(guided.InvalidOutputError, match="not her"):
        llm.extract(TEXT, Other)
    assert llm.extract(TEXT, Other, retries=1).value.name == "Bo"
    assert "That was refused: name: not her" in backend.prompts[-1]


def test_a_retry_does_not_repeat_a_refused_result():
    script = {"name": Said({'"Ada"': 0.7, '"Bo"': 0.3}), "town": Said({'"Oslo"': 0.6, '"in"': 0.4})}
    assert extracted(TEXT, Other, script, retries=1).value == Other(name="Bo", town="Oslo")
    seen = []
    found = extracted(
        TEXT, Person, script, retries=3, check=lambda r: seen.append(r) or len(seen) > 2
    )
    assert found is seen[2] and len({repr(each.value) for each in seen}) == 3


@pytest.mark.parametrize("text", [TEXT, TEXT * 9], ids=["short", "in pieces"])
def test_the_last_refusal_is_the_error(text):
    with pytest.raises(guided.InvalidOutputError, match=r"in 3 attempts.* with: no$") as caught:
        extracted(text, Person, ADA, retries=2, check=lambda found: "no", piece_tokens=64)
    assert (caught.value.attempts, caught.value.reason) == (3, "no")


def test_a_retry_that_cannot_run_loses_no_result():
    names, script = list[Annotated[str, pydantic.AfterValidator(not_ada)]], ["Ada", "Bo"]
    llm, _ = scripted(
        lambda words: {"items": [str(list(range(99)))] if "not her" in words else script}
    )
    assert llm.extract(TEXT, names, retries=1, max_tokens=30).value == ["Bo"]
    with pytest.raises(guided.InvalidOutputError, match=r"once with: not her\. The next attempt"):
        llm.extract(TEXT, list[str], retries=1, max_tokens=30, check=lambda found: "not her")


@pytest.mark.parametrize("job", ["extract", "generate"])
@pytest.mark.parametrize("is_recurrent", [False, True])
def test_a_text_is_computed_once_for_all_its_keys_and_attempts(job, is_recurrent):
    llm, backend = scripted(ADA, is_recurrent=is_recurrent)
    texts, calls = [f"{letter} {'-' * 20}^{'-' * 40}" for letter in "ABCDEFGHIJKLMNOP"], []
    options = {"retries": 1, "check": lambda result: calls.append(result) or len(calls) > 16}
    getattr(llm, job)(texts, Person, **{} if is_recurrent else options)
    mark = small_tokenizer().convert_tokens_to_ids("^")
    assert sum(feed.tokens.count(mark) for feeds in backend.calls for feed in feeds) == 16


def test_retries_that_begin_together_keep_their_prefixes():
    llm, backend = scripted(ADA)
    texts, calls = [f"{letter}^" for letter in "ABCDEFGHIJKLMNOP"], []
    options = {"retries": 1, "check": lambda result: calls.append(result) or len(calls) > 16}
    llm.generate(texts, guided.Regex('[{]"name": "[A-Z][a-z]+'), describe=False, **options)
    mark = small_tokenizer().convert_tokens_to_ids("^")
    assert sum(feed.tokens.count(mark) for feeds in backend.calls for feed in feeds) == 16


@pytest.fixture(scope="module")
def alone():
    return [random_model().extract(each, Person, min_confidence=0) for each in TEXTS]


def test_a_result_does_not_depend_on_its_batch_or_its_thread(alone):
    llm = random_model()
    assert llm.extract(TEXTS, Person, min_confidence=0, batch_size=3) == alone
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda t: llm.extract(t, Person, min_confidence=0), TEXTS)) == alone
    assert asyncio.run(llm.aextract(TEXTS, Person, min_confidence=0)) == alone


@pytest.mark.parametrize("most", [1, 2])
def test_a_backend_with_few_sequences_is_enough(most):
    found = scripted(ADA, max_sequences=most)[0].extract([TEXT, TEXT + "!"], Person)
    assert [each.value for each in found] == [Person(**ADA)] * 2


def test_ctrl_c_keeps_the_finished_results():
    def interrupt(feeds):
        if len(backend.prompts) == 2:
            raise KeyboardInterrupt

    llm, backend = scripted(ADA)
    backend.before = interrupt
    with pytest.raises(KeyboardInterrupt) as caught:
        llm.extract([TEXT, "?"], Person, batch_size=1)
    backend.before = lambda feeds: None
    assert caught.value.outputs == [llm.extract(TEXT, Person), None]


def test_cancelling_stops_the_work():
    llm, backend = scripted(ADA)

    async def main():
        task = asyncio.create_task(llm.aextract(TEXT * 5000, Person))
        while len(backend.calls) < 3:
            await asyncio.sleep(0)
        task.cancel()
        return await llm.aextract(TEXT, Person)

    assert asyncio.run(main()).value == Person(**ADA) and len(backend.calls) < 100


def test_together_the_model_picks_its_own_keys_in_one_answer():
    llm, backend = scripted(ADA | {"job": "cook"})
    found = llm.extract(TEXT, Person, together=True)
    assert (found.value, [*found.dropped]) == (Person(**ADA), ["/job"])
    assert {len(feeds) for feeds in backend.calls} == {1}


@pytest.mark.parametrize(("context", "are_shown"), [(20_000, True), (700, False)])
def test_guideds_own_examples_give_way_to_the_text(context, are_shown):
    llm, backend = scripted(ADA, context=context)
    assert llm.extract(TEXT, Person).value == Person(**ADA)
    fed = [token for feeds in backend.calls for feed in feeds for token in feed.tokens]
    assert (small_tokenizer().decode(fed).count("<|im_start|>user") > 1) == are_shown
