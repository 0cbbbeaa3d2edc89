"""Picks tokens with llama.cpp's own samplers, so that their settings and seeds mean the same."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import llama_cpp
import numpy as np

from guided.decoding.backend import Logits
from guided.decoding.sampling import Sampler, Sampling, check_best

# A `llama_token_data`
_CANDIDATE = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])


class ChainSampler(Sampler):
    """For the output after `start` tokens. `settings` are those of `Llama.generate`."""

    def __init__(
        self, llm: Any, sampling: Sampling, settings: Mapping[str, Any], start: int
    ) -> None:
        super().__init__(replace(sampling, temperature=1), None)  # It may not take the best.
        self._chain, self._seen = llm._init_sampler(**settings), start

    def pick(self, logits: Logits, tokens: Sequence[int]) -> int:
        # Where the mask left no choice this was not asked, but penalties and draws must count it.
        for token in tokens[self._seen :]:
            self._draw([token], [0.0])
        if bias := self.sampling.logit_bias:
            logits[list(bias)] += list(bias.values())
        check_best(float(logits.max()))
        self._seen = len(tokens) + 1
        return self._draw(np.arange(len(logits)), logits)

    def _draw(self, ids: Any, logits: Any) -> int:
        candidates = np.zeros(len(ids), _CANDIDATE)
        candidates["id"], candidates["logit"] = ids, logits
        data = candidates.ctypes.data_as(llama_cpp.llama_token_data_p)
        array = llama_cpp.llama_token_data_array(data=data, size=len(ids), selected=-1)
        llama_cpp.llama_sampler_apply(self._chain.sampler, ctypes.byref(array))
        token = int(array.data[array.selected].id)
        llama_cpp.llama_sampler_accept(self._chain.sampler, token)
        return token
