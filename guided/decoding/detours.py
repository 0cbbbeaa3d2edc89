"""Steers the outputs of one prompt away from those that it has had.

An output that must not come again is left where the model was least sure of it. To ban only its
last token would also give another text, but one that the model never meant, such as 420 for 42.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from guided.decoding.backend import Logits
from guided.decoding.sampling import Sampler

Path = tuple[int, ...]


class _Choice(NamedTuple):
    position: int  # in the prompt and the output together
    token: int
    margin: float  # of its logit, over the best of the other tokens


class Detours:
    """For the outputs of one prompt, one at a time."""

    def __init__(self) -> None:
        self.count = 0
        self.choices: list[_Choice] = []  # of the latest output, where it had more than one
        # For a token after some choices: the least that it then costs to leave what is avoided.
        self.penalties: dict[Path, dict[int, float]] = defaultdict(dict)

    def sampler(self, usual: Sampler) -> Sampler:
        """For the next output. Once one is avoided, it takes the likeliest that is left."""
        self.choices = []
        greedy = Sampler(replace(usual.sampling, temperature=0), None)
        return _Steered(greedy if self.count else usual, self)

    def avoid_latest(self, fault: range) -> bool:
        """The next output will leave it at one of the positions in `fault`.

        False if it had no choice there, or if the engine did not use the sampler.
        """
        tokens, cost = tuple(each.token for each in self.choices), math.inf
        for place, (position, token, margin) in reversed([*enumerate(self.choices)]):
            if position not in fault:
                continue
            penalties = self.penalties[tokens[:place]]
            penalties[token] = penalties.get(token, 0.0) + cost
            # A hair more, so that a tie goes to the other token.
            cost = min(cost, max(margin, 0.0) + 1e-3)
        self.count += 1
        return cost < math.inf


class _Steered(Sampler):
    def __init__(self, sampler: Sampler, detours: Detours) -> None:
        super().__init__(replace(sampler.sampling, temperature=1), None)  # It sees every choice.
        self._sampler, self._detours = sampler, detours

    def pick(self, logits: Logits, tokens: Sequence[int]) -> int:
        choices = self._detours.choices
        path = tuple(each.token for each in choices)
        for token, penalty in self._detours.penalties.get(path, {}).items():
            logits[token] -= penalty
        token = self._sampler.pick(logits, tokens)
        taken, logits[token] = float(logits[token]), -math.inf
        choices.append(_Choice(len(tokens), token, taken - float(logits.max())))
        return token
