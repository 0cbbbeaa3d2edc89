"""`guided serve`, without vLLM."""

import base64
import io
import re
import signal
import socket
import subprocess
import sys

import openai
import pytest

from guided.cli import main
from models import FLAN_T5, SMOLLM
from served import Served


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["--gpu-memory-utilization", "1"], 2, "since vLLM is not installed, does not take --gpu"),
        (["--engine", "mlx", "--tp", "2"], 2, "the built-in server does not take --tp"),
        (["--port", "70000"], 2, "at most 65535"),
        (["--api-key", ""], 1, "--api-key is empty"),
    ],
)
def test_a_bad_flag_stops_it_before_a_model_is_loaded(words, status, cause, capfd):
    assert main(["serve", "no/model", *words]) == status
    assert cause in (errors := capfd.readouterr().err) and "Loading" not in errors


def test_so_does_a_port_that_is_taken_or_a_missing_package(capfd, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", "no/model", "--port", str(taken.getsockname()[1])]) == 1
    assert "cannot listen on 127.0.0.1" in capfd.readouterr().err
    monkeypatch.setattr("guided.packages.util.find_spec", lambda name: None)
    monkeypatch.delitem(sys.modules, "uvicorn")
    assert main(["serve", "no/model"]) == 1
    assert "[server]" in capfd.readouterr().err


@pytest.fixture
def start():
    processes = []

    def start(model):
        command = [sys.executable, "-m", "guided", "serve", model, "--port", "0"]
        command += ["--served-model-name", "m"]
        processes.append(process := subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        line = next(each for each in process.stderr if each.startswith("Serving"))
        return process, Served(int(re.search(r"http://127\.0\.0\.1:(\d+)/v1", line)[1]), None)

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.mark.slow
def test_a_real_model_behind_a_key_until_ctrl_c(start, monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", "key")
    process, server = start(SMOLLM)
    found = server.both("What is the capital of France?", guided_choice=["Rome", "Paris", "Oslo"])
    assert (found["content"], found["reason"]) == ("Paris", "stop")
    with pytest.raises(openai.AuthenticationError):
        server.client.with_options(api_key="other").models.list()
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=60)[1] == "guided: error: interrupted\n"


@pytest.mark.slow
def test_an_image_in_the_request_is_seen(start):
    from PIL import Image

    _, server = start("HuggingFaceTB/SmolVLM-256M-Instruct")

    def colour_of(data):
        url = f"data:image/png;base64,{base64.b64encode(data).decode()}"
        parts = [{"type": "image_url", "image_url": {"url": url}}]
        parts.append({"type": "text", "text": "What colour is this?"})
        return server.chat([{"role": "user", "content": parts}], guided_choice=["Blue", "Red"])

    Image.new("RGB", (512, 16), "red").save(file := io.BytesIO(), "PNG")
    reply = colour_of(file.getvalue())
    assert reply.choices[0].message.content == "Red" and reply.usage.prompt_tokens > 128
    Image.new("1", (8000, 8000)).save(large := io.BytesIO(), "PNG")
    for data, cause in (file.getvalue()[:60], "is not a PNG"), (large.getvalue(), "pixels"):
        with pytest.raises(openai.BadRequestError, match=cause):
            colour_of(data)


@pytest.mark.slow
def test_a_model_with_an_encoder(start):
    _, server = start(FLAN_T5)
    prompt = "translate to German: The house is big."
    assert server.complete(prompt)["choices"][0]["text"] == "Das Haus ist groß."
    reply = server.complete(prompt, n=4, seed=1, guided_regex="[A-Za-z ]{9}")
    texts = [each["text"] for each in reply["choices"]]
    assert len(set(texts)) > 1 and [len(each) for each in texts] == [9] * 4
    with pytest.raises(openai.BadRequestError, match="at most 4,096 tokens"):
        server.complete("a b " * 2000)
