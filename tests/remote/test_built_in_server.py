"""The same jobs in this process and through the built-in server."""

import pytest

import guided
from anywhere import check_remote_jobs, run_anywhere
from guided.hf.engine import wrap
from models import SMOLLM, load_model, load_tokenizer
from served import Parrot, eventually, serve


def weather(city: str):
    """The weather in a city."""


@pytest.fixture(scope="module")
def server():
    with serve(Parrot(context=4000)) as served:
        yield served


@pytest.mark.parametrize(
    ("wanted", "turn"),
    [
        (int, '{"answer": 42}'),
        (list[str], '["é", "b"]'),
        (guided.Regex("[a-z]+"), 'The answer is "blue".'),
        (guided.Choice(["a", "ab"]), 'The answer is "ab".'),
        (guided.Tools([weather]), '{"tool": "weather", "arguments": {"city": "Oslo"}}'),
        (guided.Tools([weather], answer=int), '{"answer": 3}'),
        (None, "Hello."),
    ],
)
def test_the_prompt_and_the_result_are_the_same(server, wanted, turn):
    backend, found = Parrot(), []
    for parrot, llm in [
        (backend, guided.Model(backend, backend.tokenizer)),
        (server.backend, guided.load(server.url)),
    ]:
        parrot.says(turn)
        llm.generate("First.", wanted, system="Be brief.")  # The probes come first.
        parrot.says(turn)
        result = llm.generate("Well?", wanted, system="Be brief.")
        found.append((parrot.prompt, repr(result), repr(list(llm.stream("Well?", wanted))[-1])))
    assert found[0] == found[1] and found[0][1] == found[0][2]


def test_closing_a_stream_frees_the_servers_place(server):
    server.backend.says("a" * 3000)
    stream = guided.load(server.url).stream("Go.", max_tokens=3000)
    next(stream)
    stream.close()
    eventually(lambda: not server.queue())
    assert max(map(len, server.backend.sequences.values())) < 3000


def test_tokenize_gives_the_ids_of_a_chat_or_a_text(server):
    def ids(**body):
        url = server.url.replace("/v1", "/tokenize")
        return server.client.post(url, body=body, cast_to=object)["tokens"]

    tokenizer, chat = server.backend.tokenizer, [{"role": "user", "content": "Hi"}]
    rendered = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
    assert ids(messages=chat) == tokenizer.encode(rendered)
    assert ids(prompt="Hi", add_special_tokens=False) == tokenizer.encode("Hi")


@pytest.mark.slow
def test_one_program_runs_on_it_too():
    with serve(wrap(load_model(SMOLLM), load_tokenizer(SMOLLM))) as served:
        run_anywhere(served.url)
        check_remote_jobs(served.url, "guided")
