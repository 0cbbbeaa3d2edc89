"""Keeps a costly request from slowing the others, in the engine's process."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np

import guided
from guided.decoding.pacing import FREE_COMPILE, Share

COMPILES, STEPS = Share(), Share()

# Costly compiles sleep in theirs, so there must be some to spare. They are started on demand.
_MAX_THREADS = 512
_REHEARSED_TOKENS = 32


def new_executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MAX_THREADS, "guided-compile")


def hold_costly(scheduler: Any) -> dict[str, Any]:
    """While the share for steps is spent, costly requests sit one out. Gives their grammars."""
    costly = {}
    for request in scheduler.running:
        grammar = getattr(request.structured_output_request, "guided_grammar", None)
        if grammar is not None and grammar.is_costly:
            costly[request] = grammar
    if len(costly) < len(scheduler.running):
        COMPILES.note_ordinary()
        STEPS.note_ordinary()
    if not (costly and STEPS.is_spent):
        return {}
    with suppress(AttributeError):  # The caller checks that they were held.
        for request in costly:  # The scheduler counts the step before it looks at this.
            request.next_decode_eligible_step = max(
                request.next_decode_eligible_step, scheduler.current_step + 2
            )
    return {request.request_id: grammar for request, grammar in costly.items()}


def wait_if_costly(index: guided.Index, size: int, is_wanted: Callable[[], bool]) -> None:
    """While the share for steps is spent, a new request first shows that its steps are quick.

    Holding it later would not do: one that fails in its first slow step is gone by then.
    """
    if not STEPS.is_spent:
        return
    started, rng = time.thread_time(), np.random.default_rng(0)
    matcher, bitmask = index.matcher(), guided.allocate_bitmask(1, size)
    with suppress(guided.LimitError):  # The output may never go there.
        while not matcher.is_finished and matcher.token_count < _REHEARSED_TOKENS:
            matcher.fill_bitmask(bitmask)
            place = int(rng.choice(np.flatnonzero(bitmask)))
            word = int(bitmask[0, place])
            matcher.advance(32 * place + (word & -word).bit_length() - 1)
            if time.thread_time() - started > 2 * FREE_COMPILE:
                break
    if time.thread_time() - started > 2 * FREE_COMPILE:
        STEPS.wait(is_wanted)
