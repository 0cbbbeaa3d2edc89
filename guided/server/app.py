"""The routes, and who may use them."""

from __future__ import annotations

import asyncio
import json
import secrets
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import StreamingResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from guided.errors import brief
from guided.jobs.engine import Engine
from guided.server.bodies import Body, ChatBody, CompletionBody, TokenizeBody, read_body
from guided.server.choices import Delta
from guided.server.errors import Refusal, refusal_of
from guided.server.plans import plan_of, token_ids_of
from guided.server.responses import Responses
from guided.server.runner import Runner


@dataclass(frozen=True)
class Options:
    names: Sequence[str]  # by which clients ask for the model
    api_keys: Sequence[str]
    describe: bool
    max_body_bytes: int
    max_queue: int


def make_app(engine: Engine, options: Options) -> FastAPI:
    runner, started = Runner(engine, options.max_queue), int(time.time())

    async def check_caller(request: Request) -> None:
        _check_caller(request, options.api_keys)

    app = FastAPI(openapi_url=None)
    api = APIRouter(prefix="/v1", dependencies=[Depends(check_caller)])

    def card(name: str) -> dict[str, Any]:
        own = {"owned_by": "guided", "max_model_len": engine.loop.backend.context}
        return {"id": name, "object": "model", "created": started, **own}

    @app.get("/health")
    async def health() -> Response:
        return _json({"status": "ok", "queue": runner.outputs})

    @api.get("/models")
    async def models() -> Response:
        return _json({"object": "list", "data": list(map(card, options.names))})

    @api.get("/models/{name:path}")
    async def model(name: str) -> Response:
        return _json(card(_known(name, options.names)))

    @api.post("/chat/completions")
    async def chat(request: Request) -> Response:
        return _Answer(runner, options, ChatBody, await _data_of(request, options.max_body_bytes))

    @api.post("/completions")
    async def complete(request: Request) -> Response:
        data = await _data_of(request, options.max_body_bytes)
        return _Answer(runner, options, CompletionBody, data)

    @app.post("/tokenize", dependencies=[Depends(check_caller)])
    async def tokenize(request: Request) -> Response:
        data = await _data_of(request, options.max_body_bytes)
        try:
            with runner.places(1):
                body = await runner.apart(read_body, TokenizeBody, data)
                _known(body.model, options.names)
                tokens = await runner.apart(token_ids_of, engine, body, options.describe)
        except Exception as error:
            return _refusing(refusal_of(error))
        return _json({"tokens": tokens, "count": len(tokens)})

    async def refuse(request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            problem = f"{request.method} {brief(request.url.path)}: {error.detail}"
            served = "this server has /v1/chat/completions, /v1/completions and /v1/models"
            error = Refusal(f"{problem}; {served}", status=error.status_code)
        return _refusing(refusal_of(error))

    app.include_router(api)
    app.add_exception_handler(Refusal, refuse)
    app.add_exception_handler(HTTPException, refuse)
    return app


def _check_caller(request: Request, keys: Sequence[str]) -> None:
    if not keys:
        if "origin" in request.headers:  # Any page that the user visits can reach loopback.
            raise Refusal(
                "without --api-key, this server takes no call from a web page", status=403
            )
        return
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    matches = [secrets.compare_digest(given.encode("latin-1"), key.encode()) for key in keys]
    if scheme.lower() != "bearer" or not any(matches):
        raise Refusal("the API key is missing or wrong", status=401, code="invalid_api_key")


def _known(name: str | None, names: Sequence[str]) -> str:
    if name and name not in names:
        problem = f"this server has no model {brief(name)}: it serves {names[0]!r}"
        raise Refusal(problem, "model", 404, "model_not_found")
    return name or names[0]


async def _data_of(request: Request, most: int) -> bytes:
    too_large = Refusal(f"the body is larger than {most:,} bytes (--max-body-bytes)", status=413)
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    data = bytearray()
    try:
        async for piece in request.stream():
            if len(data) + len(piece) > most:
                raise too_large
            data += piece
    except ClientDisconnect:
        raise Refusal("the body was cut short") from None
    return bytes(data)


def _json(body: object, status: int = 200) -> Response:
    """In ASCII, since a message may quote a lone surrogate."""
    return Response(json.dumps(body), status, media_type="application/json")


def _refusing(refusal: Refusal) -> Response:
    response = _json(refusal.body, refusal.status)
    if refusal.status == 429:
        response.headers["retry-after"] = "1"
    return response


class _Answer(Response):
    """It does its work while it is being sent, and so can stop when the client hangs up."""

    def __init__(self, runner: Runner, options: Options, kind: type[Body], data: bytes) -> None:
        super().__init__()
        self._runner, self._options, self._kind, self._data = runner, options, kind, data
        self._is_streaming = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def hang_up() -> None:
            await receive()  # After the body, nothing else can come.

        tasks = [
            asyncio.create_task(each) for each in (self._send(scope, receive, send), hang_up())
        ]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        except asyncio.CancelledError:  # uvicorn has waited for long enough to shut down.
            tasks[0].cancel()
            refusal = Refusal("the server is shutting down", status=503)
            if self._is_streaming:
                await send({"type": "http.response.body", "body": _event(refusal.body).encode()})
            else:
                await _refusing(refusal)(scope, receive, send)
        finally:
            for task in tasks:
                task.cancel()

    async def _send(self, scope: Scope, receive: Receive, send: Send) -> None:
        runner, options = self._runner, self._options
        try:
            with runner.places(1):
                body = await runner.apart(read_body, self._kind, self._data)
            name, self._data = _known(body.model, options.names), b""
            with runner.places(body.output_count):
                plan = await runner.apart(plan_of, runner.engine, body, options.describe)
                responses = Responses(plan, name)
                async with aclosing(runner.start(plan, body.stream)) as deltas:
                    if body.stream:
                        events = _events(deltas, responses, body.stream_options.include_usage)
                        stream = StreamingResponse(events, media_type="text/event-stream")
                        self._is_streaming = True
                        return await stream.stream_response(send)
                    whole = [delta async for delta in deltas]
                response = await runner.apart(lambda: _json(responses.whole(whole)))
        except Exception as error:
            response = _refusing(refusal_of(error))
        await response(scope, receive, send)


def _event(body: object) -> str:
    return f"data: {json.dumps(body)}\n\n"


async def _events(
    deltas: AsyncGenerator[Delta, None], responses: Responses, has_usage: bool
) -> AsyncGenerator[str, None]:
    try:
        async for delta in deltas:
            yield _event(responses.chunk(delta))
        if has_usage:
            yield _event(responses.chunk(None))
    except Exception as error:
        yield _event(refusal_of(error).body)
    yield "data: [DONE]\n\n"
