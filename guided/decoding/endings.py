"""The probability of each of some endings to a prompt, by a best-first search of their trie.

A branch can hold no more than the probability of reaching it. So the search stops when all the
branches that it has not entered could not change any result by more than a tolerance.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from guided.decoding.logprobs import Scoring
from guided.errors import GenerationError

Tokens = tuple[int, ...]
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


class Search:
    """For one prompt. Run each round of `tasks`, and then read `probabilities`."""

    def __init__(self, trie: Endings, prompt: list[int], tolerance: float) -> None:
        self._trie, self._prompt, self._tolerance = trie, prompt, tolerance
        self._frontier: dict[Tokens, float] = {(): 0.0}  # the log-probability of reaching each
        self._weights: dict[Tokens, float] = {}
        self.is_over = False  # Its caller sets it, so that the prompt's sequence is let go.

    def rounds(self) -> Iterator[list[Scoring]]:
        paths: list[tuple[Tokens, Tokens]] = [((), ())]
        while paths:
            yield (tasks := [self._task(*path) for path in paths])
            for (node, end), task in zip(paths, tasks, strict=True):
                if task.error is not None:
                    raise task.error
                for length, logprobs in enumerate(task.logprobs, len(node)):
                    self._enter(end[:length], logprobs)
            paths = [(node, self._trie.below[node][0]) for node in self._worth_entering()]

    def probabilities(self) -> list[float]:
        """An ending that was not reached gets an equal part of what its branch could hold."""
        weights = dict(self._weights)
        for node, logprob in self._frontier.items():
            below = self._trie.below[node]
            weights.update(dict.fromkeys(below, logprob - math.log(len(below))))
        ordered = np.array([weights[each] for each in self._trie.endings])
        if not math.isfinite(total := _log_sum(ordered.tolist())):
            raise GenerationError("the model's scores are NaN, or give no label a chance")
        probabilities: list[float] = np.exp(ordered - total).tolist()
        return probabilities

    def _task(self, node: Tokens, end: Tokens) -> Scoring:
        """A call costs more than a token, so it goes from the node all the way to an ending."""
        trie, lengths = self._trie, range(len(node), len(end) + 1)
        candidates = [trie.next_tokens[end[:length]] + trie.ends for length in lengths]
        task = Scoring([*self._prompt, *end], candidates, kept=len(self._prompt))
        task.is_prefix_needed = lambda: not self.is_over
        return task

    def _enter(self, node: Tokens, logprobs: dict[int, float]) -> None:
        trie, reached = self._trie, self._frontier.pop(node)
        if node in trie.below[node]:
            self._weights[node] = reached + _log_sum([logprobs[end] for end in trie.ends])
        for token in trie.next_tokens[node]:
            self._frontier[(*node, token)] = reached + logprobs[token]

    def _worth_entering(self) -> list[Tokens]:
        nodes = sorted(self._frontier, key=lambda node: self._frontier[node])
        if len(self._trie.endings) <= _FEW or not self._tolerance:
            return nodes
        # Before any ending is known, the likeliest branch stands for what will be found.
        found = _log_sum(list(self._weights.values()) or [self._frontier[nodes[-1]]])
        with np.errstate(invalid="ignore"):
            left = np.logaddexp.accumulate([self._frontier[node] for node in nodes])
        skipped = int((left < found + math.log(self._tolerance)).sum())
        return nodes[skipped:]


def _log_sum(logprobs: list[float]) -> float:
    with np.errstate(invalid="ignore"):
        return float(np.logaddexp.reduce(logprobs))
