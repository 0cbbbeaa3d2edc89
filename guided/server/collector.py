"""Keeps the garbage collector's pauses short, since each one stops every client."""

from __future__ import annotations

import atexit
import gc
import sys

_FULL = 2  # the oldest generation
_THRESHOLDS = 700, 3, 3  # A full collection comes eight times as often, and has less to trace.
_SPARE_BLOCKS = 8_000_000  # more than full caches hold


def shorten_pauses() -> None:
    """Freeze what outlives a full collection, so that the next one traces only what is new.

    Most of that is in caches, which need no collector to free it. In case some does, all is traced
    again once the heap has grown by more than the caches can explain.
    """
    most: int | None = None

    def after(phase: str, info: dict[str, int]) -> None:
        nonlocal most
        if phase != "stop" or info["generation"] != _FULL:
            return
        blocks = sys.getallocatedblocks()
        if most is not None and blocks > most:
            most = None
            gc.unfreeze()
        else:
            most = most or blocks + max(blocks // 2, _SPARE_BLOCKS)
            gc.freeze()

    def restore() -> None:  # or Triton reports its objects as leaked
        gc.callbacks.remove(after)
        gc.unfreeze()

    gc.set_threshold(*_THRESHOLDS)
    gc.callbacks.append(after)
    atexit.register(restore)
    gc.collect()
