"""Sends requests from any thread: a bounded number at once, and again after a passing fault."""

from __future__ import annotations

import asyncio
import contextlib
import ipaddress
import itertools
import os
import random
import threading
import time
import weakref
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any, TypeVar
from urllib.parse import urlsplit

import openai

from guided.errors import GuidedError, ServerError, first_line

Result = TypeVar("Result")
OPENAI = "https://api.openai.com"

_CONNECT_SECONDS, _FIRST_WAIT, _LONGEST_WAIT = 5, 0.25, 120
_LONGEST_STEP = 0.05  # seconds, since the tasks of asyncio take their steps in turn
# These say nothing of the prompt, so the next one would fare no better.
_OF_THE_SERVER = (401, 403, 404, 429, 502, 503, 504)
# The SDK fills in others from variables that are meant for OpenAI.
_PLAIN_HEADERS = ("accept", "content-type", "user-agent")


@cache
def _event_loop(process: int) -> asyncio.AbstractEventLoop:
    """One for each process, since a fork leaves threads behind."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="guided-remote", daemon=True).start()
    return loop


_STARTING = threading.Lock()


def start(work: Coroutine[Any, Any, Result]) -> Future[Result]:
    """Cancelling the future hangs up."""
    with _STARTING:
        return asyncio.run_coroutine_threadsafe(work, _event_loop(os.getpid()))


def wait(work: Coroutine[Any, Any, Result]) -> Result:
    future = start(work)
    try:
        return future.result()
    finally:
        future.cancel()


class Changes:
    """Counts them, so that one wait serves all the jobs that take turns in a thread."""

    def __init__(self) -> None:
        self.count, self._condition = 0, threading.Condition()

    def start(self, work: Coroutine[Any, Any, None]) -> Future[None]:
        future = start(work)
        future.add_done_callback(self.add)
        return future

    def add(self, _: object = None) -> None:
        with self._condition:
            self.count += 1
            self._condition.notify_all()

    def wait(self, seen: int) -> int:
        with self._condition:
            self.count += not self._condition.wait_for(lambda: self.count != seen, _LONGEST_STEP)
            return self.count


class Connection:
    def __init__(
        self, url: str, key: str | None, concurrency: int, timeout: float, retries: int
    ) -> None:
        self.url = _base(url)
        self.root = self.url.removesuffix("/v1")  # of the paths that are not OpenAI's
        self._is_openais = _origin(url) in map(_origin, [OPENAI, os.getenv("OPENAI_BASE_URL", "")])
        names = [*["OPENAI_API_KEY"] * self._is_openais, "GUIDED_API_KEY"]
        key = next(filter(None, map(os.getenv, names)), "") if key is None else key
        if not (isinstance(key, str) and key.isascii() and key.strip().isprintable()):
            raise GuidedError("the API key must be a string of printable ASCII")
        self._key, self._concurrency = key.strip(), concurrency
        self._timeout, self._retries = timeout, retries
        self._clients: dict[int, tuple[openai.AsyncOpenAI, asyncio.Semaphore]] = {}
        weakref.finalize(self, _close, self._clients).atexit = False

    def _client(self) -> tuple[openai.AsyncOpenAI, asyncio.Semaphore]:
        if os.getpid() not in self._clients:
            limits = type(openai.DEFAULT_CONNECTION_LIMITS)(keepalive_expiry=2)
            http = openai.DefaultAsyncHttpxClient(
                limits=limits, follow_redirects=False, trust_env=not _is_loopback(self.url)
            )
            timeout = openai.Timeout(self._timeout, connect=min(self._timeout, _CONNECT_SECONDS))
            client = openai.AsyncOpenAI(
                base_url=self.url, api_key="-", max_retries=0, timeout=timeout, http_client=http
            )
            self._clients[os.getpid()] = client, asyncio.Semaphore(self._concurrency)
        return self._clients[os.getpid()]

    def _options(self, client: openai.AsyncOpenAI) -> openai.RequestOptions:
        own = () if self._is_openais else client.default_headers
        headers: dict[str, Any] = {n: openai.omit for n in own if n.lower() not in _PLAIN_HEADERS}
        headers["Authorization"] = f"Bearer {self._key}" if self._key else openai.omit
        return {"headers": headers}

    async def call(self, path: str, body: object = None, retries: int | None = None) -> Any:
        """A GET, if there is no body."""

        async def send(client: openai.AsyncOpenAI) -> Any:
            if body is None:
                return await client.get(path, cast_to=object, options=self._options(client))
            return await client.post(path, cast_to=object, body=body, options=self._options(client))

        return await self._retrying(send, self._retries if retries is None else retries)

    async def stream(self, path: str, body: object, read: Callable[[Any], Awaitable[bool]]) -> None:
        """`read` takes the events of each attempt, and says whether they came to their end."""

        async def send(client: openai.AsyncOpenAI) -> None:
            kind, options = openai.AsyncStream[object], self._options(client)
            async with await client.post(
                path, cast_to=object, body=body, options=options, stream=True, stream_cls=kind
            ) as events:
                if not await read(events):
                    raise ConnectionError("the stream ended before the output did")

        await self._retrying(send, self._retries)

    async def _retrying(
        self, send: Callable[[openai.AsyncOpenAI], Awaitable[Result]], retries: int
    ) -> Result:
        client, places = self._client()
        async with places:  # It keeps its place while it waits, so a busy server gets fewer.
            for attempt in itertools.count():
                try:
                    return await send(client)
                except (openai.APIError, ConnectionError, ValueError, RecursionError) as cause:
                    if isinstance(cause, GuidedError):
                        raise
                    error, seconds = self._judge(cause, _FIRST_WAIT * 2 ** min(attempt, 30))
                # Out here it has no context, in which the request and its key would live on.
                if attempt >= retries or seconds > _LONGEST_WAIT:
                    break
                await asyncio.sleep(seconds)
        raise error

    def _judge(self, cause: Exception, backoff: float) -> tuple[ServerError, float]:
        """The error, and how long to wait before another attempt."""
        seconds, status = min(backoff, 8) * random.uniform(1, 1.5), None
        if isinstance(cause, openai.APIStatusError):
            status, body = cause.status_code, cause.body
            said = body.get("message", body) if isinstance(body, dict) else body
            words = f"answered {status}: {' '.join(str(said).split())}"
            if status in (401, 403):
                words += " (pass api_key=, or set GUIDED_API_KEY)"
            is_passing, is_down = status in (408, 429) or status >= 500, status in _OF_THE_SERVER
            seconds = max(seconds, _retry_after(cause.response.headers.get("retry-after", "")))
        # A busy server may be slow to take a connection, and has then done no work.
        elif isinstance(cause, openai.APITimeoutError) and "Connect" not in repr(cause.__cause__):
            words, is_passing, is_down = "did not answer in time: see timeout=", False, True
        elif isinstance(cause, (openai.APIConnectionError, ConnectionError)):
            words = f"cannot be reached: {first_line(cause.__cause__ or cause)}"
            is_passing = is_down = True
        else:  # An error within a stream, or a reply that is no JSON
            words, is_passing, is_down = f"failed: {first_line(cause)}", False, False
        error = self.error(words)
        error.status, error.is_down = status, is_down
        return error, seconds if is_passing else float("inf")

    def error(self, words: str) -> ServerError:
        """A server may repeat the key that it was given."""
        words = words.replace(self._key, "***") if self._key else words
        return ServerError(f"the server at {self.url} {words[:600]}")


def _close(clients: dict[int, tuple[openai.AsyncOpenAI, asyncio.Semaphore]]) -> None:
    if own := clients.get(os.getpid()):
        asyncio.run_coroutine_threadsafe(own[0].close(), _event_loop(os.getpid()))


def _retry_after(header: str) -> float:
    with contextlib.suppress(ValueError):
        return float(header)
    with contextlib.suppress(ValueError):
        return parsedate_to_datetime(header).timestamp() - time.time()
    return 0


def _base(url: str) -> str:
    """No error repeats the URL, which may have a secret in it."""
    if any(each in url for each in "@?#"):
        raise GuidedError("a server's URL takes no password and no query: pass api_key=")
    if not (url.isprintable() and _origin(url)):
        raise GuidedError("a server's URL looks like http://localhost:8000/v1")
    url = url.rstrip("/").removesuffix("/chat/completions")
    return url if urlsplit(url).path else f"{url}/v1"


def _origin(url: str) -> tuple[str, str, int] | None:
    with contextlib.suppress(ValueError):
        if (parts := urlsplit(url)).hostname:
            return parts.scheme, parts.hostname, parts.port or 0
    return None


def _is_loopback(url: str) -> bool:
    """A proxy that the environment names would get the prompts, and could not pass them on."""
    host = urlsplit(url).hostname or ""
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified  # as vLLM prints its own
    return host == "localhost"
