"""Yields results while the model writes them."""

from __future__ import annotations

import contextlib
from collections.abc import Generator
from typing import Any

from guided.chat.readers import without_start_of
from guided.chat.requests import Request
from guided.decoding.outputs import NewText, Output
from guided.errors import InvalidOutputError
from guided.jobs.generation import Generate
from guided.jobs.outcomes import before_stop

# What a step yields when no result has grown.
UNCHANGED = object()


def results_so_far(job: Generate) -> Generator[Any, None, None]:
    """After each step. The last is what `generate` gives."""
    job.call.is_streamed = job.call.is_shown = True
    partials: list[Any] = [None] * job.count
    followers: dict[int, OutputFollower] = {}
    with contextlib.closing(job.steps()) as steps:
        for news in steps:
            has_grown = False
            for request, output in news:
                follower = followers.get(number := request.number)
                if follower is None or follower.request is not request:
                    follower = followers[number] = OutputFollower(
                        request, output, job.settings.stop
                    )
                # Results share their finished parts, so a comparison never enters those.
                if (value := follower.read()) not in (UNCHANGED, "", partials[number]):
                    partials[number], has_grown = value, True
                if output.is_done:
                    del followers[number]
            yield (partials[0] if job.is_one else list(partials)) if has_grown else UNCHANGED
    results = job.results(stacklevel=3)
    last = partials[0] if job.is_one else partials
    # Data may equal the instance that is made from it, as 1 does 1.0.
    if repr(results) != repr(last) or not any(each is not None for each in partials):
        yield results


def changes(results: Generator[Any, None, None]) -> Generator[Any, None, None]:
    with contextlib.closing(results):
        yield from (each for each in results if each is not UNCHANGED)


class OutputFollower:
    """Gives what is certain of one output's result so far, or `UNCHANGED`."""

    def __init__(self, request: Request, output: Output, stops: tuple[str, ...]) -> None:
        self.request, self._stops = request, stops
        self._text, self._add = NewText(output), request.reader.follow()
        self._held = ""  # It may be the start of a stop string.
        self._has_failed = False

    def read(self) -> Any:
        text = self._held + self._text.read()
        new = before_stop(text, self._stops)
        new = without_start_of(self._stops, text) if new == text else new
        self._held = text[len(new) :]
        try:
            return self._add(new) if new and not self._has_failed else UNCHANGED
        except (InvalidOutputError, ValueError, RecursionError):  # The whole text fails too.
            self._has_failed = True
            return UNCHANGED
