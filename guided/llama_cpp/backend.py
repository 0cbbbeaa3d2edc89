"""The backend contract, on a llama.cpp context."""

from __future__ import annotations

import contextlib
import ctypes
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import llama_cpp
import numpy as np

from guided.decoding.backend import Backend, Feed, Logits
from guided.errors import GenerationError, GuidedError
from guided.llama_cpp.context import is_recurrent
from guided.llama_cpp.costs import costs_of
from guided.llama_cpp.log import logged_errors

_NO_ROOM, _NO_MEMORY = 1, -2  # from `llama_decode`


class _Entry(NamedTuple):
    token: int
    position: int
    sequence: int
    is_scored: bool


class Handle:
    """A context, which one thread may free while another is about to use it."""

    def __init__(self, context: Any) -> None:
        self._context, self._lock = context, threading.Lock()

    @contextlib.contextmanager
    def use(self) -> Iterator[Any]:
        """Gives None once it is freed."""
        with self._lock:
            yield self._context

    def free(self) -> None:
        with self._lock:
            context, self._context = self._context, None
            if context is not None:  # A second call may come while Python takes its modules apart.
                with logged_errors():
                    llama_cpp.llama_free(context)


def hold(holder: object, llm: Any) -> Any:
    """A reference for `holder`, which lasts only until Python begins to exit.

    A Llama that is deleted any later prints a traceback.
    """
    weakref.finalize(holder, id, llm)
    return weakref.proxy(llm)


def check_open(llm: Any) -> None:
    if llm.model is None:
        raise GuidedError("the Llama has been closed")


class LlamaBackend(Backend):
    context: int

    def __init__(self, llm: Any, handle: Handle, length: int) -> None:
        """The handle has a context on the model of `llm`."""
        self._llm, self._handle = hold(self, llm), handle
        self.width, self.context = llm.n_vocab(), length
        with handle.use() as context:
            self.max_sequences = llama_cpp.llama_n_seq_max(context)
            # A larger batch would abort the process.
            self._batch_tokens = llama_cpp.llama_n_batch(context)
            self._step_tokens = llama_cpp.llama_n_ubatch(context)
        self._window = llama_cpp.llama_model_n_swa(llm.model)
        self._costs = costs_of(llm)
        if is_recurrent(llm):
            self.max_draft = self._window = 0

    def score(self, feeds: Sequence[Feed]) -> Logits:
        with self._handle.use() as context:
            if context is None:
                raise GuidedError("the Llama has been closed")
            memory, entries = llama_cpp.llama_get_memory(context), []
            for sequence, tokens, scored in feeds:
                if unknown := [token for token in tokens if not 0 <= token < self.width]:
                    raise GuidedError(f"the model has no token {unknown[0]}")
                start, places = _length(memory, sequence), set(scored)
                entries += [
                    _Entry(token, start + place, sequence, place in places)
                    for place, token in enumerate(tokens)
                ]
            if not (padding := self._padding(entries)):
                return self._run(context, entries)
            logits = self._run(context, entries + padding)
            llama_cpp.llama_memory_seq_rm(memory, padding[0].sequence, padding[0].position, -1)
            return logits

    def truncate(self, sequence: int, length: int) -> int:
        with self._handle.use() as context:
            return (
                self._cut(llama_cpp.llama_get_memory(context), sequence, length) if context else 0
            )

    def share(self, source: int, target: int, length: int) -> int:
        with self._handle.use() as context:
            if context is None:
                return 0
            memory = llama_cpp.llama_get_memory(context)
            # Whole, since some caches abort at a part, and a recurrent one ignores the range.
            llama_cpp.llama_memory_seq_cp(memory, source, target, -1, -1)
            return self._cut(memory, target, length)

    def cost(self, tokens: int) -> float:
        return self._costs.of(tokens)

    def _padding(self, entries: list[_Entry]) -> list[_Entry]:
        """Tokens that round a call up to a size that is quicker, if they can be taken back."""
        count = self._costs.padding(len(entries))
        if not (count and self.max_draft and len(entries) + count <= self._step_tokens):
            return []
        token, last, sequence, _ = entries[-1]
        positions = range(last + 1, self.context)[:count]
        return [_Entry(token, position, sequence, False) for position in positions]

    def _run(self, context: Any, entries: list[_Entry]) -> Logits:
        step = 1 if self._costs.is_split(len(entries)) else self._batch_tokens
        # A copy, since llama.cpp's rows last only until its next call, or until it is closed.
        logits = np.empty((sum(each.is_scored for each in entries), self.width), np.float32)
        done = 0
        for first in range(0, len(entries), step):
            _decode(context, part := entries[first : first + step])
            if count := sum(each.is_scored for each in part):
                rows, done = logits[done : done + count], done + count
                ctypes.memmove(rows.ctypes.data, llama_cpp.llama_get_logits(context), rows.nbytes)
        return logits

    def _cut(self, memory: Any, sequence: int, length: int) -> int:
        if length and length >= (whole := _length(memory, sequence)):
            return whole
        # What has left a sliding window may be overwritten. A state is only of the last position.
        needed = max(length + 1 - self._window, 0) if self._window else 0
        is_there = length and llama_cpp.llama_memory_seq_pos_min(memory, sequence) <= needed
        if is_there and llama_cpp.llama_memory_seq_rm(memory, sequence, length, -1):
            return length
        llama_cpp.llama_memory_seq_rm(memory, sequence, -1, -1)
        return 0


def _length(memory: Any, sequence: int) -> int:
    return int(llama_cpp.llama_memory_seq_pos_max(memory, sequence)) + 1


def _decode(context: Any, entries: Sequence[_Entry]) -> None:
    batch = llama_cpp.llama_batch_init(len(entries), 0, 1)
    try:
        batch.n_tokens = len(entries)
        for n, entry in enumerate(entries):
            batch.token[n], batch.pos[n], batch.seq_id[n][0], batch.logits[n] = entry
            batch.n_seq_id[n] = 1
        with logged_errors() as errors:
            status = llama_cpp.llama_decode(context, batch)
    finally:
        llama_cpp.llama_batch_free(batch)
    if status in (_NO_ROOM, _NO_MEMORY):
        raise MemoryError(errors[0] if errors else "llama.cpp's cache is full")
    if status:
        raise GenerationError(f"llama.cpp failed with status {status}: {'; '.join(errors)}")
