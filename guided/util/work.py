"""Stops a compile or a step that takes too long, or builds too much.

Nearly all work fills a memo, so accounts call `check_work` every so many bytes, and only the few
loops that fill none have to call `tick`. The clock starts at the first such call. Most steps
never make one, and so never read it.
"""

from __future__ import annotations

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from itertools import count
from time import thread_time
from typing import ParamSpec, TypeVar

from guided import limits
from guided.errors import LimitError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Each is the name of its limit.
COMPILE, STEP = "compile_seconds", "step_seconds"


class _Overworked(Exception):
    """A `LimitError` once it leaves its task. Till then, no part of a constraint can be blamed."""


class Interrupted(BaseException):
    """A watcher has called the work off. Like an interrupt, it leaves the caches good."""


class _Task:
    """Work that has gone on for long enough to be measured."""

    __slots__ = ("built", "collections", "kind", "start")

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.start = thread_time()
        self.built = 0
        self.collections: int | None = _full_collections()

    def has_taken(self, seconds: float) -> bool:
        if thread_time() - self.start <= seconds:
            return False
        # A full collection of the host's objects is no fault of the constraint's. Once, start over.
        if self.collections not in (None, _full_collections()):
            self.start, self.collections = thread_time(), None
            return False
        return True


def _full_collections() -> int:
    count: int = gc.get_stats()[-1]["collections"]
    return count


class _Meter(threading.local):
    task: _Task | str | None = None
    watcher: Callable[[], None] | None = None


METER = _Meter()
_ticks = count()


def check_work(built: int = 0) -> None:
    """Raise if this thread's task is past a limit, now that it has built so many more bytes."""
    task = METER.task
    if task is None:
        return
    if isinstance(task, str):
        task = METER.task = _Task(task)
    if METER.watcher is not None:
        METER.watcher()
    task.built += built
    if task.built > limits.current.work_bytes:
        field, excess = "work_bytes", f"{limits.current.work_bytes:,} bytes"
    elif task.has_taken(getattr(limits.current, task.kind)):
        field, excess = task.kind, f"{getattr(limits.current, task.kind):g} s"
    else:
        return
    what = "building the constraint" if task.kind is COMPILE else "one step"
    raise _Overworked(f"{what} takes over {excess} (Limits.{field})")


@contextmanager
def watched(watcher: Callable[[], None]) -> Iterator[None]:
    """Call `watcher` at each check of this thread's work, about once a millisecond."""
    METER.watcher = watcher
    try:
        yield
    finally:
        METER.watcher = None


def check_part(field: str, problem: str) -> None:
    """Hold a step to a lower limit, while it does work that is known to blow up."""
    task, seconds = METER.task, getattr(limits.current, field)
    if isinstance(task, _Task) and task.kind is STEP and task.has_taken(seconds):
        raise _Overworked(f"{problem}: one step takes over {seconds:g} s (Limits.{field})")


def tick() -> None:
    """Call in each round of a loop that may be long, and that fills no memo."""
    if not next(_ticks) % 64:
        check_work()


def raise_if_limit(error: BaseException) -> None:
    """Call with whatever has ended a task, or a part of one."""
    if METER.task is not None:
        return
    if isinstance(error, _Overworked):
        raise LimitError(str(error)) from None
    if isinstance(error, RecursionError):
        raise limits.exceeded("nesting", "the parts of the constraint nest too deeply") from None


def metered(kind: str) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Make each call a task of its own, unless it is a part of another."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @wraps(function)
        def measured(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
            if METER.task is not None:
                return function(*arguments, **options)
            # Not `finally`, where an interrupt could land and leave the task open for ever.
            try:
                METER.task = kind
                result = function(*arguments, **options)
                METER.task = None
            except BaseException as error:
                METER.task = None
                raise_if_limit(error)
                raise
            return result

        return measured

    return decorate
