"""What drafters learn: which token followed a context, and how often a kind of guess is right."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable
from contextlib import suppress
from typing import TypeAlias

from guided.errors import GuidedError

# A source of guesses, and then whatever sets one of its guesses apart, the most telling first.
Kind: TypeAlias = tuple[Hashable, ...]
Followers: TypeAlias = tuple[tuple[bytes, float], ...]  # with their weights, the heaviest first

_MAX_CONTEXTS = 20_000
_MAX_FOLLOWERS = 4
# What each observation leaves of the weight of those before it.
_FOLLOWER_DECAY = 0.8
_RATE_DECAY = 0.97
# A kind's rate starts at that of the broader kind, as if from so many tries.
_PRIOR_TRIES = 3
_SOURCES = ("forced", "layout", "memory", "prompt")
# The rates before anything is known, by the second part of a kind.
_FIRST_RATES = {
    "text": 0.9,
    "marks": 0.9,
    "key": 0.9,
    "gap": 0.8,
    "copy": 0.75,
    "copy of a stop": 0.2,
    "value": 0.75,
}
_OTHER_RATE = 0.45


class Contexts:
    """The tokens that followed each context. The least recently used contexts are forgotten.

    Each operation on the dictionary is atomic, and a race costs at most an observation.
    """

    def __init__(self) -> None:
        self._followers: OrderedDict[Hashable, Followers] = OrderedDict()

    def __len__(self) -> int:
        return len(self._followers)

    def get(self, context: Hashable) -> Followers:
        return self._followers.get(context, ())

    def add(self, context: Hashable, text: bytes) -> None:
        known = self._followers.pop(context, ())
        weights = {each: weight * _FOLLOWER_DECAY for each, weight in known}
        weights[text] = weights.get(text, 0) + 1
        ranked = sorted(weights.items(), key=lambda item: -item[1])
        self._followers[context] = tuple(ranked[:_MAX_FOLLOWERS])
        if len(self._followers) > _MAX_CONTEXTS:
            with suppress(KeyError):
                self._followers.popitem(last=False)


class DraftMemory:
    """What drafters share. Keep one for each model; any number of threads may use it.

    It holds layout, and how often each kind of guess was right. With `share_values`, it also holds
    the rest of the outputs, which one caller could then guess from the timing of their own.
    """

    def __init__(self, share_values: bool = False) -> None:
        if not isinstance(share_values, bool):
            raise GuidedError(f"share_values must be True or False, not {share_values!r:.60}")
        self.layout = Contexts()
        self.values = Contexts() if share_values else None
        self._rates: dict[Kind, tuple[float, float]] = {}  # hits and tries; there are few kinds
        self._counts = {source: [0, 0] for source in _SOURCES}

    @property
    def acceptance(self) -> dict[str, tuple[int, int]]:
        """For each source, how many of its draft tokens were accepted, and how many were judged."""
        return {source: (right, judged) for source, (right, judged) in self._counts.items()}

    def count(self, kind: Kind, is_right: bool) -> None:
        counts = self._counts[str(kind[0])]
        counts[0] += is_right
        counts[1] += 1

    def chance(self, kind: Kind) -> float:
        rate = _FIRST_RATES.get(str(kind[1]), _OTHER_RATE)
        for broader in (kind[:2], kind[:4], kind):
            hits, tries = self._rates.get(broader, (0, 0))
            rate = (hits + _PRIOR_TRIES * rate) / (tries + _PRIOR_TRIES)
        return rate

    def score(self, kind: Kind, is_right: bool) -> None:
        for broader in {kind[:2], kind[:4], kind}:
            hits, tries = self._rates.get(broader, (0, 0))
            self._rates[broader] = hits * _RATE_DECAY + is_right, tries * _RATE_DECAY + 1
