"""guided's sampler and stop strings inside `model.generate()`, to write what guided's loop does."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import transformers

from guided import Vocabulary
from guided.decoding.backend import Logits
from guided.decoding.follower import Row
from guided.decoding.sampling import Sampler
from guided.decoding.stop_strings import StopStrings
from guided.hf.rows import Batch


class Samplers(transformers.LogitsProcessor):
    """Leaves each row only the token that its own sampler picks. It comes after the constraint."""

    def __init__(
        self,
        samplers: Sequence[Sampler],
        prompts: Sequence[list[int]],
        vocabulary: Vocabulary,
        batch: Callable[[], Batch],
        is_stopped: Callable[[list[int]], bool],
    ) -> None:
        """`prompts` have no padding, which a penalty would count."""
        self._samplers, self._prompts = samplers, prompts
        self._ends = vocabulary.eos_token_ids
        self._batch, self._is_stopped = batch, is_stopped

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        logits = scores.float().cpu().numpy()
        steps = zip(self._batch().rows, input_ids.tolist(), logits, strict=True)
        tokens = [[self._pick(number, *step)] for number, step in enumerate(steps)]
        picked = torch.tensor(tokens, device=scores.device)
        return torch.full_like(scores, -math.inf).scatter_(1, picked, 0.0)

    def _pick(self, number: int, row: Row, ids: list[int], logits: Logits) -> int:
        output = ids[len(ids) - row.length :]
        if self._is_stopped(ids) or (row.matcher is None and not {*self._ends}.isdisjoint(output)):
            return self._ends[0]  # `generate()` will pad it, and its scores may be anything.
        # Where the constraint leaves no choice, guided's loop draws nothing.
        if row.matcher is not None:
            is_allowed = logits != -math.inf
            ends = sum(is_allowed[token] for token in self._ends if token < len(logits))
            count = np.count_nonzero(is_allowed)
            if count == 1 or (row.matcher.can_end and count == ends):
                return int(is_allowed.argmax())
        return self._samplers[number].pick(logits, self._prompts[number] + output)


class StopsInOutput(transformers.StoppingCriteria):
    """transformers' own criterion also finds a stop string that begins in the prompt."""

    def __init__(
        self, stops: Sequence[str], vocabulary: Vocabulary, batch: Callable[[], Batch]
    ) -> None:
        self._stops, self._vocabulary, self._batch = stops, vocabulary, batch
        self._most_tokens = max(len(stop.encode(errors="surrogatepass")) for stop in stops)

    def __call__(self, input_ids: Any, scores: Any, **options: Any) -> Any:
        batch = self._batch()
        outputs = zip(batch.rows, input_ids[:, batch.prompt_length :].tolist(), strict=True)
        found = [self._has_stop(output, row.matcher is None) for row, output in outputs]
        return input_ids.new_tensor(found, dtype=torch.bool)

    def _has_stop(self, output: list[int], is_free: bool) -> bool:
        vocabulary = self._vocabulary
        stops = StopStrings(self._stops, vocabulary, keeps_stop=False, skips_special_tokens=is_free)
        texts = [t for t in output if t < vocabulary.size and (vocabulary.tokens[t] or not is_free)]
        return any(map(stops.read, texts[-self._most_tokens :]))
