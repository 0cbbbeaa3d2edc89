"""Lets threads share work that has no thread of its own: whoever waits takes the next step."""

from __future__ import annotations

import contextlib
import threading
from abc import ABC, abstractmethod
from collections import deque
from queue import Empty, SimpleQueue

_LONGEST_SLEEP = 0.2  # seconds, in case the thread that was to wake the others is interrupted


class Turns(ABC):
    def __init__(self) -> None:
        self.steps = 0
        self._lock = threading.Lock()
        self._sleepers: deque[SimpleQueue[None]] = deque()

    @abstractmethod
    def _step(self) -> None: ...

    def advance(self, seen: int) -> int:
        """Return `steps` once it is past `seen`. Take the step, unless another thread is at it."""
        while self.steps <= seen:
            if self._lock.locked():
                self._sleep(seen)
                continue
            with self._lock:
                if self.steps <= seen:
                    self._step()
                    self.steps += 1
            with contextlib.suppress(IndexError):
                for _ in range(len(self._sleepers)):
                    self._sleepers.popleft().put(None)
        return self.steps

    def _sleep(self, seen: int) -> None:
        """Not on the lock, which is unfair, nor on a `Condition`, which Ctrl-C can leave held."""
        bell: SimpleQueue[None] = SimpleQueue()
        self._sleepers.append(bell)
        if self.steps <= seen:
            with contextlib.suppress(Empty):
                bell.get(timeout=_LONGEST_SLEEP)
