"""A request's settings, with the two penalties that only OpenAI's API has."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from guided.chat.requests import Request
from guided.decoding.backend import Logits
from guided.decoding.generation import Generation
from guided.decoding.sampling import Sampler, Sampling
from guided.jobs.engine import Call
from guided.jobs.settings import Settings
from guided.server.bodies import Body


@dataclass(frozen=True)
class Penalised(Sampling):
    frequency_penalty: float = 0.0
    presence_penalty: float = 0.0

    @property
    def takes_the_best(self) -> bool:
        return super().takes_the_best and not (self.frequency_penalty or self.presence_penalty)


def sampling_of(body: Body) -> Penalised:
    """Greedy, unless the request shows that it wants a draw. A small model's draws are poor."""
    is_drawn = body.n > 1 or body.top_p < 1 or body.top_k > 0 or body.min_p > 0
    return Penalised(
        logit_bias={int(token): bias for token, bias in body.logit_bias.items()},
        repetition_penalty=body.repetition_penalty,
        temperature=float(is_drawn) if body.temperature is None else body.temperature,
        top_k=max(body.top_k, 0),
        top_p=body.top_p,
        min_p=body.min_p,
        frequency_penalty=body.frequency_penalty,
        presence_penalty=body.presence_penalty,
    )


class ServedCall(Call):
    def __init__(
        self,
        settings: Settings,
        top_logprobs: int | None,
        generation: Callable[..., Generation],
        has_encoder: bool,
    ) -> None:
        super().__init__(settings)
        self.is_streamed = True  # So that an engine's own loop stops when the client hangs up.
        self.has_logprobs, self.top_logprobs = top_logprobs is not None, top_logprobs
        self.generation, self._has_encoder = generation, has_encoder

    def sampler(self, request: Request) -> Sampler:
        usual, sampling = super().sampler(request), self.settings.sampling
        assert isinstance(sampling, Penalised)
        if sampling.frequency_penalty or sampling.presence_penalty:
            return _Penalising(usual, sampling, 0 if self._has_encoder else request.prompt.length)
        return usual


class _Penalising(Sampler):
    """Unlike `repetition_penalty`, they count the output alone."""

    def __init__(self, usual: Sampler, sampling: Penalised, start: int) -> None:
        self._usual, self._start = usual, start
        self.sampling = self._penalties = sampling

    def pick(self, logits: Logits, tokens: Sequence[int]) -> int:
        ids, counts = np.unique(np.array(tokens[self._start :], int), return_counts=True)
        logits[ids] -= counts * self._penalties.frequency_penalty + self._penalties.presence_penalty
        return self._usual.pick(logits, tokens)
