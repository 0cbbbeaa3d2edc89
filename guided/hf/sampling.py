"""Samples each row from a seed of its own, so that its batch has no say in what it draws.

`generate()` draws for all rows from one generator. So the sampling is done here, by adding Gumbel
noise to the scores, and `generate()` is left to take the best. Unlike a search of the cumulative
probabilities, that hardly ever turns on the rounding errors that differ from batch to batch.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any

import torch
import transformers

from guided.hf.settings import find_setting

# In the order in which `generate()` applies them, each with the value that turns it off.
_WARPERS = {
    "top_k": ("TopKLogitsWarper", 0),
    "top_p": ("TopPLogitsWarper", 1.0),
    "min_p": ("MinPLogitsWarper", None),
    "typical_p": ("TypicalLogitsWarper", 1.0),
    "epsilon_cutoff": ("EpsilonLogitsWarper", 0.0),
    "eta_cutoff": ("EtaLogitsWarper", 0.0),
}
# Any colder, and the scores would overflow.
_MIN_TEMPERATURE = 1e-20


class RowSampler(transformers.LogitsProcessor):
    """Serves one call. Each row has a seed, and the length of its prompt without padding."""

    def __init__(
        self, model: Any, settings: Mapping[str, Any], rows: Sequence[tuple[int, int]]
    ) -> None:
        self._rows = rows
        self._step = 0
        self._temperature = max(find_setting("temperature", model, settings) or 1, _MIN_TEMPERATURE)
        self._warpers = [
            getattr(transformers, warper)(value)
            for name, (warper, off) in _WARPERS.items()
            if (value := find_setting(name, model, settings)) not in (None, off)
        ]

    @staticmethod
    def settings_left(settings: Mapping[str, Any]) -> dict[str, Any]:
        """Those for the `generate()` that follows this sampler."""
        taken = ("temperature", *_WARPERS)
        return {k: v for k, v in settings.items() if k not in taken} | {"do_sample": False}

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        scores = scores / self._temperature
        for warper in self._warpers:
            scores = warper(input_ids, scores)
        noise = torch.empty_like(scores)
        generator = torch.Generator(scores.device)
        for row, (seed, length) in zip(noise, self._rows, strict=True):
            # Anew at each token: the CPU's generator keeps 32 bits, which two rows may well share.
            digest = sha256(f"{seed} {length + self._step}".encode()).digest()
            row.uniform_(generator=generator.manual_seed(int.from_bytes(digest[:8], "big")))
        self._step += 1
        return scores - noise.clamp_(min=torch.finfo(noise.dtype).tiny).log_().neg_().log_()
