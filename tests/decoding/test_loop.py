"""Drafts, shared prefixes and batches change what the model is fed, and nothing else."""

import itertools
import os
import random
import subprocess
import sys
import zlib

import pytest

import guided
from toy_backend import plain_greedy, small_tokenizer, toy_model

PERSON = guided.JsonSchema(
    {
        "properties": {
            "name": {"type": "string", "maxLength": 8},
            "age": {"type": "integer", "minimum": 0, "maximum": 120},
            "town": {"enum": ["Oslo", "Lisbon"]},
        },
        "type": "object",
        "required": ["name", "age", "town"],
    },
    whitespace=" ",
)
CONSTRAINTS = [
    PERSON,
    guided.Regex("(Ada is 36, ){2}[a-z]{3,9}"),
    guided.Regex("~{4}[0-9]~~"),
    guided.Choice(["yes", "no", "yes sir"]),
]
HEAD = "You sort the post of a large office, and never guess. " * 2


def length_of(text):
    return len(small_tokenizer().encode(text))


def random_prompts(rng, count):
    heads = ["", HEAD, HEAD + "Be brief. " * 5, "x y " * 200]
    return [rng.choice(heads) + f"Ada is {rng.randrange(5)}" for _ in range(count)]


@pytest.mark.parametrize("cache_tokens", [0, 150, 16_384])
@pytest.mark.parametrize(
    "kind",
    [
        {},
        {"max_sequences": 1},
        {"max_sequences": 2},
        {"max_sequences": 3, "is_recurrent": True},
        {"is_recurrent": True},
        {"capacity": 1000},
    ],
    ids=str,
)
def test_it_writes_what_the_plain_loop_does(kind, cache_tokens):
    rng, (llm, backend) = random.Random(cache_tokens), toy_model(cache_tokens, **kind)
    for count in 1, 7, 1, 12, 2:
        prompts = random_prompts(rng, count)
        constraints = [rng.choice(CONSTRAINTS) for _ in prompts]
        written = llm.generate(prompts, constraints, raw=True, batch_size=rng.choice([2, 5, 16]))
        assert written == list(map(plain_greedy, prompts, constraints))
        assert backend.held <= cache_tokens


def test_drafts_save_calls():
    calls = []
    for draft in False, True:
        llm, backend = toy_model()
        llm.generate([f"Ada is {n}" for n in range(9)], PERSON, raw=True, draft=draft, batch_size=1)
        calls.append(len(backend.calls))
    assert calls[1] < 0.8 * calls[0]


def test_the_model_is_not_asked_where_one_token_is_allowed():
    llm, backend = toy_model()
    assert llm.generate("Hi", guided.Regex("~~~"), raw=True) == "~~~" and not backend.calls
    llm.generate("Hi", guided.Regex("~~[0-2]~~[0-2]~~"), raw=True, draft=False)
    assert [len(feed.scored) for (feed,) in backend.calls] == [1, 1]


@pytest.mark.parametrize("batch_size", [1, 16])
def test_a_shared_prefix_is_computed_once(batch_size):
    llm, backend = toy_model()
    prompts = [f"{HEAD}{n}" for n in range(30)]
    llm.generate(prompts, guided.Regex("[0-9]"), raw=True, batch_size=batch_size)
    assert backend.fed <= length_of(HEAD) + sum(length_of(str(n)) for n in range(30))


def test_a_later_turn_feeds_only_what_is_new():
    llm, backend = toy_model()
    first = HEAD + llm.generate(HEAD, guided.Regex("[0-2]{9}"), raw=True, draft=False)
    backend.calls.clear()
    llm.generate(first + "~", guided.Regex("[0-9]"), raw=True)
    assert backend.fed == 2


def test_a_recurrent_state_is_kept_where_prompts_part():
    llm, backend = toy_model(is_recurrent=True)
    for number in range(9):
        llm.generate(f"{HEAD}{number}", guided.Regex("[0-9]"), raw=True)
    assert backend.fed == 2 * length_of(HEAD) + 9


def test_a_long_prompt_does_not_stall_a_running_output():
    llm, backend = toy_model()
    llm.generate(["a", "x y " * 600], guided.Regex("[0-9]{9}"), raw=True, draft=False)
    assert all(len(feeds) == 2 for feeds in backend.calls[:4])
    assert max(sum(len(feed.tokens) for feed in feeds) for feeds in backend.calls) < 520


def test_a_prompt_that_does_not_fit_fails_alone():
    llm, _ = toy_model(capacity=300)
    prompts, digit = ["a", "x y " * 200, "b"], guided.Regex("[0-9]{3}")
    first, error, last = llm.generate(prompts, digit, raw=True, return_exceptions=True)
    assert [first, last] == [plain_greedy(each, digit) for each in "ab"]
    assert isinstance(error, guided.GenerationError) and "out of memory" in str(error)


@pytest.mark.parametrize("stop", [KeyboardInterrupt, ZeroDivisionError])
@pytest.mark.parametrize("calls", [0, 1, 3, 30])
def test_after_an_exception_the_model_serves_again(stop, calls):
    def interrupt(feeds):
        if len(backend.calls) >= calls:
            backend.sequences.setdefault(feeds[0].sequence, []).append(9)  # a call half done
            raise stop

    llm, backend = toy_model()
    prompts = [f"{HEAD}{n}" for n in range(12)]
    expected, backend.before = [plain_greedy(each, PERSON) for each in prompts], interrupt
    with pytest.raises(stop) as caught:
        llm.generate(prompts, PERSON, raw=True, batch_size=3)
    kept = caught.value.outputs
    assert all(each in (None, right) for each, right in zip(kept, expected, strict=True))
    assert any(kept) == (calls == 30)
    backend.before = lambda feeds: None
    assert llm.generate(prompts, PERSON, raw=True) == expected


@pytest.mark.parametrize("max_sequences", [1, 64])
def test_ctrl_c_at_any_call_in_a_step_leaves_the_model_whole(max_sequences):
    def interrupt(frame, *_):
        code = frame.f_code  # Python ignores what a generator raises as it is freed.
        is_ours = "guided/decoding/" in code.co_filename and code.co_name != "<genexpr>"
        if is_ours and not next(countdown, 0):
            raise KeyboardInterrupt

    prompts, wanted = [f"{HEAD}1", f"{HEAD}2"], guided.Regex("[0-2]Ada is [0-2]")
    expected = [plain_greedy(each, wanted) for each in prompts]
    for calls in itertools.count():
        llm, backend = toy_model(cache_tokens=110, max_sequences=max_sequences)
        countdown = iter(range(calls, 0, -1))
        sys.settrace(interrupt)
        try:
            llm.generate(prompts, wanted, raw=True)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
        assert llm.generate(prompts, wanted, raw=True) == expected and backend.held <= 110
    assert calls > 200


def calls_of_a_program():
    llm, backend = toy_model()
    rng, keys = random.Random(0), ["name", "age", "town", "Ada", "Oslo", "user"]
    for _ in range(30):  # Each schema dies, and another takes its memory.
        members = {key: {"enum": [1, 2, "a", "b"]} for key in rng.sample(keys, 4)}
        wanted = guided.JsonSchema({"type": "object", "properties": members}, whitespace="")
        llm.generate(random_prompts(rng, 3), wanted, temperature=1, seed=3)
    return zlib.crc32(repr(backend.calls).encode())


@pytest.mark.slow
def test_the_same_program_makes_the_same_calls_on_every_run():
    program = f"import runpy; print(runpy.run_path({__file__!r})['calls_of_a_program']())"
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONHASHSEED": "random"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=variables)
    assert int(printed) == calls_of_a_program()
