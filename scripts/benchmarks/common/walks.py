"""Random walks through guided's masks: none may stall, and each must end in a valid document."""

from __future__ import annotations

import random
import signal
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from benchmarks.common.corpus import EOS_TOKEN_ID, Case
from benchmarks.common.engines import Engine
from benchmarks.common.oracle import UndecidedError, find_fault
from benchmarks.common.report import format_table

# A walk roams for up to the first number of steps, and then heads for the end.
_ROAMING_STEPS = 150
_MAX_STEPS = 5000


class Ending(str, Enum):
    VALID = "valid"
    INVALID = "invalid"
    STALLED = "stalled"
    CRASHED = "crashed"
    TIMED_OUT = "timed out"
    UNFINISHED = "unfinished"
    UNJUDGED = "unjudged"
    REFUSED = "refused"


class Walk(NamedTuple):
    name: str
    ending: Ending
    cause: str = ""


class _OutOfTime(BaseException):
    """Not an `Exception`, so that no handler on the way mistakes it for its own."""


class Walker:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._texts = [text or b"" for text in engine.tokens]
        self._everything = self._pack([True] * len(self._texts))
        self._single_bytes = self._pack([len(text) == 1 for text in self._texts])
        self._printable = self._pack([len(t) == 1 and b" " < t <= b"~" for t in self._texts])
        self._closers = self._pack([text in (b'"', b"]", b"}") for text in self._texts])
        self._punctuated = self._pack([any(c in text for c in b'",]}') for text in self._texts])

    def walk_case(self, case: Case, count: int, time_limit: float) -> Iterator[Walk]:
        compiled = None
        for seed in range(count):
            text = bytearray()
            try:
                with _deadline(time_limit):
                    if compiled is None:
                        compiled = self._engine.compile(case)
                    ending = self._walk(compiled, random.Random(f"{case.name} {seed}"), text)
                    cause = find_fault(case.schema_json, bytes(text)) if ending is None else None
                    ending = ending or (Ending.INVALID if cause else Ending.VALID)
            except _OutOfTime:
                ending, cause = Ending.TIMED_OUT, None
            except UndecidedError as error:
                ending, cause = Ending.UNJUDGED, str(error)
            except self._engine.refusals as error:
                # Giving up in the middle of a text leaves its reader stranded.
                ending, cause = Ending.STALLED if text else Ending.REFUSED, str(error)
            except Exception as error:
                ending, cause = Ending.CRASHED, repr(error)
            shown = repr(text[-200:].decode(errors="replace"))
            detail = f"{textwrap.shorten(cause, 200)}: {shown}" if cause else shown
            yield Walk(f"{case.name} walk {seed}", ending, detail)

    def _walk(self, compiled: Any, rng: random.Random, text: bytearray) -> Ending | None:
        """Add tokens to `text`. None means that it reached end-of-sequence."""
        fill, advance, _ = self._engine.start(compiled)
        mask = self._engine.bitmask[0].view(np.uint32)
        roaming_steps = rng.randrange(_ROAMING_STEPS)
        for step in range(_MAX_STEPS):
            fill()
            if int(mask[EOS_TOKEN_ID >> 5]) >> (EOS_TOKEN_ID & 31) & 1 and rng.random() < 0.5:
                return None
            # Uniform choices would hardly ever leave a string.
            if step < roaming_steps or rng.random() < 0.1:
                kinds = [rng.choice([self._everything, self._single_bytes, self._punctuated])]
            else:
                kinds = [self._closers, self._printable]
            token = _choose(mask, [*kinds, self._everything], rng)
            if token is None:
                return Ending.STALLED
            if not advance(token):
                raise RuntimeError(f"the mask allows {self._texts[token]!r}, but advancing fails")
            if token == EOS_TOKEN_ID:
                return None
            text += self._texts[token]
        return Ending.UNFINISHED

    def choose_roaming(self, rng: random.Random) -> int | None:
        """A token of the last mask that was filled, with no eye on the end."""
        kind = rng.choice([self._everything, self._single_bytes, self._punctuated])
        return _choose(self._engine.bitmask[0].view(np.uint32), [kind, self._everything], rng)

    def _pack(self, flags: list[bool]) -> npt.NDArray[np.uint32]:
        bits = np.zeros(self._engine.bitmask.size * 32, dtype=bool)
        bits[: len(flags)] = flags
        return np.packbits(bits, bitorder="little").view(np.uint32)


def format_walks(walks: Iterable[Walk]) -> str:
    counts = Counter(walk.ending for walk in walks)
    rows = [
        ["walks", *(ending.value for ending in Ending)],
        [f"{counts.total():,}", *(f"{counts[ending]:,}" for ending in Ending)],
    ]
    return f"Random walks through guided's masks:\n\n{format_table(rows)}"


def format_failed_walks(walks: list[Walk]) -> str:
    lines = [
        f"- {ending.value}: {walk.name}: {walk.cause}"
        for ending in Ending
        for walk in walks
        if walk.ending is ending and ending not in (Ending.VALID, Ending.REFUSED)
    ]
    return "\n".join([f"Failed walks: {len(lines)}", *lines])


def _choose(
    mask: npt.NDArray[np.uint32], kinds: list[npt.NDArray[np.uint32]], rng: random.Random
) -> int | None:
    """An allowed token of the first kind that has one. Unpacking the mask would be far slower."""
    for kind in kinds:
        words = mask & kind
        if len(places := words.nonzero()[0]):
            place = int(places[rng.randrange(len(places))])
            word = int(words[place])
            return 32 * place + rng.choice([bit for bit in range(32) if word >> bit & 1])
    return None


@contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    def interrupt(*_: object) -> None:
        raise _OutOfTime

    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
