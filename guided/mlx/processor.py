"""The logits processor that mlx-lm's own loops call at every step."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import Any

import mlx.core as mx
import numpy as np

from guided import Constraint, Matcher, allocate_bitmask
from guided.decoding.budgets import check_budget
from guided.decoding.follower import Follower, Row, TokenIds
from guided.decoding.guarded import fill_only
from guided.decoding.indexes import Indexes
from guided.errors import ConstraintError, GuidedError

# Far more than any draft has tokens, or any batch rows.
_REMEMBERED_STEPS = 4096


class LogitsProcessor:
    """One of mlx-lm's `logits_processors`. Only the packed mask goes to MLX.

    It serves prompts in turn. In a batch, each row needs a `clone()`. `max_tokens` is a budget.
    """

    def __init__(
        self,
        constraint: Constraint,
        tokenizer: object,
        eos_token_ids: int | Sequence[int] | None = None,
        *,
        max_tokens: int | None = None,
    ) -> None:
        if constraint is None:
            raise ConstraintError("no constraint was given")
        self._indexes = Indexes([constraint], tokenizer, eos_token_ids)
        self.vocabulary = self._indexes.vocabulary
        self._budget = check_budget(
            max_tokens, "max_tokens", self._indexes.fit(self.vocabulary.size)
        )
        self._forget()

    def clone(self) -> LogitsProcessor:
        """For another row, with the same compiled constraint."""
        twin = copy.copy(self)
        twin._forget()
        return twin

    def _forget(self) -> None:
        self._follower = Follower(_REMEMBERED_STEPS)
        self._latest: TokenIds = np.empty(0, np.int64)
        self._may_rewind = False

    def __call__(self, token_ids: Any, logits: Any) -> Any:
        width = logits.shape[-1]
        matcher = self._find_matcher(np.array(token_ids, np.int64), width)
        bitmask = allocate_bitmask(1, width)
        if matcher.is_finished:  # The engine asks once more before it sees the end.
            fill_only(bitmask, 0, min(self.vocabulary.eos_token_ids))
        else:
            matcher.fill_bitmask(bitmask)
        words = mx.array(bitmask[0].view(np.uint32))
        bits = (words[:, None] >> mx.arange(32, dtype=mx.uint32)) & 1
        return mx.where(bits.reshape(-1)[:width], logits, mx.array(-math.inf, logits.dtype))

    def _find_matcher(self, ids: TokenIds, width: int) -> Matcher:
        """Ids that are no step from any earlier ones are a prompt."""
        if ids.ndim != 1:
            raise GuidedError(f"token_ids must be those of one sequence, not of shape {ids.shape}")
        if (row := self._follower.step(ids)) is None:
            (index,) = self._indexes.fit(width)
            assert index is not None
            # With a draft model the ids begin at the prompt's last token, and go back and forth.
            row, self._may_rewind = Row(index.matcher(self._budget)), len(ids) == 1
        elif not (self._may_rewind or np.array_equal(ids[:-1], self._latest)):
            raise GuidedError("these ids are another row's: give each its own processor.clone()")
        self._follower.remember(ids, row)
        self._latest = ids
        if row.refused is not None or not (row.is_running or self._may_rewind):
            self._forget()  # The next prompt may hold this output.
        return row.checked_matcher("the logits are NaN, or something overruled the mask")
