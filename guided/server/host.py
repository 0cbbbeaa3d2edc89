"""Runs the server, in a process that is guided's own."""

from __future__ import annotations

import socket
import sys

import uvicorn

from guided.errors import GuidedError
from guided.jobs.engine import Engine
from guided.server.app import Options, make_app
from guided.server.collector import shorten_pauses
from guided.serving.warm_up import warm_up

# The event loop waits this long for the interpreter's lock, at each of its calls to the system.
_SWITCH_SECONDS = 0.001
_SHUTDOWN_SECONDS = 5


def bind(host: str, port: int) -> socket.socket:
    """Before the model is loaded, so that a port that is taken shows at once."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, sys.platform != "win32")
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        raise GuidedError(f"cannot listen on {host}, port {port}: {error}") from None
    return listener


def make_server(engine: Engine, options: Options) -> uvicorn.Server:
    config = uvicorn.Config(
        make_app(engine, options), log_level="warning", timeout_graceful_shutdown=_SHUTDOWN_SECONDS
    )
    warm_up(engine.target.vocabulary, engine.target.tokenizer)
    sys.setswitchinterval(_SWITCH_SECONDS)
    shorten_pauses()
    return uvicorn.Server(config)
