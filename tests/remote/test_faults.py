"""A server that is busy, breaks off, dies or misbehaves."""

import asyncio
import itertools
import json
import socket
import threading
import time
import traceback

import pytest

import guided
from guided.cli import main
from guided.remote import connection
from mock_server import DROP, Status, mock_server, says

PERSON = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
KEY = "sk-secret-0123"


@pytest.fixture(autouse=True)
def quick_and_keyless(monkeypatch):
    monkeypatch.setattr(connection, "_FIRST_WAIT", 0.001)
    for name in "GUIDED_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL":
        monkeypatch.delenv(name, raising=False)


def prompt_of(body):
    return body["messages"][-1]["content"].split()[-1]


def test_passing_faults_are_tried_again():
    busy = Status(429, headers=[("Retry-After", "0.2")])
    with mock_server([Status(500), DROP, Status(503), busy, "fine"]) as server:
        llm, start = guided.load(server.url), time.monotonic()
        assert llm.generate("a") == "fine"
        assert time.monotonic() - start >= 0.2


@pytest.mark.parametrize(
    "reply",
    [
        Status(400, "bad"),
        {"choices": 3},
        {"choices": [{"finish_reason": "stop"}]},
        [],
        says("", "abort"),
        says(None, "tool_calls", tool_calls=[]),
    ],
)
def test_a_fault_of_one_prompt_is_its_own(reply):
    with mock_server(lambda body: reply if prompt_of(body) == "b" else "fine") as server:
        with pytest.raises(guided.ServerError) as raised:
            guided.load(server.url).generate(list("abc"), batch_size=1)
        assert raised.value.outputs == ["fine", None, "fine"] and len(server.bodies) == 3


@pytest.mark.parametrize("fault", [DROP, Status(503), Status(401)])
def test_a_server_that_goes_down_fails_once_and_loses_nothing(fault):
    with mock_server(lambda body: "fine" if int(prompt_of(body)) < 3 else fault) as server:
        llm = guided.load(server.url, max_retries=2)
        results = llm.generate(map(str, range(200)), batch_size=2, return_exceptions=True)
        assert results[:3] == ["fine"] * 3 and all(each.is_down for each in results[3:])
        assert len(server.bodies) <= 3 + 2 * 3


def test_a_server_that_goes_down_before_a_retry_is_not_the_prompts_fault():
    with mock_server(["{}", DROP]) as server, pytest.raises(guided.ServerError) as raised:
        guided.load(server.url, max_retries=0).generate("a", PERSON, retries=1)
    assert raised.value.is_down


def test_no_server_is_said_at_once():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(guided.ServerError, match="cannot be reached"):
            guided.load(f"http://127.0.0.1:{unused.getsockname()[1]}")


def test_a_silent_server_is_not_asked_again():
    with mock_server(lambda body: time.sleep(5)) as server:
        with pytest.raises(guided.ServerError, match="in time"):
            guided.load(server.url, timeout=0.5).generate("a")
        assert len(server.bodies) == 1


def test_requests_run_together_up_to_the_bound():
    barrier, running, counts = threading.Barrier(3, timeout=20), [], []

    def answer(body):
        running.append(body)
        counts.append(len(running))
        barrier.wait()
        running.pop()
        return prompt_of(body)

    async def ask(llm):
        return await asyncio.gather(*map(llm.agenerate, "abcdefghi"))

    with mock_server(answer) as server:
        assert guided.load(server.url).generate(list("abcdef"), batch_size=3) == list("abcdef")
        assert asyncio.run(ask(guided.load(server.url, concurrency=3))) == list("abcdefghi")
    assert max(counts) == 3


@pytest.mark.parametrize("owner", ["someone", "vllm", "sglang", "llamacpp"])
@pytest.mark.parametrize("text", ["Sure!", '{"name": 3}', '{"name": "A"', '{"name":"","a":1}', ""])
def test_a_server_that_ignores_the_schema_is_caught(owner, text):
    with mock_server(lambda body: list(text) if body.get("stream") else text, owner) as server:
        llm, shown = guided.load(server.url), []
        with pytest.raises(guided.InvalidOutputError, match="did not enforce"):
            llm.generate("a", PERSON)
        with pytest.raises(guided.InvalidOutputError, match="did not enforce"):
            shown.extend(llm.stream("a", PERSON))
        assert all(isinstance(each.get("name", ""), str) and "a" not in each for each in shown)


def test_such_an_output_may_be_asked_for_again():
    with mock_server(["Sure!", '{"name": "A"}']) as server:
        assert guided.load(server.url).generate("a", PERSON, retries=1) == {"name": "A"}
    *_, said, told = server.bodies[1]["messages"]
    assert said == {"role": "assistant", "content": "Sure!"} and "refused" in told["content"]


@pytest.mark.parametrize(("text", "wanted"), [('{"name": "A', PERSON), ("12", int), ("a", None)])
def test_an_output_at_the_limit_is_incomplete(text, wanted):
    with mock_server([says(text, "length")]) as server:
        with pytest.raises(guided.IncompleteOutputError, match="limit of 7") as raised:
            guided.load(server.url).generate("a", wanted, max_tokens=7)
        assert raised.value.partial_text == text


def test_stop_strings_hold_even_if_the_server_ignores_them():
    with mock_server(["a. b", list("a. b"), '{"name": "A']) as server:
        llm = guided.load(server.url)
        assert llm.generate("a", stop=". ") == list(llm.stream("a", stop=". "))[-1] == "a"
        with pytest.raises(guided.IncompleteOutputError, match="a stop string came"):
            llm.generate("a", PERSON, stop=".")


def test_a_broken_stream_goes_on_only_with_the_same_text():
    with mock_server(
        [["ab", DROP], ["a", "bc"], ["ab", DROP], ["x"], ["ab", DROP], ["a"]]
    ) as server:
        llm = guided.load(server.url)
        assert list(llm.stream("a"))[-1] == "abc"
        for _ in range(2):
            with pytest.raises(guided.ServerError, match="another text"):
                list(llm.stream("a"))


def test_closing_a_stream_hangs_up():
    with mock_server(lambda body: (time.sleep(0.005) or "a" for _ in itertools.count())) as server:
        stream = guided.load(server.url).stream("a")
        assert next(stream).startswith("a")
        stream.close()
        assert server.hung_up.wait(20)


def test_ctrl_c_keeps_what_is_finished():
    def check(text):
        if text == "c":
            raise KeyboardInterrupt

    with mock_server(prompt_of) as server, pytest.raises(KeyboardInterrupt) as raised:
        guided.load(server.url).generate(list("abcd"), check=check, batch_size=1)
    assert raised.value.outputs == ["a", "b", None, None]


def test_what_is_meant_for_openai_goes_to_no_other_server(monkeypatch):
    for name in "API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID":
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Token: {KEY}\nAuthorization: {KEY}")
    with mock_server(prompt_of) as server:
        guided.load(server.url).generate("a")
        assert not any(KEY in str(each) or "Authorization" in each for each in server.headers)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        guided.load(server.url).generate("a")
        assert server.headers[-1]["Authorization"] == f"Bearer {KEY}"


def test_neither_a_redirect_nor_a_proxy_gets_a_prompt(monkeypatch):
    with mock_server(prompt_of) as other:
        monkeypatch.setenv("http_proxy", other.url)
        monkeypatch.setenv("no_proxy", "")
        moved = Status(307, headers=[("Location", f"{other.url}/v1/chat/completions")])
        with mock_server([moved]) as server, pytest.raises(guided.ServerError, match="307"):
            guided.load(server.url).generate("a")
    assert not other.headers


def test_no_error_has_the_key():
    with mock_server(lambda body: Status(401, f"{KEY} is wrong")) as server:
        for call in [
            lambda: guided.load(server.url, api_key=KEY).generate("a"),
            lambda: guided.load(server.url, api_key=f"{KEY}\n{KEY}"),
            lambda: guided.load(server.url.replace("//", f"//me:{KEY}@")),
            lambda: guided.load(f"{server.url}/v1?key={KEY}"),
        ]:
            with pytest.raises(guided.GuidedError) as raised:
                call()
            assert KEY not in "".join(traceback.format_exception(raised.value))


def test_a_data_set_stops_with_its_server_and_resumes_at_another_address(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("GUIDED_API_KEY", KEY)
    source, results = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    source.write_text("".join(f'{{"prompt": "{number}"}}\n' for number in range(40)))

    def run(server):
        files = ["--input", str(source), "--output", str(results), "--batch-size", "2"]
        return main(["generate", "--model", server.url, "--choice", "a", "--choice", "b", *files])

    def failing(body):
        faults = {2: Status(400, KEY), **dict.fromkeys(range(5, 40), DROP)}
        return faults.get(int(prompt_of(body)), '{"answer": "a"}')

    def outputs():
        return [json.loads(line).get("output") for line in results.read_text().splitlines()]

    with mock_server(failing) as server:
        assert run(server) == 1 and outputs() == ["a", "a", None, "a", "a"]
        assert server.headers[-1]["Authorization"] == f"Bearer {KEY}"
    said = capsys.readouterr().err
    assert said.count("cannot be reached") == 1 and KEY not in said + results.read_text()
    with mock_server([], models=["other"]) as server:
        assert run(server) == 1 and "another model" in capsys.readouterr().err
    with mock_server(lambda body: '{"answer": "b"}') as server:
        assert run(server) == 0 and outputs() == [*"aabaa", *"b" * 35]


@pytest.mark.parametrize("wanted", [None, guided.Regex("aé+")])
def test_a_stream_that_is_cut_within_a_character_is_incomplete(wanted, monkeypatch):
    def stream(self, pieces):
        self.send_response(200)
        self.end_headers()
        self._event({"delta": {"content": "a\ufffd"}, "finish_reason": "length"})

    with mock_server([[]], "vllm") as server, pytest.raises(guided.IncompleteOutputError):
        monkeypatch.setattr(server.RequestHandlerClass, "_stream", stream)
        list(guided.load(server.url).stream("a", wanted))


@pytest.mark.parametrize(
    "data",
    [b"\xff\xfa{", b"[" * 200_000, b"1" * 5000, b'{"data": [{"id": "m", "meta": 3}]}'],
    ids=["bytes", "deep", "digits", "meta"],
)
def test_any_reply_gives_an_error_of_guideds(data, monkeypatch):
    def send(self, reply):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(data)

    with mock_server(prompt_of) as server:
        llm = guided.load(server.url)
        monkeypatch.setattr(server.RequestHandlerClass, "_send", send)
        for job in lambda: llm.generate("a"), lambda: guided.load(server.url).generate("a"):
            with pytest.raises(guided.ServerError):
                job()


def test_there_may_be_any_number_of_attempts(monkeypatch):
    async def send(client):
        raise ConnectionError

    monkeypatch.setattr(connection, "_FIRST_WAIT", 0.0)
    unsent = connection.Connection("http://127.0.0.1", "", 1, 1, 0)
    with pytest.raises(guided.ServerError):
        connection.wait(unsent._retrying(send, 1100))


def test_the_address_that_stands_for_all_of_a_machines_gets_no_proxy():
    assert connection._is_loopback("http://0.0.0.0:8000/v1")
    assert not connection._is_loopback("http://example.com/v1")


@pytest.mark.parametrize(
    ("wanted", "text"),
    [(str, '{"error": "overloaded"}'), (guided.Choice(["None", "Some"]), '{"answer": null}')],
)
def test_a_value_counts_only_in_the_wrapper_that_was_sent(wanted, text):
    with mock_server([text]) as server, pytest.raises(guided.InvalidOutputError):
        guided.load(server.url).generate("a", wanted)


@pytest.mark.parametrize("logprob", ["x", float("nan"), 1000])
def test_what_is_no_logprob_gives_no_confidence(logprob):
    reply = says(" 8}")
    steps = [{"token": each, "logprob": logprob, "top_logprobs": []} for each in " 8}"]
    reply["choices"][0]["logprobs"] = {"content": steps}
    with mock_server([reply], "llamacpp") as server, pytest.raises(guided.ServerError):
        guided.load(server.url).extract("8 legs", int, min_confidence=0.5)
