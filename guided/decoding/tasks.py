"""What the loop needs of the work that it runs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

from guided.decoding.backend import Logits
from guided.fsm.draft.drafter import Draft


class Task(ABC):
    """One sequence's work. A position is an index into `tokens`, or into a draft after them."""

    tokens: list[int]
    is_done = False
    sits_out = False  # while another thread is at work on it
    error: Exception | None = None
    # Whether its job is yet to add tasks that begin with the `kept` tokens.
    is_prefix_needed: Callable[[], bool] | None = None
    # How many of its first tokens so many tasks have that they are worth waiting for, however few.
    shared = 0
    on_end: Callable[[], object] | None = None  # for work that goes on outside a loop

    @property
    def first_scored(self) -> int:
        """It needs no logits before this position, so the tokens up to there may be shared."""
        return len(self.tokens) - 1

    @property
    def kept(self) -> int:
        """How many of its tokens a later task may begin with."""
        return len(self.tokens)

    def propose(self, most: int) -> Draft:
        return Draft([], [])

    @abstractmethod
    def positions(self, draft: list[int]) -> list[int]:
        """Those after which it wants logits."""

    @abstractmethod
    def take(self, draft: list[int], logits: Mapping[int, Logits]) -> None:
        """Use the logits, which are by position."""

    def end(self, error: Exception | None = None) -> None:
        """Any thread may call it. The loop frees the sequence at its next step."""
        self.error = self.error or error
        self.is_done = True
        if self.on_end is not None:
            self.on_end()
