"""How many draft tokens a model call is worth, from what calls have cost."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate
from operator import mul

from guided.errors import GuidedError

# Until a size has been timed, this many more tokens are taken to double a call's time.
_DOUBLING_TOKENS = 24
# A few tokens of padding can make a call quicker: some kernels are slow for two or three rows.
_MAX_PADDING = 3
# One stalled call must not rule a size out.
_MAX_SURPRISE = math.log(2)
_LEVEL_RATE = 0.25
_LEAST_SIZE_RATE = 0.1


def _bucket(tokens: int) -> int:
    """1, 2, 3, 4 to 5, 6 to 7, 8 to 11, and so on."""
    return tokens if tokens < 4 else int(2 * math.log2(tokens) + 0.17 * (tokens > 5))


class CallCosts:
    """The time of a model call by its number of tokens. Keep one for each model.

    A time is the product of a level, which follows the machine's load and the length of the
    context, and a slowly changing factor for the size.
    """

    def __init__(self) -> None:
        self._level: float | None = None  # this and the factors are logarithms
        self._factors: dict[int, tuple[float, int]] = {}  # by bucket, with the calls timed

    def record(self, tokens: int, seconds: float) -> None:
        """A call on `tokens` tokens, over all its rows, took so long. Leave out the prefill."""
        if not (tokens >= 1 and 0 < seconds < math.inf):
            raise GuidedError(f"a call needs tokens and a time above 0, not {tokens} and {seconds}")
        measured = math.log(seconds / (1 + tokens / _DOUBLING_TOKENS))
        level = measured if self._level is None else self._level
        factor, calls = self._factors.get(_bucket(tokens)) or (self._factor(tokens), 0)
        surprise = max(-_MAX_SURPRISE, min(measured - level - factor, _MAX_SURPRISE))
        share = max(1 / (calls + 1), _LEAST_SIZE_RATE)
        self._factors[_bucket(tokens)] = factor + share * surprise, calls + 1
        self._level = level + _LEVEL_RATE * (1 - share) * surprise

    def _factor(self, tokens: int) -> float:
        """That of the nearest size that has been timed."""
        bucket, factors = _bucket(tokens), self._factors
        if bucket not in factors:
            bucket = min(list(factors), key=lambda each: (abs(each - bucket), -each), default=0)
        return factors.get(bucket, (0.0, 0))[0]

    def best_length(self, chances: Sequence[Sequence[float]]) -> int:
        """The draft length that gives the most tokens a second, given each row's `Draft.chances`.

        Shorter drafts are taken to be padded to it, and it may be a little longer than any.
        """
        rows = len(chances)
        gains = [0.0] * (max(map(len, chances), default=0) + _MAX_PADDING)
        for row in chances:
            for place, chance in enumerate(accumulate(row, mul)):
                gains[place] += chance
        if not gains[0]:
            return 0
        costs = [
            math.exp(self._factor(tokens)) * (1 + tokens / _DOUBLING_TOKENS)
            for tokens in range(rows, rows * (len(gains) + 2), rows)
        ]
        # However the times have come out, a draft is never free.
        costs[1:] = [max(cost, 1.1 * costs[0]) for cost in costs[1:]]
        expected = list(accumulate(gains, initial=float(rows)))
        return max(range(len(expected)), key=lambda length: expected[length] / costs[length])
