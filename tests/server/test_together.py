"""Requests share the loop, and none holds up another. Events order these tests, and no clock."""

import http.client
import itertools
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import openai
import pytest

import guided
from guided.decoding.generation import Generation
from guided.decoding.loop import Loop
from guided.decoding.paced import Pace, PacedGeneration
from guided.fsm.draft.guesses import Guesser
from guided.server import plans
from guided.util.work import STEP, Interrupted, check_work, metered
from safety_cases import limited
from served import eventually, serve
from toy_backend import Toy, plain_greedy

ENDLESS = {"prompt": "Ada", "guided_regex": "[a-z]{1000000}", "max_tokens": 10**6}
SLOW = "[a-k]{30}"


@pytest.fixture
def server():
    with serve(Toy(), max_queue=4) as served:
        yield served


def begin(server, **fields):
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    connection.request("POST", "/v1/completions", json.dumps(ENDLESS | fields))
    return closing(connection)


def text(server, pattern="[a-z]{30}", prompt="Ada", **fields):
    reply = server.complete(prompt, guided_regex=pattern, max_tokens=40, **fields)
    return reply["choices"][0]["text"]


def test_requests_share_model_calls_and_get_what_they_would_alone(server):
    prompts = ["Ada", "is", "from", "Oslo"]
    server.backend.before = lambda feeds: (
        server.backend.calls or eventually(lambda: server.queue() == 4)
    )
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(lambda each: text(server, prompt=each), prompts))
    assert found == [plain_greedy(each, guided.Regex("[a-z]{30}")) for each in prompts]
    assert max(map(len, server.backend.calls)) > 1


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_queue_refuses_and_a_hang_up_frees_its_place(server, stream):
    with begin(server, n=4, stream=stream):
        eventually(lambda: server.backend.calls)
        with pytest.raises(openai.RateLimitError, match="queue of 4 is full") as refusal:
            text(server)
        assert refusal.value.response.headers["retry-after"] == "1"
    eventually(lambda: server.queue() == 0)
    text(server)
    assert len(server.backend.calls[-1]) == 1


def test_a_slow_compile_holds_up_no_other_and_ends_with_its_client(server, monkeypatch):
    begun, ended, prepare = threading.Event(), threading.Event(), plans.prepare

    @metered("compile_seconds")
    def slowly(engine, request, settings):
        if request.reader.constraint == guided.Regex(SLOW):
            begun.set()
            try:
                while True:
                    check_work()
            finally:
                ended.set()
        return prepare(engine, request, settings)

    monkeypatch.setattr(plans, "prepare", slowly)
    with limited(compile_seconds=100.0):
        with begin(server, guided_regex=SLOW):
            assert begun.wait(30)
            assert len(text(server)) == 30 and not ended.is_set()
        assert ended.wait(30)


def test_work_that_cannot_pause_leaves_no_debt_for_other_requests():
    share = Pace(None, lambda: True).compiles
    share.note_ordinary()
    share.charge(10)  # as for a huge prompt
    assert not share.is_spent
    for _ in range(1000):
        share.charge(0.001)
    assert share.is_spent


@pytest.fixture
def stall(monkeypatch):
    """Makes a step of the pattern SLOW work until `over` is set, in the middle of its output."""
    append, begun, over = Generation._append, threading.Event(), threading.Event()

    @metered(STEP)
    def work():
        begun.set()
        while not over.is_set():
            check_work()

    def slowly(task, token):
        if task.output.limit.tokens == 39 and len(task.output.token_ids) == 5:
            work()
        append(task, token)

    monkeypatch.setattr(Generation, "_append", slowly)
    yield begun, over
    over.set()


def slow(server, **fields):
    return server.complete("Ada", guided_regex=SLOW, max_tokens=39, seed=1, temperature=1, **fields)


def test_a_slow_step_holds_up_no_other_and_changes_no_draw(server, stall):
    begun, over = stall
    with limited(step_seconds=100.0), ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(slow, server, logprobs=1)
        assert begun.wait(30)
        assert len(text(server)) == 30 and not waiting.done()
        over.set()
        (choice,), (again,) = waiting.result()["choices"], slow(server, logprobs=1)["choices"]
    assert choice == again and re.fullmatch(SLOW, choice["text"])


def test_a_step_that_is_called_off_among_the_guesses_takes_its_token_once(server, monkeypatch):
    learn, calls = Guesser.learn, itertools.count()

    def called_off(*arguments):
        if next(calls) == 5:
            raise Interrupted
        learn(*arguments)

    monkeypatch.setattr(Guesser, "learn", called_off)
    assert text(server) == plain_greedy("Ada", guided.Regex("[a-z]{30}")) and next(calls) > 5


def test_an_output_whose_first_guesses_are_slow_does_without_drafts(server, monkeypatch):
    @metered(STEP)
    def endless(*arguments):
        while True:
            check_work()

    expected = plain_greedy("Ada", guided.Regex("[a-z]{30}"))
    monkeypatch.setattr(Guesser, "start", endless)
    assert text(server) == expected


def test_an_output_that_ends_in_another_thread_is_not_fed_again(server, stall, monkeypatch):
    (begun, over), admit, ended = stall, Loop._admit, threading.Event()
    take_apart = PacedGeneration._take_apart

    def then_tell(task, logits):
        take_apart(task, logits)
        ended.set()

    def late(loop):  # between retiring tasks and scheduling them
        if any(row.task.sits_out for row in loop._rows):
            server.backend.calls.clear()
            over.set()
            assert ended.wait(30)
        admit(loop)

    monkeypatch.setattr(PacedGeneration, "_take_apart", then_tell)
    monkeypatch.setattr(Loop, "_admit", late)
    with limited(step_seconds=100.0):
        reply = server.complete("Ada", guided_regex="[~|^]{6}", max_tokens=39)
    assert begun.is_set() and reply["choices"][0]["finish_reason"] and not server.backend.calls


def test_a_limit_in_mid_output_ends_that_request_alone(server, stall):
    with limited(step_seconds=0.05), begin(server):
        with pytest.raises(openai.BadRequestError, match=r"Limits\.step_seconds"):
            slow(server)
        with begin(server, guided_regex=SLOW, max_tokens=39, stream=True) as connection:
            *chunks, error, end = connection.getresponse().read().strip().split(b"\n\n")
        assert b"Limits.step_seconds" in error and end == b"data: [DONE]"
        assert all(b'"finish_reason": null' in each for each in chunks)
        eventually(lambda: server.queue() == 1)


def test_a_shutdown_tells_the_clients_that_are_left(caplog):
    with ThreadPoolExecutor(2) as threads, ExitStack() as connections:
        with serve(Toy()) as server:
            begun = [
                connections.enter_context(begin(server, stream=each)) for each in (False, True)
            ]
            texts = threads.map(lambda each: each.getresponse().read(), begun)
            eventually(lambda: server.queue() == 2 and len(server.backend.calls) > 20)
        whole, stream = texts
    assert json.loads(whole)["error"]["message"] == "the server is shutting down"
    assert stream.endswith(b"data: " + whole + b"\n\n") and "Traceback" not in caplog.text


def test_a_fault_of_the_engine_is_a_500_that_gives_nothing_away(server, caplog):
    def fail(feeds):
        raise RuntimeError("a secret")

    server.backend.before, usual = fail, server.backend.before
    with pytest.raises(openai.InternalServerError) as failure:
        text(server)
    assert "a secret" in caplog.text and "a secret" not in str(failure.value)
    server.backend.before, score = usual, server.backend.score
    server.backend.score = lambda feeds: score(feeds) * float("nan")
    with pytest.raises(openai.InternalServerError, match="NaN"):
        text(server)
    server.backend.score = score
    assert len(text(server)) == 30
