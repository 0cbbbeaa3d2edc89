"""Weighs a prompt's labels, with the model's bias between them taken out.

Each method is a generator of rounds, which its caller runs to their end.
"""

from __future__ import annotations

import contextlib
import hashlib
import math
from collections.abc import Generator, Hashable, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from guided.chat.requests import Request, Requests
from guided.decoding.endings import Endings, Search, Steps, Weights, log_sum, scaled
from guided.decoding.logprobs import Scoring
from guided.decoding.loop import Loop
from guided.decoding.prefixes import common_length
from guided.errors import GuidedError
from guided.jobs.engine import Engine
from guided.jobs.label_questions import Asking, Plan, Questions

# The most by which one label's log-probability may lead for a prompt with no content. Any more is
# taken for the right answer to such a prompt, as "neutral" is, and not for a bias.
_MOST_LEAD = 1.0
_FINALISTS, _FINALIST_RATIO = 8, 1000
# A model that can pick from a short list is right more often than the texts' likelihoods are.
_SHARE_BESIDE_A_LIST = 1 / 3
_TEXT_TOKENS = 48  # A text's start shows its subject, and each finalist pays for each token.
_TEXT_CHARACTERS = 20 * _TEXT_TOKENS


class Round(NamedTuple):
    loop: Loop
    tasks: list[Scoring]


Result = TypeVar("Result")
Rounds: TypeAlias = Generator[Round, None, Result]


class Weigher:
    """For the prompts of one call. No prompt's weights depend on another's."""

    def __init__(
        self, engine: Engine, maker: Requests, questions: Questions, tolerance: float
    ) -> None:
        self._engine, self._maker, self._questions = engine, maker, questions
        self._tolerance = tolerance
        self._biases: dict[Hashable, Steps] = {}
        self._measuring: set[Hashable] = set()

    def probabilities(self, plan: Plan) -> Rounds[list[float]]:
        """The likeliest labels share their weight anew, by the mean of all that is known."""
        weights = (yield from self._search(plan.first, self._tolerance)).weights()
        finalists = self._finalists(weights)
        opinions = [weights[finalists]]
        if plan.second and finalists[1:]:
            opinions.append((yield from self._search(plan.second, 0, finalists)).weights())
        if plan.text and finalists[1:]:
            likelihoods = yield from self._likelihoods(plan.text, finalists)
            opinions.append(self._fits(likelihoods, finalists, plan.first.way.is_listed))
        if opinions[1:] and math.isfinite(log_sum(mean := np.mean(opinions, axis=0))):
            weights[finalists] = scaled(mean) + log_sum(opinions[0])
        probabilities: list[float] = np.exp(weights).tolist()
        return probabilities

    def _finalists(self, weights: Weights) -> list[int]:
        order = np.argsort(-weights, kind="stable").tolist()
        least, none = weights[order[0]] - math.log(_FINALIST_RATIO), self._questions.none
        likely = [each for each in order if weights[each] > least]
        return likely[:_FINALISTS] + [each for each in likely[_FINALISTS:] if each == none]

    def _search(
        self, asking: Asking, tolerance: float, labels: Sequence[int] = ()
    ) -> Rounds[Search]:
        """Among some `labels`, or else all."""
        trie = asking.endings
        trie = Endings([trie.endings[each] for each in labels], trie.ends) if labels else trie
        loop, prompt = self._scoring(asking.request, max(map(len, trie.endings)))
        search = Search(trie, prompt, tolerance)
        try:
            # Before the bias is looked up, so that the backend has seen any change of its weights.
            yield from _run(loop, [search.first])
            bias = (yield from self._bias(asking, loop)) if asking.probes else {}
            for tasks in search.rounds(bias):
                yield from _run(loop, tasks)
        finally:
            search.is_over = True
        return search

    def _scoring(self, request: Request, room: int) -> tuple[Loop, list[int]]:
        loop, prompt = self._engine.scoring(request)
        if (context := loop.backend.context) is not None and len(prompt) + room > context:
            full = self._engine.when_full(context)
            raise GuidedError(f"{request.prompt.place} leaves no room for a label: {full}")
        return loop, prompt

    def _bias(self, asking: Asking, loop: Loop) -> Rounds[Steps]:
        key = asking.endings, id(asking.probes)
        while key in self._measuring:  # for another prompt
            yield Round(loop, [])
        if key not in self._biases:
            self._measuring.add(key)
            try:
                mean = yield from self._kept_mean(asking, loop)
            finally:
                self._measuring.remove(key)
            self._biases[key] = self._adjusted(mean, asking)
        return self._biases[key]

    def _kept_mean(self, asking: Asking, loop: Loop) -> Rounds[Steps]:
        """Later calls use it too, for as long as the model's weights are known to be the same."""
        if loop is not self._engine.loop:
            return (yield from self._mean(asking))
        version = loop.backend.weights_version
        prompts = [self._engine.scoring(each)[1] for each in asking.probes]
        content = repr((prompts, asking.endings.endings, asking.endings.ends, version))
        key, new = hashlib.sha256(content.encode()).digest(), list[Steps]()
        with contextlib.suppress(IndexError):
            return self._engine.memo.get(key, new.pop)
        new.append((yield from self._mean(asking)))
        return self._engine.memo.get(key, new.pop)

    def _mean(self, asking: Asking) -> Rounds[Steps]:
        """Of each step's log-probability, after the prompts that have no content."""
        found = []
        for probe in asking.probes:
            blank = asking._replace(request=probe, probes=())
            found.append((yield from self._search(blank, 0)).steps)
        means = {step: sum(each[step] for each in found) / len(found) for step in found[0]}
        # Nothing can be divided by no chance at all.
        return {step: mean if math.isfinite(mean) else 0.0 for step, mean in means.items()}

    def _adjusted(self, mean: Steps, asking: Asking) -> Steps:
        bias, trie = dict(mean), asking.endings
        weights = [trie.weight(each, mean) for each in trie.endings]
        most = sorted(weights)[-2:][0] + _MOST_LEAD if asking.way.is_listed else math.inf
        for label, (ending, weight) in enumerate(zip(trie.endings, weights, strict=True)):
            # That a label is common among the examples is knowledge, and not bias.
            prior = math.log1p(self._questions.example_counts[label])
            bias[trie.own_step(ending)] -= max(weight - most, 0) + prior
        return bias

    def _likelihoods(self, text: str, labels: Sequence[int]) -> Rounds[Weights]:
        """The log-probability that a text about each label begins as this one does."""
        requests = [self._questions.topic_request(each) for each in labels]
        tokens = self._engine.text_ids(
            self._maker, requests[0], text[:_TEXT_CHARACTERS], _TEXT_TOKENS
        )
        starts = [self._scoring(each, len(tokens)) for each in requests]
        first = starts[0][1]
        shared = min(common_length(first, prompt, len(first)) for _, prompt in starts)
        tasks, rounds = [], dict[Loop, list[Scoring]]()
        for loop, prompt in starts:
            tasks.append(task := Scoring(prompt + tokens[:-1], [[t] for t in tokens], kept=shared))
            rounds.setdefault(loop, []).append(task)
        for loop, own in rounds.items():
            yield from _run(loop, own)
        return np.array([sum(sum(each.values()) for each in task.logprobs) for task in tasks])

    def _fits(self, likelihoods: Weights, labels: Sequence[int], is_listed: bool) -> Weights:
        """Whether any label fits is always left to the likelihoods in full."""
        is_none = np.array([each == self._questions.none for each in labels])
        best, share = likelihoods[~is_none].max(), _SHARE_BESIDE_A_LIST if is_listed else 1
        # The more labels there are, the better one of them fits any text by chance.
        by_chance = math.log((len(self._questions.labels) - 1) / 2)
        return np.where(is_none, likelihoods + by_chance, share * likelihoods + (1 - share) * best)


def _run(loop: Loop, tasks: list[Scoring]) -> Rounds[None]:
    yield Round(loop, tasks)
    for task in tasks:
        if task.error is not None:
            raise task.error
