"""Runs requests in transformers' own loop, in batches of similar length."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import torch

from guided.chat.requests import Request
from guided.decoding.outputs import Output
from guided.errors import GenerationError, GuidedError, first_line
from guided.hf.lockstep import in_steps
from guided.hf.runs import Row, Run
from guided.jobs.engine import Call, Engine, News, Steps


class OwnLoop:
    """`settings` are for `generate()`. With `is_tied`, all requests must be one batch."""

    def __init__(
        self,
        engine: Engine,
        model: Any,
        tokenizer: Any,
        settings: Mapping[str, Any],
        call: Call,
        *,
        has_samplers: bool = False,
        is_tied: bool = False,
    ) -> None:
        self._engine, self._model, self._tokenizer = engine, model, tokenizer
        self._settings, self._call = settings, call
        self._has_samplers, self._is_tied = has_samplers, is_tied

    def write(self, pending: deque[Request]) -> Steps:
        batches: list[list[Row]] = []
        while pending or batches:
            # Retries wait for the first attempts, and then share their batches.
            if not (batches and self._call.settings.retries):
                requests = sorted(pending, key=lambda request: request.number)
                pending.clear()
                rows: list[Row] = [[*row] for _, row in groupby(requests, lambda r: id(r.prompt))]
                batches[:0] = [rows] if self._is_tied and rows else self._split(rows)
            batches[:0] = yield from self._attempt(batches.pop(0))

    def _split(self, rows: Sequence[Row]) -> list[list[Row]]:
        """The longest come first, so that a lack of memory shows at once."""
        size, groups = self._call.settings.batch_size, dict[object, list[Row]]()
        for row in rows:
            groups.setdefault((row[0].prompt.kind, len(row)), []).append(row)
        batches = []
        for group in groups.values():
            if len(group) > size:
                group.sort(key=lambda row: -row[0].prompt.length)
            batches += [group[first : first + size] for first in range(0, len(group), size)]
        return batches

    def _attempt(self, batch: list[Row]) -> Generator[News, None, list[list[Row]]]:
        """Return what must run again. A failed batch is halved, until the fault stands alone."""
        try:
            news = yield from self._run(batch)
        except (GuidedError, torch.cuda.OutOfMemoryError) as error:
            if self._is_tied:
                raise
            if len(batch) > 1:
                return [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
            failure: Exception = error.with_traceback(None)  # Its frames would keep tensors alive.
            if not isinstance(error, GuidedError):
                failure = GenerationError(f"the model ran out of memory: {first_line(error)}")
            news = [
                (each, Output.failed(self._engine.target.vocabulary, failure)) for each in batch[0]
            ]
        cramped = [] if self._is_tied else _find_cramped(batch, news)
        again = {request.number for row in cramped for request in row}
        yield [each for each in news if each[0].number not in again]
        return [cramped] if cramped else []

    def _run(self, batch: list[Row]) -> Generator[News, None, News]:
        call, extra = self._call, max(row[0].extra_tokens for row in batch)
        find_limit = partial(self._engine.limit, extra=extra, settings=call.settings)
        run = Run(self._model, self._tokenizer, batch, self._settings, call, find_limit)
        if self._has_samplers:
            run.add_samplers()
        if call.is_streamed:
            return (yield from in_steps(run.finish))
        try:
            return run.finish()
        except KeyboardInterrupt:
            yield run.salvage()
            raise


def _find_cramped(batch: list[Row], news: News) -> list[Row]:
    """The rows that lost room to a longer prompt's padding."""
    longest = max(row[0].prompt.length for row in batch)
    numbers = {
        request.number
        for request, output in news
        if output.limit.is_full and request.prompt.length < longest
        if output.pressed_at is not None or (output.is_at_limit and not output.read().has_ended)
    }
    return [row for row in batch if any(request.number in numbers for request in row)]
