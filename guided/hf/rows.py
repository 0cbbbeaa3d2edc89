"""Follows the rows of a batch from one decoding step to the next.

`generate()` shows a processor nothing but token ids. Beam search reorders the rows, assisted
decoding takes tokens back, and nothing announces a new call. So a row is known by the tokens
generated in it, never by its place in the batch.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from guided import Index, Matcher

TokenIds = NDArray[np.int64]


@dataclass(frozen=True)
class Row:
    """The tokens generated in one row, and a matcher that has taken all those it could."""

    tokens: TokenIds
    matcher: Matcher
    taken: int

    @property
    def is_dead(self) -> bool:
        """Whether it holds a forbidden token, as a spare beam or a row stopped early does."""
        return self.taken < len(self.tokens) and not self.matcher.is_finished

    @property
    def is_running(self) -> bool:
        return self.taken == len(self.tokens) and not self.matcher.is_finished

    def branch(self, tokens: TokenIds) -> Row:
        """Make the row for `tokens`, which but for their last are a prefix of this row's."""
        kept = max(len(tokens) - 1, 0)
        if kept > self.taken or (kept == self.taken and self.matcher.is_finished):
            return Row(tokens, self.matcher, self.taken)
        matcher = self.matcher.fork()
        if kept < self.taken:
            matcher.rollback(self.taken - kept)
        advanced = len(tokens) > 0 and matcher.advance(int(tokens[-1]))
        return Row(tokens, matcher, kept + advanced)


class Batch:
    """The rows of one `generate()` call, as they were at its latest step."""

    def __init__(self, index: Index, prompts: TokenIds) -> None:
        self._prompts = prompts
        self._length = 0
        self.rows = [Row(prompts[0, :0], index.matcher(), taken=0)] * len(prompts)

    def follow(self, input_ids: TokenIds) -> bool:
        """Move on to the step that `input_ids` shows. False if it is not a step of this call."""
        prompt_length = self._prompts.shape[1]
        if not np.array_equal(input_ids[:, :prompt_length], self._prompts):
            return False
        generated = input_ids[:, prompt_length:]
        length = generated.shape[1]

        # Whether it goes forward or back, a step adds one token to something already seen.
        kept = max(length - 1, 0)
        parents = {row.tokens[:kept].tobytes(): row for row in self.rows}
        rows = []
        for tokens in generated:
            parent = parents.get(tokens[:kept].tobytes())
            if parent is None:
                return False
            rows.append(parent.branch(tokens))

        # Decoding goes back only to take a token that the mask allowed. Otherwise this is a new
        # prompt that happens to start like the last one.
        if length <= self._length and all(row.is_dead for row in rows):
            return False
        self._length = length
        self.rows = rows
        return True
