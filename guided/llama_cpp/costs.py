"""How long llama.cpp takes over a call, by its number of tokens."""

from __future__ import annotations

import platform
from typing import Any, NamedTuple

import llama_cpp

# Its kernels for several tokens work on so many at a time, and are slow on the rest.
_GROUP = 4


class Costs(NamedTuple):
    """In units of the time for one token alone, which has a kernel of its own."""

    call: float
    group: float
    rest: float  # for each token beyond the last whole group

    def of(self, tokens: int) -> float:
        """When it is run in the quickest way."""
        return min(tokens, self._at_once(tokens), self._at_once(self._rounded(tokens)))

    def is_split(self, tokens: int) -> bool:
        """Whether a call for each token is quickest."""
        return self.of(tokens) == tokens

    def padding(self, tokens: int) -> int:
        """How many more tokens would make the call quicker."""
        rounded = self._rounded(tokens)
        return (
            rounded - tokens if self._at_once(rounded) < min(tokens, self._at_once(tokens)) else 0
        )

    def _at_once(self, tokens: int) -> float:
        groups, rest = divmod(tokens, _GROUP)
        return self.call + groups * self.group + rest * self.rest

    @staticmethod
    def _rounded(tokens: int) -> int:
        return tokens + -tokens % _GROUP


# Measured on an x86-64 core, with SmolLM2-360M and with layers of the size of Llama 3.2 1B's.
_FLOATS = Costs(1.1, 0.8, 0.2)
_BLOCKS = Costs(2.8, 1.45, 1.0)
_REPACKED = Costs(0.9, 1.5, 0.85)
_K_QUANTS = Costs(0.6, 2.2, 0.65)
# Not measured. A GPU is bound by reading the weights, for dozens of tokens as for one.
_GPU = Costs(1.0, 0.16, 0.04)


def costs_of(llm: Any) -> Costs:
    if llm.model_params.n_gpu_layers and llama_cpp.llama_supports_gpu_offload():
        return _GPU
    kind = llama_cpp.llama_model_ftype(llm.model) & ~llama_cpp.LLAMA_FTYPE_GUESSED
    if kind in _kinds("ALL_F32", "MOSTLY_F16", "MOSTLY_BF16"):
        return _FLOATS
    is_arm = platform.machine().lower() in ("arm64", "aarch64")
    if kind in _kinds("MOSTLY_Q4_0", "MOSTLY_IQ4_NL", *["MOSTLY_Q8_0"] * is_arm):
        return _REPACKED
    # A K-quant needs rows of a multiple of 256 weights, and others are stored as Q5_0 or Q8_0.
    is_plain = kind in _kinds("MOSTLY_Q8_0", "MOSTLY_Q5_0") or llm.n_embd() % 256
    return _BLOCKS if is_plain else _K_QUANTS


def _kinds(*names: str) -> list[int]:
    return [getattr(llama_cpp, f"LLAMA_FTYPE_{name}") for name in names]
