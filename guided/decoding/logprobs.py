"""What the model thought of a token, before and after the mask."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from guided.decoding.backend import Logits
from guided.decoding.tasks import Task

_LEAST_LIKELY = math.log(0.002)
_SCORED_AT_ONCE = 64  # Each takes a row of logits.


class Logprobs(NamedTuple):
    """Neither has any penalty or temperature in it."""

    before: float
    after: float  # among the tokens that the mask allowed
    favourite: int  # the model's likeliest token, allowed or not
    of_favourite: float
    is_overruled: bool  # The mask banned the favourite.
    likely: dict[int, float]  # all the tokens that had a real chance before the mask


def log_total(logits: Logits) -> float:
    """The logarithm of the sum of their exponentials."""
    best = float(logits.max())
    if not math.isfinite(best):
        return best
    return best + math.log(np.exp(logits - np.float32(best)).sum(dtype=np.float64))


def logprobs_of(token: int, logits: Logits, masked: Logits, top: int = 0) -> Logprobs:
    """`likely` gets at least the `top` likeliest."""
    total, favourite, own = log_total(logits), int(logits.argmax()), float(logits[token])
    likely = np.flatnonzero(logits > total + _LEAST_LIKELY)
    if len(likely) < (top := min(top, len(logits))):
        likely = np.argpartition(logits, -top)[-top:]
    return Logprobs(
        before=own - total,
        after=own - (total if masked is logits else log_total(masked)),
        favourite=favourite,
        of_favourite=float(logits[favourite]) - total,
        is_overruled=bool(masked[favourite] == -math.inf),
        likely=dict(zip(likely.tolist(), (logits[likely] - total).tolist(), strict=True)),
    )


class Scoring(Task):
    """The log-probabilities of some `candidates` for the token after each of the last tokens."""

    def __init__(self, tokens: list[int], candidates: Sequence[list[int]], kept: int) -> None:
        self.tokens, self.candidates, self._kept = tokens, candidates, kept
        self.logprobs: list[dict[int, float]] = []

    @property
    def first_scored(self) -> int:
        return len(self.tokens) - len(self.candidates)

    @property
    def kept(self) -> int:
        return self._kept

    def positions(self, draft: list[int]) -> list[int]:
        return list(range(self.first_scored, len(self.tokens)))

    def take(self, draft: list[int], logits: Mapping[int, Logits]) -> None:
        self.logprobs = [
            dict(zip(tokens, (row[tokens] - np.float64(log_total(row))).tolist(), strict=True))
            for tokens, row in zip(self.candidates, logits.values(), strict=True)
        ]
        self.end()


class PromptScoring(Task):
    """The `Logprobs` of each token of a prompt but the first."""

    def __init__(self, prompt: list[int], top: int) -> None:
        self._prompt, self._top = prompt, top
        self.logprobs: list[Logprobs] = []
        self.take([], {})

    @property
    def first_scored(self) -> int:
        return len(self.logprobs)

    def positions(self, draft: list[int]) -> list[int]:
        return list(range(self.first_scored, len(self.tokens)))

    def take(self, draft: list[int], logits: Mapping[int, Logits]) -> None:
        prompt = self._prompt
        self.logprobs += [logprobs_of(prompt[n + 1], r, r, self._top) for n, r in logits.items()]
        self.tokens = prompt[: min(self.first_scored + _SCORED_AT_ONCE, len(prompt) - 1)]
        if self.first_scored == len(self.tokens):
            self.end()
