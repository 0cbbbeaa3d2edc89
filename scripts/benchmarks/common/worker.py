"""Runs an engine in a process of its own, so that a hang or a segfault costs only one schema."""

from __future__ import annotations

import gc
import multiprocessing
import os
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from multiprocessing.connection import Connection
from time import perf_counter_ns
from typing import NamedTuple

from tiktoken import Encoding

from benchmarks.common.corpus import Case, load_encoding
from benchmarks.common.engines import Engine
from benchmarks.common.gauges import peak_bytes, time_copy
from benchmarks.common.replay import replay
from benchmarks.common.results import Outcome, SchemaResult

_SET_UP_LIMIT_SECONDS = 300
_CASES_PER_TURN = 100


class SetUpError(Exception):
    """An engine could not be imported, or could not load the vocabulary."""


class SetUp(NamedTuple):
    vocabulary_ns: int
    floor_ns: int
    imported_bytes: int


def use_one_thread() -> None:
    """Workers inherit these settings, and their thread pools read them at import."""
    for pool in ("OMP", "OPENBLAS", "MKL", "RAYON"):
        os.environ[f"{pool}_NUM_THREADS"] = "1"


class Worker:
    """A fresh process with the vocabulary loaded, replaced whenever a schema ends it."""

    def __init__(self, engine: type[Engine], load: Callable[[], Encoding] = load_encoding) -> None:
        self._engine = engine
        self._load = load
        self.vocabulary_ns, self.floor_ns, self.imported_bytes = self._start()

    def replay(self, case: Case, time_limit: float) -> SchemaResult:
        if not self._process.is_alive():
            self._start()
        started = perf_counter_ns()
        try:
            self._pipe.send(case)
            if self._pipe.poll(time_limit):
                result: SchemaResult = self._pipe.recv()
                return result
            outcome, cause = Outcome.TIMED_OUT, f"over {time_limit:g} s"
        except (EOFError, ConnectionError):
            self._process.join(timeout=5)
            outcome, cause = Outcome.CRASHED, f"the process ended with {self._process.exitcode}"
        total_ns = perf_counter_ns() - started
        self.close()
        return SchemaResult(outcome, cause, total_ns)

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def _start(self) -> SetUp:
        # Not a fork, which would hand this process's objects to the child's garbage collector.
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        arguments = (self._engine, self._load, far_end)
        self._process = context.Process(target=_serve, args=arguments, daemon=True)
        self._process.start()
        far_end.close()
        try:
            reply = self._pipe.recv() if self._pipe.poll(_SET_UP_LIMIT_SECONDS) else "it hung"
        except EOFError:
            reply = "its process ended"
        if not isinstance(reply, SetUp):
            self.close()
            raise SetUpError(f"{self._engine.name} did not start: {reply}")
        return reply


def take_turns(
    workers: Sequence[Worker], cases: Iterable[Case], time_limit: float
) -> list[dict[str, SchemaResult]]:
    """Each worker's results. They alternate, so that a machine whose speed drifts favours none."""
    results: list[dict[str, SchemaResult]] = [{} for _ in workers]
    left = iter(cases)
    while workers and (turn := list(islice(left, _CASES_PER_TURN))):
        for worker, own in zip(workers, results, strict=True):
            own.update((case.name, worker.replay(case, time_limit)) for case in turn)
    return results


def _serve(engine_type: type[Engine], load: Callable[[], Encoding], pipe: Connection) -> None:
    # Native code writes its warnings straight to the descriptor, and would bury the progress line.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    try:
        engine = engine_type(load())
        floor_ns, imported_bytes = time_copy(engine.bitmask), peak_bytes()
        started = perf_counter_ns()
        engine.load_vocabulary()
        vocabulary_ns = perf_counter_ns() - started
        gc.collect()
        gc.freeze()  # as vLLM does once it has started
        pipe.send(SetUp(vocabulary_ns, floor_ns, imported_bytes))
    except Exception as error:
        pipe.send(f"{type(error).__name__}: {error}")
        return
    while True:
        result = replay(engine, pipe.recv())
        result.peak_bytes = peak_bytes()
        pipe.send(result)
