"""Starts SGLang on loopback, from its own environment, and stops it with all of its processes."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

from asks import LIMITS, model_folder

START_SECONDS = 600
FLAGS = [
    *("--device", "cpu", "--attention-backend", "torch_native", "--dtype", "float32"),
    *("--host", "127.0.0.1", "--max-total-tokens", "2048", "--context-length", "512"),
    *("--max-running-requests", "4", "--skip-server-warmup", "--served-model-name", "model"),
    *("--grammar-backend", "guided", "--sleep-on-idle"),
]
ENVIRONMENT = {
    "SGLANG_USE_CPU_ENGINE": "1",
    "SGLANG_HOST_IP": "127.0.0.1",  # or it looks for its address by way of a public one
    "GLOO_SOCKET_IFNAME": "lo",
    "TORCHDYNAMO_DISABLE": "1",
    "GUIDED_SGLANG_LIMITS": json.dumps(LIMITS),
}


class Server:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"
        self._direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(self, path, **fields):
        """The status, and the answer: for a stream, the list of its events."""
        data = json.dumps(fields).encode() if fields else None
        request = urllib.request.Request(
            self.url + path, data, {"Content-Type": "application/json"}
        )
        try:
            with self._direct.open(request, timeout=300) as response:
                if not fields.get("stream"):
                    return response.status, json.load(response)
                events = [line[6:] for line in response if line.startswith(b"data: {")]
                return response.status, list(map(json.loads, events))
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()


@contextlib.contextmanager
def serve(*flags):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    python = Path(os.environ["GUIDED_TEST_ENVIRONMENTS"], "sglang", "bin", "python")
    command = [
        python,
        "-m",
        "sglang.launch_server",
        "--model-path",
        model_folder(),
        "--port",
        str(port),
    ]
    with tempfile.TemporaryFile("w+") as log:
        options = {
            "stdout": log,
            "stderr": log,
            "stdin": subprocess.DEVNULL,
            "start_new_session": True,
        }
        process = subprocess.Popen(
            [*command, *FLAGS, *flags], env=os.environ | ENVIRONMENT, **options
        )
        try:
            server, deadline = Server(port), time.monotonic() + START_SECONDS
            while not _is_ready(server):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise AssertionError(f"the server did not start:\n{log.read()[-6000:]}")
                time.sleep(0.5)
            yield server
            log.seek(0)
            assert process.poll() is None and "guided: serving" in (text := log.read()), text[
                -6000:
            ]
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _is_ready(server):
    try:
        return server.call("/v1/models")[0] == 200
    except OSError:
        return False
