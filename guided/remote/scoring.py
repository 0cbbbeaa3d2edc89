"""Has a server score the labels of `classify`.

A server gives the logprobs of one text at a time, and not of any token that is asked for. So to
the job, a whole prompt, label or text is one token, which the server's own tokens are found for.
"""

from __future__ import annotations

import asyncio
import math
from collections.abc import Iterable
from hashlib import sha256
from types import SimpleNamespace
from typing import Any

from guided.chat.prompts import Encoded
from guided.decoding.logprobs import Scoring
from guided.decoding.sampling import Sampling
from guided.remote.connection import Changes
from guided.remote.prompts import END
from guided.remote.replies import logprob_of, reading
from guided.remote.server import ANSWER, ANSWERED, Server


class Phrase(int):
    """Its number is a digest, by which the job knows it in a later call."""

    source: Encoded
    most: int | None  # of its tokens that count
    ends_turn: bool
    token_ids: list[int] | None = None

    @classmethod
    def of(cls, source: Encoded | str, most: int | None = None, ends_turn: bool = False) -> Phrase:
        source = Encoded(list(source.encode()), "") if isinstance(source, str) else source
        content = repr((source._replace(place=""), most, ends_turn))
        phrase = cls.from_bytes(sha256(content.encode()).digest(), "big")
        phrase.source, phrase.most, phrase.ends_turn = source, most, ends_turn
        return phrase


class ScoringLoop:
    """What `classify` needs of a loop."""

    backend = SimpleNamespace(context=None, max_sequences=math.inf, weights_version=0)
    steps = math.inf

    def __init__(self, server: Server, changes: Changes) -> None:
        self._server, self._changes, self.advance = server, changes, changes.wait
        self._end: int | None = None

    def add(self, tasks: Iterable[Scoring]) -> None:
        for task in tasks:
            if task.tokens[1:]:  # A label's score has its ending in it.
                task.logprobs = [{t: 0 if t == END else -math.inf for t in task.candidates[0]}]
                task.end()
            else:
                task.on_end = self._changes.start(self._run(task)).cancel

    async def _run(self, task: Scoring) -> None:
        (prompt,), (candidates,) = task.tokens, task.candidates
        assert isinstance(prompt, Phrase)
        phrases, runs = [each for each in candidates if isinstance(each, Phrase)], []
        try:
            with reading(self._server):
                start = await self._server.token_ids(prompt.source)
                runs = [asyncio.ensure_future(self._score(start, each)) for each in phrases]
                scores = dict[int, float](zip(phrases, await asyncio.gather(*runs), strict=True))
            task.logprobs = [{each: scores.get(each, -math.inf) for each in candidates}]
        except Exception as error:
            task.error = error
        finally:
            task.is_done = True
            for each in runs:
                each.cancel()

    async def _score(self, start: list[int], phrase: Phrase) -> float:
        server = self._server
        if phrase.token_ids is None:
            phrase.token_ids = (await server.token_ids(phrase.source, False))[: phrase.most]
        own, body = phrase.token_ids, {"model": server.model, **server.sampling(Sampling(), None)}
        if server.kind == "llama-server":  # It has none for a prompt, so it is made to write them.
            grammar = "root ::= " + " ".join(f"<[{each}]>" for each in own)
            count = len(own) + phrase.ends_turn
            body |= {"prompt": start, "grammar": grammar, "max_tokens": count}
            logprobs = [each["logprob"] for each in (await self._logprobs(body))["content"]]
        else:
            own = [*own, await self._end_of_turn()] if phrase.ends_turn else own
            body |= {"prompt": start + own, "echo": True, "max_tokens": 1}
            logprobs = (await self._logprobs(body))["token_logprobs"][len(start) :][
                : (count := len(own))
            ]
        # llama-server skips a token that ends within a character. A text loses it for every label.
        if len(logprobs) < count and phrase.most is None:
            label = bytes(phrase.source.token_ids or ()).decode()
            raise server.connection.error(f"gave no logprobs for some tokens of {label!r}")
        return float(sum(map(logprob_of, logprobs)))

    async def _logprobs(self, body: dict[str, Any]) -> Any:
        reply = await self._server.connection.call("completions", body | {"logprobs": 1})
        return reply["choices"][0]["logprobs"]

    async def _end_of_turn(self) -> int:
        """The token that the template writes after an answer."""
        if self._end is None:
            token_ids = await self._server.token_ids(ANSWERED)
            answer = (await self._server.token_ids(Phrase.of(ANSWER).source, False))[-1]
            self._end = token_ids[len(token_ids) - token_ids[::-1].index(answer)]
        return self._end
