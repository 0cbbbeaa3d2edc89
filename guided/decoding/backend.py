"""What the loop needs of an engine."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Logits: TypeAlias = NDArray[np.float32]


class Feed(NamedTuple):
    """Tokens to add to one sequence."""

    sequence: int
    tokens: list[int]

    scored: list[int]
    """The places in `tokens` after which logits are wanted, in order. There may be none."""


class Backend(ABC):
    """A model and its cache of token sequences, which are numbered from 0 and begin empty.

    The loop calls it from one thread at a time, though not always from the same one.
    """

    width: int
    """The number of logits for a token."""

    context: int | None = None
    """The most tokens that a sequence can have."""

    max_sequences: int = 64

    max_prefill: int = 512
    """The most tokens of prompts in a call, so that a long one holds up the others only so long."""

    max_draft: int = 32
    """How many of the tokens that it was last fed `truncate` can always take back."""

    weights_version: int = 0
    """A backend whose model may change raises it, by the first `score` with the new weights."""

    @abstractmethod
    def score(self, feeds: Sequence[Feed]) -> Logits:
        """Add the tokens, and give a row of logits for each scored place of each feed, in order.

        The loop may write to the rows, and is done with them before it calls again. If this raises,
        the loop truncates the sequences to their earlier lengths, and tries with fewer. For a
        `MemoryError`, it first frees the prefixes that it was keeping.
        """

    @abstractmethod
    def truncate(self, sequence: int, length: int) -> int:
        """Drop all but the first `length` tokens. Return how many are left.

        That may be fewer, if a recurrent state cannot go back. The loop feeds the rest again.
        """

    def share(self, source: int, target: int, length: int) -> int:
        """Give the empty `target` up to `length` first tokens of `source`. Return how many."""
        return 0

    def cost(self, tokens: int) -> float:
        """The time of a call on so many tokens, in any unit. It decides how long drafts are.

        It must not come from a clock, or a program's output could change from run to run.
        """
        return 1 + tokens / 24
