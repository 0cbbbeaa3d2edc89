"""Picks a token from a row of logits."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from guided.decoding.backend import Logits
from guided.errors import GenerationError

# Any colder, and the logits would overflow.
_MIN_TEMPERATURE = 1e-20
_BLOCK = 512


@dataclass(frozen=True)
class Sampling:
    """They apply in this order, after the mask, and mean what they do in transformers."""

    logit_bias: Mapping[int, float] = field(default_factory=dict)
    repetition_penalty: float = 1.0
    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0

    @property
    def takes_the_best(self) -> bool:
        return not self.temperature and not self.logit_bias and self.repetition_penalty == 1


class Sampler:
    """For one sequence. What it draws depends on its seed, and not on its batch or its drafts."""

    def __init__(self, sampling: Sampling, seed: int | Sequence[int] | None) -> None:
        self.sampling = sampling
        self._generator = np.random.default_rng(seed) if sampling.temperature else None

    def pick(self, logits: Logits, tokens: Sequence[int]) -> int:
        """It changes `logits`. `tokens` are the prompt and the output so far."""
        sampling = self.sampling
        if bias := sampling.logit_bias:
            logits[list(bias)] += list(bias.values())
        if (penalty := sampling.repetition_penalty) != 1:
            seen = np.array(tokens)
            seen = seen[seen < len(logits)]
            logits[seen] *= np.where(logits[seen] < 0, penalty, 1 / penalty)
        best = int(logits.argmax())
        check_best(float(logits[best]))
        if self._generator is None or logits[best] == math.inf:
            return best
        with np.errstate(over="ignore"):
            weights = logits - logits[best]
            weights /= max(sampling.temperature, _MIN_TEMPERATURE)
        np.exp(weights, out=weights)
        if least := _least_weight(weights, sampling):
            weights *= weights >= least
        # A block and then a token of it, which takes far fewer random numbers than all at once.
        starts = np.arange(0, len(weights), _BLOCK)
        start = _BLOCK * _race(np.add.reduceat(weights, starts), self._generator)
        return start + _race(weights[start : start + _BLOCK], self._generator)


def _race(weights: Logits, generator: np.random.Generator) -> int:
    """A race of exponential clocks.

    Unlike a search of the cumulative weights, it hardly ever turns on the rounding errors that
    differ from batch to batch.
    """
    if len(weights) == 1:
        return 0
    times = generator.standard_exponential(len(weights), dtype=np.float32)
    return int((weights / np.maximum(times, np.float32(1e-30), out=times)).argmax())


def _least_weight(weights: Logits, sampling: Sampling) -> float:
    """The greatest weight is 1."""
    least = 0.0
    if 0 < (count := sampling.top_k) < len(weights):
        # So many parts each have a weight that reaches the bound. Few others do, so few are sorted.
        bound = np.maximum.reduceat(weights, np.arange(count) * (len(weights) // count)).min()
        some = weights[weights >= bound if bound else weights > 0]
        least = float(np.sort(some)[-count:][0])
        weights = some[some >= least]
    if sampling.top_p < 1:
        total = float(weights.sum(dtype=np.float64))
        # The lighter ones could not make up the rest together, so they need no sorting.
        heavy = np.sort(weights[weights >= total * (1 - sampling.top_p) / len(weights)])[::-1]
        last = np.searchsorted(heavy.cumsum(dtype=np.float64), total * sampling.top_p)
        least = float(heavy[min(int(last), len(heavy) - 1)])
    return max(least, sampling.min_p)


def check_best(logit: float) -> None:
    """For the greatest of the masked logits."""
    if math.isnan(logit):
        raise GenerationError("the logits are NaN: float16 or quantised weights may overflow")
    if logit == -math.inf:
        raise GenerationError(
            "no token that the constraint allows has a finite logit: a minimum length, bad words, "
            "a logit bias or another logits processor can cause it"
        )
