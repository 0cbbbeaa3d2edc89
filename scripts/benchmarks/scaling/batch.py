"""Steps of a whole batch, in which every row has a schema of its own."""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from time import perf_counter_ns
from typing import Any

import numpy as np

from benchmarks.common.corpus import Case, load_case, load_encoding
from benchmarks.common.engines import Engine, Guided, LLGuidance
from benchmarks.common.gauges import time_copy
from benchmarks.common.replay import replay
from benchmarks.common.report import format_table
from benchmarks.common.results import Outcome

_ROWS = 256
_STEPS = 32

# Fills every row, and takes one token in each.
Batch = tuple[Callable[[], None], Callable[[tuple[int, ...]], list[bool]]]


def report_batch(paths: list[Path]) -> str:
    cases = list(islice(_usable_cases(paths), _ROWS))
    if not cases:
        return f"No schema that both engines pass has a valid text of {_STEPS} tokens."
    rows = [["milliseconds", "fill, new", "advance, new", "fill, seen", "advance, seen", "floor"]]
    for engine in (Guided, LLGuidance):
        # A fresh process, since choosing the cases has filled this one's caches.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            times = pool.submit(_measure, engine, list(islice(cycle(cases), _ROWS))).result()
        rows.append([engine.name, *(f"{ns / 1e6:.2f}" for ns in times)])
    title = f"A step of {_ROWS} rows with {len(cases)} schemas, mean of the first {_STEPS} steps:"
    return f"{title}\n\n{format_table(rows)}"


def _usable_cases(paths: list[Path]) -> Iterator[Case]:
    engines = [engine(load_encoding()) for engine in (Guided, LLGuidance)]
    for engine in engines:
        engine.load_vocabulary()
    for case in map(load_case, paths):
        case.texts[:] = [t for t in case.texts if t.valid and len(t.token_ids) > _STEPS][:1]
        if case.texts and all(replay(each, case).outcome is Outcome.PASSED for each in engines):
            yield case


def _measure(engine_type: type[Engine], cases: list[Case]) -> list[float]:
    engine = engine_type(load_encoding())
    engine.load_vocabulary()
    compiled = [engine.compile(case) for case in cases]
    bitmask = engine.bitmask.repeat(len(cases), axis=0)
    steps = list(zip(*(case.texts[0].token_ids[:_STEPS] for case in cases), strict=True))
    start = _start_guided if engine_type is Guided else _start_llguidance
    times = []
    for _ in ("new", "seen"):
        fill, advance = start(compiled, bitmask)
        fill_ns = advance_ns = 0
        for tokens in steps:
            started = perf_counter_ns()
            fill()
            filled = perf_counter_ns()
            taken = advance(tokens)
            advance_ns += perf_counter_ns() - filled
            fill_ns += filled - started
            if not all(taken):
                raise RuntimeError(f"{engine.name} rejects a token of a valid text")
        times += [fill_ns / len(steps), advance_ns / len(steps)]
    return [*times, time_copy(bitmask)]


def _start_guided(indexes: list[Any], bitmask: np.ndarray[Any, Any]) -> Batch:
    matchers = [index.matcher() for index in indexes]

    def fill() -> None:
        for row, matcher in enumerate(matchers):
            matcher.fill_bitmask(bitmask, row)

    def advance(tokens: tuple[int, ...]) -> list[bool]:
        return [matcher.advance(token) for matcher, token in zip(matchers, tokens, strict=True)]

    return fill, advance


def _start_llguidance(matchers: list[Any], bitmask: np.ndarray[Any, Any]) -> Batch:
    """Its own batch calls, on one thread."""
    from llguidance import LLExecutor
    from llguidance.numpy import consume_token_par, fill_next_token_bitmask_par

    executor = LLExecutor(num_threads=1)
    rows = [(matcher, row) for row, matcher in enumerate(matchers)]
    for matcher in matchers:
        matcher.reset()
    return (
        lambda: fill_next_token_bitmask_par(executor, rows, bitmask),
        lambda tokens: consume_token_par(executor, list(zip(matchers, tokens, strict=True))),
    )
