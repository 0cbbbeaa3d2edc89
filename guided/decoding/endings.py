"""The probability of each of some endings to a prompt, by a best-first search of their trie.

A branch can hold no more than the probability of reaching it. So the search stops when all the
branches that it has not entered could not change any result by more than a tolerance.

With a bias, each step's probability is divided by that step's bias. A branch can then gain weight
further down, so the weight of reaching it is an estimate, and no longer a bound.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from guided.decoding.logprobs import Scoring
from guided.errors import GenerationError

Tokens = tuple[int, ...]
Weights = NDArray[np.float64]  # logarithms, one for each ending
Steps = Mapping[Tokens, float]  # for a node, the log-probability of its last token
_END = -1  # after an ending, for any of the tokens that end it
# So few cost little more than one, and are all scored.
_FEW = 8


class Endings:
    """An ending's weight is the chance that its tokens come, and then one of `ends`."""

    def __init__(self, endings: Sequence[Tokens], ends: Sequence[int]) -> None:
        self.endings, self.ends = endings, list(ends)
        self.below: dict[Tokens, list[Tokens]] = defaultdict(list)
        for ending in endings:
            for length in range(len(ending) + 1):
                self.below[ending[:length]].append(ending)
        self.next_tokens = {
            node: list(dict.fromkeys(each[len(node)] for each in below if each != node))
            for node, below in self.below.items()
        }

    def weight(self, ending: Tokens, steps: Steps) -> float:
        return sum(steps[node] for node in _path(ending))

    def own_step(self, ending: Tokens) -> Tokens:
        """The first that it shares with no other."""
        return next(node for node in _path(ending) if len(self.below.get(node, ())) < 2)


class Search:
    """For one prompt. Run `first`, then each of the `rounds`, and then read `weights`."""

    def __init__(self, trie: Endings, prompt: list[int], tolerance: float) -> None:
        self._trie, self._prompt, self._tolerance = trie, prompt, tolerance
        self._frontier: dict[Tokens, float] = {(): 0.0}  # the log-weight of reaching each
        self._weights: dict[Tokens, float] = {}
        self._bias: Steps = {}
        self.steps: dict[Tokens, float] = {}  # all that were scored, with no bias taken out
        self.is_over = False  # Its caller sets it, so that the prompt's sequence is let go.
        self.first = self._task((), ())

    def rounds(self, bias: Steps) -> Iterator[list[Scoring]]:
        self._bias, tasks = bias, [self.first]
        paths: list[tuple[Tokens, Tokens]] = [((), ())]
        while True:
            for (node, end), task in zip(paths, tasks, strict=True):
                for length, logprobs in enumerate(task.logprobs, len(node)):
                    self._enter(end[:length], logprobs)
            paths = [(node, self._trie.below[node][0]) for node in self._worth_entering()]
            if not paths:
                return
            yield (tasks := [self._task(*path) for path in paths])

    def weights(self) -> Weights:
        """Scaled to add up to 1. An ending that was not reached gets a part of its branch's."""
        weights = dict(self._weights)
        for node, logprob in self._frontier.items():
            below = self._trie.below[node]
            weights.update(dict.fromkeys(below, logprob - math.log(len(below))))
        return scaled(np.array([weights[each] for each in self._trie.endings]))

    def _task(self, node: Tokens, end: Tokens) -> Scoring:
        """A call costs more than a token, so it goes from the node all the way to an ending."""
        trie, lengths = self._trie, range(len(node), len(end) + 1)
        candidates = [trie.next_tokens[end[:length]] + trie.ends for length in lengths]
        task = Scoring([*self._prompt, *end], candidates, kept=len(self._prompt))
        task.is_prefix_needed = lambda: not self.is_over
        return task

    def _enter(self, node: Tokens, logprobs: dict[int, float]) -> None:
        trie, reached = self._trie, self._frontier.pop(node)

        def after(token: int, logprob: float) -> float:
            self.steps[step := (*node, token)] = logprob
            return reached + logprob - self._bias.get(step, 0.0)

        if node in trie.below[node]:
            self._weights[node] = after(_END, log_sum(logprobs[end] for end in trie.ends))
        for token in trie.next_tokens[node]:
            self._frontier[(*node, token)] = after(token, logprobs[token])

    def _worth_entering(self) -> list[Tokens]:
        nodes = sorted(self._frontier, key=lambda node: self._frontier[node])
        if len(self._trie.endings) <= _FEW or not self._tolerance or not nodes:
            return nodes
        # Before any ending is known, the likeliest branch stands for what will be found.
        found = log_sum(self._weights.values() or [self._frontier[nodes[-1]]])
        with np.errstate(invalid="ignore"):
            left = np.logaddexp.accumulate([self._frontier[node] for node in nodes])
        skipped = int((left < found + math.log(self._tolerance)).sum())
        # Where endings gain weight on the way, the best few often settle the matter.
        return nodes[skipped:][-_FEW:] if self._bias else nodes[skipped:]


def scaled(weights: Weights) -> Weights:
    if not math.isfinite(total := log_sum(weights)):
        raise GenerationError("the model's scores are NaN, or give no label a chance")
    return weights - total


def log_sum(logprobs: Iterable[float]) -> float:
    with np.errstate(invalid="ignore"):
        return float(np.logaddexp.reduce(list(logprobs)))


def _path(ending: Tokens) -> list[Tokens]:
    return [(*ending, _END)[: length + 1] for length in range(len(ending) + 1)]
