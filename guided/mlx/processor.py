"""The logits processor that mlx-lm's own loops call at every step."""

from __future__ import annotations

import copy
import math
from collections import OrderedDict
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import mlx.core as mx
import numpy as np

from guided import Constraint, Matcher, allocate_bitmask
from guided.decoding.budgets import check_budget
from guided.decoding.guarded import fill_only
from guided.decoding.indexes import Indexes
from guided.errors import ConstraintError, GenerationError, GuidedError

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
        self._matchers: OrderedDict[bytes, Matcher] = OrderedDict()  # the latest call's last
        self._may_rewind = False

    def __call__(self, token_ids: Any, logits: Any) -> Any:
        width = logits.shape[-1]
        matcher, bitmask = (
            self._find(np.array(token_ids, np.int64), width),
            allocate_bitmask(1, width),
        )
        if matcher.is_finished:  # The engine asks once more before it sees the end.
            fill_only(bitmask, 0, min(self.vocabulary.eos_token_ids))
        else:
            matcher.fill_bitmask(bitmask)
        words = mx.array(bitmask[0].view(np.uint32))
        bits = (words[:, None] >> mx.arange(32, dtype=mx.uint32)) & 1
        return mx.where(bits.reshape(-1)[:width], logits, mx.array(-math.inf, logits.dtype))

    def _find(self, ids: Any, width: int) -> Matcher:
        if ids.ndim != 1:
            raise GuidedError(f"token_ids must be those of one sequence, not of shape {ids.shape}")
        digest = blake2b(ids[:-1].tobytes(), digest_size=16)
        before, latest = digest.digest(), next(reversed(self._matchers), None)
        digest.update(ids[-1:].tobytes())
        if (parent := self._matchers.get(before)) is None:
            # With a draft model the ids begin at the prompt's last token, and go back and forth.
            matcher, self._may_rewind = self._start(width), len(ids) == 1
        elif before != latest and not self._may_rewind:
            raise GuidedError("these ids are another row's: give each its own processor.clone()")
        elif not (matcher := parent.fork()).is_finished and not matcher.advance(int(ids[-1])):
            self._forget()
            raise GenerationError(
                f"token {parent.token_count} of the output (id {ids[-1]}) is one that the "
                "constraint forbids: the logits are NaN, or something overruled the mask"
            )
        self._matchers[key := digest.digest()] = matcher
        self._matchers.move_to_end(key)
        if len(self._matchers) > _REMEMBERED_STEPS:
            self._matchers.popitem(last=False)
        if matcher.is_finished and not self._may_rewind:
            self._forget()
        return matcher

    def _start(self, width: int) -> Matcher:
        (index,) = self._indexes.fit(width)
        assert index is not None
        return index.matcher(self._budget)
