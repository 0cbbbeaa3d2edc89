"""Takes a job's steps for asyncio, in a thread, so that the event loop goes on."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Value = TypeVar("Value")
_OVER = object()


class Worker:
    """One thread, in which tasks take turns. Closing a job then never meets a step of it."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="guided")

    async def call(self, function: Callable[..., Value], *arguments: Any) -> Value:
        run = contextvars.copy_context().run
        return await asyncio.wrap_future(self._thread.submit(run, function, *arguments))

    async def iterate(self, steps: Generator[Any, None, None]) -> AsyncGenerator[Any, None]:
        try:
            while (value := await self.call(next, steps, _OVER)) is not _OVER:
                yield value
        finally:
            self._thread.submit(steps.close)  # after a step that is under way
