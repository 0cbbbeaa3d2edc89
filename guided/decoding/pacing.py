"""Holds costly requests to a share of a server's time, so that the others keep their speed.

All of a process shares one interpreter lock. So whatever a compile or a step takes, in whichever
thread, it takes from the scheduler.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from guided import limits
from guided.util.work import Interrupted, watched

# Seconds that an ordinary compile, and one call in an ordinary step, may take.
FREE_COMPILE = 0.01
FREE_CALL = 0.0005
# A request is costly while it has taken this much more than its tokens pay for.
_COSTLY = 0.02
# Costly work may take this much at once, after a quiet time.
_BURST = 0.3
# Ordinary requests count as running for this long after the last, since more will be on their way.
_LINGER = 1.0
# Compiles that have taken this much go on one at a time, as each holds much memory.
_HEAVY = 0.5
_LONGEST_SLEEP = 0.1
# After this the next turn begins anyway, as a thread may be blocked on one that awaits its own.
_LONGEST_TURN = 0.1


class _Turns:
    """Keeps one costly thread awake at a time.

    Each that is awake makes a server's event loop wait longer for the interpreter's lock.
    """

    def __init__(self) -> None:
        self._queue = threading.Lock()
        self._last: threading.Event | None = None

    @contextmanager
    def take(self) -> Iterator[None]:
        with self._queue:
            if self._last is not None:
                self._last.wait(_LONGEST_TURN)
            self._last = is_over = threading.Event()
        try:
            yield
        finally:
            is_over.set()


class Share:
    """Half of `Limits.costly_share`: compiles have one, and steps another. It may be overdrawn."""

    def __init__(self) -> None:
        self._credit = _BURST
        self._counted = self._contended_until = time.monotonic()
        self._heavy, self._turns = threading.Lock(), _Turns()

    def note_ordinary(self) -> None:
        """Call while ordinary requests are running. Without any, costly ones have all the time."""
        self._settle()
        self._contended_until = time.monotonic() + _LINGER

    def charge(self, seconds: float) -> None:
        if time.monotonic() - seconds < self._contended_until:
            self._contended_until += seconds  # The work may have kept others from being noted.
        self._settle()
        self._credit -= seconds

    @property
    def is_spent(self) -> bool:
        return self._credit < 0 and self._settle() < 0

    def _settle(self) -> float:
        now = time.monotonic()
        earned = (now - self._counted) * limits.current.costly_share / 2
        is_free = now > self._contended_until or limits.current.costly_share == 1
        self._credit = _BURST if is_free else min(self._credit + earned, _BURST)
        self._counted = now
        return self._credit

    def wait(self, is_wanted: Callable[[], bool]) -> None:
        """Sleep until there is credit. Raise `Interrupted` if the work is no longer wanted."""
        while is_wanted():
            if not self.is_spent:
                return
            time.sleep(min(abs(self._credit) * 2 / limits.current.costly_share, _LONGEST_SLEEP))
        raise Interrupted

    @contextmanager
    def pacing(self, is_wanted: Callable[[], bool], *, is_costly: bool = False) -> Iterator[None]:
        """For a thread's own work. Past what is free, it runs in turns, while there is credit.

        Work that is known to be costly waits for its first turn too.
        """
        start = time.thread_time()
        charged, is_heavy = FREE_COMPILE, False

        def pause() -> None:
            nonlocal charged, is_heavy
            if (taken := time.thread_time() - start) <= charged:
                return
            turn.close()
            self.charge(taken - charged)
            charged = taken
            if taken > _HEAVY and not is_heavy:
                held.enter_context(self._heavy)
                is_heavy = True
            self.wait(is_wanted)
            turn.enter_context(self._turns.take())

        try:
            with ExitStack() as held, ExitStack() as turn, watched(pause):
                if is_costly:
                    turn.enter_context(self._turns.take())
                yield
        finally:  # Some work has no point at which to pause.
            self.charge(max(time.thread_time() - start - charged, 0))
        if time.thread_time() - start > FREE_COMPILE:
            self.wait(is_wanted)


@contextmanager
def giving_up_after(seconds: float) -> Iterator[None]:
    """Raise `Interrupted` in this thread's work, once it has taken so much processor time."""
    deadline = time.thread_time() + seconds

    def check() -> None:
        if time.thread_time() > deadline:
            raise Interrupted

    with watched(check):
        yield


class Spending:
    """What one request's steps take beyond what is free."""

    def __init__(self, share: Share | None = None) -> None:
        self._share = share
        self._total = 0.0
        self._ordinary_from = 0.0  # the count of tokens that will have paid for it

    def add(self, seconds: float, token_count: int) -> None:
        """After a call that took more than `FREE_CALL`."""
        excess = seconds - FREE_CALL
        self._total += excess
        self._ordinary_from = max(self._ordinary_from, token_count) + excess / FREE_CALL
        if self._share is not None:
            self._share.charge(excess)
        if self._total > (most := limits.current.request_seconds):
            raise limits.exceeded("request_seconds", f"the request's steps take over {most:g} s")

    def is_costly(self, token_count: int) -> bool:
        return (self._ordinary_from - token_count) * FREE_CALL > _COSTLY
