"""Makes an engine of a server's URL."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from typing import cast

from guided.chat.memo import Memo, Once
from guided.chat.prompts import Target
from guided.chat.requests import Request, Requests
from guided.decoding.loop import Loop
from guided.decoding.outputs import Output
from guided.decoding.prefixes import DEFAULT_CACHE_TOKENS
from guided.errors import GuidedError, ServerError, brief
from guided.jobs.asking import AskingCall
from guided.jobs.engine import Call, Engine, Steps, Writer
from guided.remote.confidence import Weighed
from guided.remote.connection import Changes, Connection
from guided.remote.exchange import Exchange
from guided.remote.prompts import SeenTokens, ServedEncoder, Tokenizer
from guided.remote.scoring import Phrase, ScoringLoop
from guided.remote.server import KINDS, Server


class RemoteEngine(Engine):
    name = "remote"
    tokens_at_a_time = math.inf
    context = None  # The server alone can count a prompt.

    def __init__(self, server: Server) -> None:
        self.server, self.memo, self.changes = server, Memo(), Changes()
        self.loop = cast(Loop, ScoringLoop(server, self.changes))
        self.served_model, self.orders_keys = server.identity, server.is_known
        longest = server.context and server.context - 1
        self.target = Target(Tokenizer(server), SeenTokens(), longest, encoder=ServedEncoder)

    def keep_prefixes(self, tokens: int) -> None:
        if tokens != DEFAULT_CACHE_TOKENS:
            raise GuidedError("a server keeps prefixes as it sees fit: leave out cache_tokens")

    def writer(self, requests: Sequence[Request], call: Call) -> Writer:
        if call.has_logprobs and not isinstance(call, AskingCall):
            raise GuidedError("explain needs all of a model's logits, which no server gives")
        self.server.check(call.settings)
        return partial(self._write, call)

    def scoring(self, request: Request) -> tuple[Loop, list[int]]:
        return self.loop, [Phrase.of(request.prompt)]

    def label_ids(self, maker: Requests, request: Request, label: str, closing: str) -> list[int]:
        if not self.server.is_known:
            raise self.server.refusal("the logprobs of a given label, which classify needs")
        return [Phrase.of(request.label_lead + label + closing, ends_turn=not closing)]

    def text_ids(self, maker: Requests, request: Request, text: str, most: int) -> list[int]:
        return [Phrase.of(request.label_lead + text, most)]

    def _write(self, call: Call, pending: deque[Request]) -> Steps:
        running: dict[Future[None], Exchange] = {}
        seen, failure, vocabulary = 0, None, self.target.vocabulary
        once = Once(self.memo)
        try:
            while pending or running:
                news, was_running = [], len(running)
                while pending and len(running) < call.most_running:
                    request = pending.popleft()
                    try:
                        if failure is not None:  # It would fail each prompt, and slowly.
                            raise failure.again()
                        exchange = self._exchange(request, call, once)
                        running[self.changes.start(exchange.run(self.changes.add))] = exchange
                    except GuidedError as error:
                        news.append((request, Output.failed(vocabulary, error)))
                if was_running == len(running) and not news:
                    seen = self.changes.wait(seen)
                for future, exchange in list(running.items()):
                    output = exchange.output
                    if future.done():
                        del running[future]
                        output.error, output.is_done = future.exception(), True  # type: ignore[assignment]
                        if isinstance(output.error, ServerError) and output.error.is_down:
                            failure = output.error
                    if output.is_done or call.is_shown:
                        news.append((exchange.request, output))
                yield news
        finally:
            for future in running:
                future.cancel()

    def _exchange(self, request: Request, call: Call, once: Once) -> Exchange:
        output = Output(
            self.target.vocabulary, None, self.limit(0, request.extra_tokens, call.settings)
        )
        kind = Weighed if call.has_logprobs and self.server.is_known else Exchange
        return kind(self.server, once, request, call, output)


def load(
    source: str,
    model: str | None = None,
    api_key: str | None = None,
    server: str | None = None,
    concurrency: int = 256,
    timeout: float = 600,
    max_retries: int = 5,
) -> Engine:
    if server not in (None, *KINDS):
        raise GuidedError(f"server must be one of {', '.join(KINDS)}, not {brief(server)}")
    if not (model is None or (isinstance(model, str) and model)):
        raise GuidedError(f"model must be the name that the server has for it, not {brief(model)}")
    for name, value, least in ("concurrency", concurrency, 1), ("max_retries", max_retries, 0):
        if type(value) is not int or value < least:
            raise GuidedError(f"{name} must be a whole number from {least}, not {brief(value)}")
    if type(timeout) not in (int, float) or not 0 < timeout < math.inf:
        raise GuidedError(f"timeout must be a number of seconds above 0, not {brief(timeout)}")
    connection = Connection(source, api_key, concurrency, timeout, max_retries)
    return RemoteEngine(Server(connection, model, server))
