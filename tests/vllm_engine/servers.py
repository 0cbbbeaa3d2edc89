"""Starts vLLM on loopback, and stops it with all of its processes."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
import urllib.request

import openai

PROCESSOR = "guided.vllm:LogitsProcessor"
WITH_BACKEND, WITHOUT_BACKEND = "guided", "vllm.entrypoints.cli.main"
START_SECONDS = 400
SEEDED = {"seed": 0}  # Otherwise a sample would depend on the requests before it.
# Small enough that prompts are read in chunks, and that requests push each other out of the cache.
CRAMPED = [
    *("--max-model-len", "256", "--max-num-seqs", "16", "--max-num-batched-tokens", "48"),
    *("--block-size", "32", "--num-gpu-blocks-override", "16"),
]
REASONING = [
    *("--reasoning-parser", "qwen3"),
    *("--default-chat-template-kwargs", '{"enable_thinking": false}'),
]
COMMON_FLAGS = [
    *("--host", "127.0.0.1", "--served-model-name", "model", "--dtype", "float32"),
    *("--enforce-eager", "-cc", '{"custom_ops": ["none"]}', "--logits-processors", PROCESSOR),
    *("--enable-auto-tool-choice", "--tool-call-parser", "hermes"),
]


@contextlib.contextmanager
def process_group(arguments, log_path, environment=None):
    with log_path.open("w") as log:
        process = subprocess.Popen(
            [sys.executable, *arguments],
            env=os.environ | (environment or {}),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(15)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Server:
    def __init__(self, port, log_path):
        self.port = port
        self._log_path = log_path
        url = f"http://127.0.0.1:{port}/v1"
        self.client = openai.OpenAI(base_url=url, api_key="none", max_retries=0, timeout=300)

    def log(self):
        return self._log_path.read_text(errors="replace")

    def get(self, path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self.port}{path}", timeout=30) as response:
            return response.read().decode()

    def metric(self, name):
        values = re.findall(rf"^vllm:{name}\{{.*\}} (\S+)$", self.get("/metrics"), re.MULTILINE)
        assert values, f"vLLM reports no {name}"
        return sum(map(float, values))

    def chat(self, prompt="Go on.", **options):
        messages = [{"role": "user", "content": prompt}]
        return self.client.chat.completions.create(
            model="model", messages=messages, **SEEDED | options
        )

    def post(self, path, **fields):
        """The answer as JSON, or the list of a stream's events. `path` comes after /v1."""
        text = self.client.post(path, body={"model": "model", **SEEDED, **fields}, cast_to=str)
        if not fields.get("stream"):
            return json.loads(text)
        return [json.loads(event) for event in re.findall(r"^data: (\{.*)$", text, re.MULTILINE)]

    def wait_until_ready(self, process):
        deadline = time.monotonic() + START_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                return self.get("/health")
            time.sleep(0.5)
        raise AssertionError(f"the server did not start:\n{self.log()[-6000:]}")


@contextlib.contextmanager
def serve(model, flags, folder, environment=None, launcher=WITH_BACKEND):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["-m", launcher, "serve", model, "--port", str(port), *COMMON_FLAGS, *flags]
    environment = {"VLLM_ENABLE_COHERE_API": "1", **(environment or {})}
    with process_group(command, folder / "server.log", environment) as process:
        server = Server(port, folder / "server.log")
        server.wait_until_ready(process)
        yield server
        assert process.poll() is None, server.log()[-6000:]
