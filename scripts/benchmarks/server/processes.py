"""Starts a server on loopback, and stops it."""

from __future__ import annotations

import contextlib
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Sequence
from typing import NamedTuple

NAME = "model"


class Server(NamedTuple):
    port: int
    pid: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"


def built_in(model: str, *flags: str, python: str = sys.executable) -> list[str]:
    own = ["--engine", "built-in", "--served-model-name", NAME]
    return [python, "-m", "guided", "serve", model, *own, *flags]


@contextlib.contextmanager
def serving(command: Sequence[str]) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = [*command, "--host", "127.0.0.1", "--port", str(port)]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(words, stdout=log, stderr=log) as run,
    ):
        try:
            while not _is_healthy(port):
                if run.poll() is not None:
                    log.seek(0)
                    raise SystemExit(f"{command[0]} did not start:\n{log.read()[-4000:]}")
                time.sleep(0.2)
            yield Server(port, run.pid)
        finally:
            run.kill()


def _is_healthy(port: int) -> bool:
    with contextlib.suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
        return True
    return False
