"""Yields results while the model writes them."""

from __future__ import annotations

import contextvars
import queue
import threading
from collections.abc import Callable, Generator, Iterable
from dataclasses import replace
from typing import Any, TypeVar, overload

from guided import Constraint, DraftMemory, JsonSchema
from guided.chat.prompts import Prompt, is_one_prompt, listed
from guided.chat.readers import Gives
from guided.chat.requests import Request
from guided.errors import GuidedError
from guided.hf.batches import check_batch_size, run_in_batches
from guided.hf.generation import gather, outcomes_of
from guided.hf.jobs import prepare
from guided.hf.outputs import Outcome
from guided.hf.runs import Job
from guided.hf.settings import find_setting

Result = TypeVar("Result")


# fmt: off
@overload
def stream(model: Any, tokenizer: Any, prompt: Prompt, constraint: JsonSchema,
           **options: Any) -> Generator[Any, None, None]: ...
@overload
def stream(model: Any, tokenizer: Any, prompt: Prompt, constraint: type[Result],
           **options: Any) -> Generator[Result | Any, None, None]: ...
@overload
def stream(model: Any, tokenizer: Any, prompt: Prompt, constraint: Gives[Result],
           **options: Any) -> Generator[Result, None, None]: ...
@overload
def stream(model: Any, tokenizer: Any, prompt: Prompt, constraint: Constraint,
           **options: Any) -> Generator[str, None, None]: ...
@overload
def stream(model: Any, tokenizer: Any, prompt: Prompt | Iterable[Prompt], constraint: object,
           **options: Any) -> Generator[Any, None, None]: ...
# fmt: on


def stream(
    model: Any,
    tokenizer: Any,
    prompt: Prompt | Iterable[Prompt],
    constraint: object,
    *,
    budget: bool = False,
    draft: bool | DraftMemory = True,
    describe: bool | None = None,
    raw: bool = False,
    batch_size: int | None = None,
    **generate_kwargs: Any,
) -> Generator[Any, None, None]:
    """Yield the result so far whenever it grows, and last what `generate` gives.

    Text grows as text. A type or a dict grows as plain data, which nothing has validated yet.
    Several prompts give lists, with None for an output that has not begun. The model runs only
    while the next result is being waited for, so closing the iterator stops it.
    """
    for name in ("streamer", "progress", "return_exceptions"):
        if generate_kwargs.pop(name, None):
            raise GuidedError(f"stream takes no {name}")
    if (find_setting("num_beams", model, generate_kwargs) or 1) > 1:
        raise GuidedError("beam search has no result until it ends: pass num_beams=1")
    check_batch_size(batch_size)
    prompt = listed(prompt)
    asked, refused = (model, tokenizer, prompt, constraint), dict[int, GuidedError]()
    job, requests = prepare(*asked, budget, draft, describe, generate_kwargs, refused, raw=raw)
    outcomes = outcomes_of(refused, job.copies)
    is_one = is_one_prompt(prompt) and job.copies == 1
    return _results(
        job, requests, outcomes, batch_size, lambda each: each[0] if is_one else list(each)
    )


def _results(
    job: Job,
    requests: list[Request],
    outcomes: dict[int, Outcome],
    batch_size: int | None,
    shown: Callable[[list[Any]], Any],
) -> Generator[Any, None, None]:
    partials: list[Any] = [None] * (len(requests) * job.copies + len(outcomes))

    def work(pause: Callable[[], None]) -> None:
        def watch(values: dict[int, Any]) -> None:
            if changed := {n: v for n, v in values.items() if v != partials[n] and v != ""}:
                for number, value in changed.items():
                    partials[number] = value
                pause()

        run_in_batches(replace(job, watch=watch), requests, batch_size, outcomes.__setitem__)

    last = None
    with _Lockstep(work) as worker:
        while worker.resume():
            last = list(partials)
            yield shown(partials)
    results = gather(outcomes)
    # Data may equal the instance that is made from it, as 1 does 1.0.
    if repr(results) != repr(last):
        yield shown(results)


class _Closed(BaseException):
    """Unwinds `model.generate()`, past any handler of errors."""


class _Lockstep:
    """Runs `work(pause)` in a thread, since `model.generate()` cannot be suspended."""

    def __init__(self, work: Callable[[Callable[[], None]], None]) -> None:
        self._work = work
        self._orders: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._news: queue.SimpleQueue[bool | BaseException] = queue.SimpleQueue()
        context = contextvars.copy_context()
        self._thread = threading.Thread(target=context.run, args=(self._run,), daemon=True)

    def __enter__(self) -> _Lockstep:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._orders.put(False)
        if self._thread is not threading.current_thread():  # The collector may run anywhere.
            self._thread.join()

    def resume(self) -> bool:
        """Let it run to its next pause. False if it has finished."""
        self._orders.put(True)
        if isinstance(news := self._news.get(), BaseException):
            raise news
        return news

    def _run(self) -> None:
        try:
            self._wait()
            self._work(self._pause)
            self._news.put(False)
        except BaseException as error:
            self._news.put(error)

    def _pause(self) -> None:
        self._news.put(True)
        self._wait()

    def _wait(self) -> None:
        if not self._orders.get():
            raise _Closed
