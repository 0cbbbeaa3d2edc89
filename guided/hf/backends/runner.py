"""What the ways to run a model have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch

from guided.decoding.backend import Feed
from guided.hf.backends.traits import Traits


class Runner(ABC):
    """As a `Backend`, but for one state of the weights, and in torch's terms."""

    def __init__(self, traits: Traits) -> None:
        self.traits, self.device = traits, traits.device

    @abstractmethod
    def score(self, feeds: Sequence[Feed]) -> list[torch.Tensor]:
        """The rows of logits, in any number of pieces."""

    @abstractmethod
    def truncate(self, sequence: int, length: int) -> int: ...

    @abstractmethod
    def share(self, source: int, target: int, length: int) -> int: ...

    def free_memory(self) -> None:  # noqa: B027
        """Give back what it holds in reserve."""

    def call(self, inputs: dict[str, Any], count: int, scored: list[int]) -> tuple[Any, Any]:
        """The logits at the scored places among the last `count` tokens, and the whole output."""
        wanted = scored or [count - 1]  # Not every kernel takes an empty matrix.
        places = [place - count for place in scored]
        if "logits_to_keep" in self.traits.takes:
            # An index would not be on the last layer's device.
            if self.traits.is_spread or wanted[0] + len(wanted) == count:
                inputs["logits_to_keep"] = count - wanted[0]
            else:
                inputs["logits_to_keep"] = torch.tensor(wanted, device=self.device)
                places = list(range(len(scored)))
        output = self.traits.model(**inputs | {"use_cache": True, "return_dict": True})
        logits = output.logits[0]
        return logits if len(logits) == len(places) else logits[places], output
