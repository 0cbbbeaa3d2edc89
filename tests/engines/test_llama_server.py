"""`guided.load(url)`, against conda-forge's llama-server."""

import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import gguf_files
import pytest
from asks import model_folder

import guided
from anywhere import check_remote_jobs, run_anywhere


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    model = gguf_files.smollm(model_folder(), folder / "smollm.gguf")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 120
    command = [Path(sys.prefix, "conda", "bin", "llama-server"), "--model", model]
    command += ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", "2048", "--threads", "1"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process,
    ):
        try:
            while not is_ready(url):
                is_starting = process.poll() is None and time.monotonic() < deadline
                assert is_starting, (folder / "log").read_text()[-6000:]
            yield url
        finally:
            process.kill()


def is_ready(url):
    try:
        return bool(guided.load(url))
    except guided.ServerError:
        return False


def test_one_program_runs_on_llama_server_too(url):
    run_anywhere(url)


def test_guided_as_a_client(url):
    check_remote_jobs(url, "llama-server")


def test_a_rule_that_begins_with_itself_is_taken(url):
    sums = guided.Grammar('start: sum "."\nsum: sum "+" term | term\nterm: /[12]/ | "(" sum ")"')
    text = guided.load(url).generate("1+2.\n2+1.\n1+2.\n", sums, raw=True)
    assert re.fullmatch(r"[12](\+[12])+\.", text)
