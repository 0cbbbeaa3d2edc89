"""Lets `model.generate()` be taken a step at a time, which it cannot be by itself."""

from __future__ import annotations

import contextvars
import queue
import threading
from collections.abc import Callable, Generator
from typing import Any, TypeVar

Step = TypeVar("Step")
Result = TypeVar("Result")


class _Closed(BaseException):
    """Unwinds `model.generate()`, past any handler of errors."""


def in_steps(work: Callable[[Callable[[Step], None]], Result]) -> Generator[Step, None, Result]:
    """Run `work(pause)` in a thread, and yield what it gives to `pause`. It waits meanwhile."""
    orders: queue.SimpleQueue[bool] = queue.SimpleQueue()
    news: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()

    def pause(step: Step) -> None:
        news.put(("step", step))
        if not orders.get():
            raise _Closed

    def run() -> None:
        try:
            news.put(("result", work(pause)))
        except BaseException as error:
            news.put(("error", error))

    thread = threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True)
    thread.start()
    try:
        while (message := news.get())[0] == "step":
            yield message[1]
            orders.put(True)
    finally:
        orders.put(False)
        if thread is not threading.current_thread():  # The collector may run anywhere.
            thread.join()
    if message[0] == "error":
        raise message[1]
    result: Result = message[1]
    return result
