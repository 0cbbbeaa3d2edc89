"""A matcher whose output is complete within a number of tokens."""

from __future__ import annotations

import math
from typing import Any, SupportsIndex

from guided.errors import BudgetError, GenerationError
from guided.fsm.budget.builder import Completion
from guided.fsm.budget.filter import BudgetFilter
from guided.fsm.dfa import Dfa
from guided.fsm.language.lengths import MAX_LENGTH
from guided.fsm.matcher import Matcher, NewMatcher, as_integer
from guided.fsm.scan.token_sets import Mask, TokenSets
from guided.fsm.state import DfaState


class BudgetMatcher(Matcher):
    """Allows a token only if a known completion still fits after it."""

    __slots__ = ("_filter", "_max_tokens", "_room")

    def __init__(
        self,
        dfa: Dfa,
        state: DfaState,
        new: NewMatcher,
        budget_filter: BudgetFilter,
        max_tokens: int,
    ) -> None:
        super().__init__(dfa, state, new)
        self._filter = budget_filter
        self._max_tokens = max_tokens
        self._room = max_tokens - 2  # at the start: the next token and the last do not count

    def check_budget(self) -> None:
        if self._max_tokens > 0 and not self._is_empty(self._filtered_mask()):
            return
        needed = 1 + self._filter.fewest_tokens(self._state)
        if needed == math.inf:
            raise BudgetError(
                f"no output of up to {MAX_LENGTH:,} bytes was found, and no longer one can be "
                "fitted to a token budget"
            )
        if needed > self._max_tokens:
            raise BudgetError(
                f"a budget of {self._max_tokens:,} tokens is too small: the shortest output needs "
                f"{needed:,.0f}, with end-of-sequence",
                int(needed),
            )

    @property
    def max_tokens(self) -> int:
        return self._max_tokens

    @property
    def is_pressed(self) -> bool:
        mask = self._filtered_mask()
        if mask is None or not self._is_empty(mask):
            return mask is not None
        row, extras = self._state.mask or self._dfa.find_mask(self._state)
        return {*TokenSets.tokens(row), *extras} != {self._plan().token}

    def fill_bitmask(self, bitmask: Any, row: int = 0) -> None:
        if (mask := self._filtered_mask()) is None:
            Matcher.fill_bitmask(self, bitmask, row)
        else:
            self._view_of(bitmask, row).fill(self._never_empty(mask))

    def advance(self, token_id: SupportsIndex) -> bool:
        if (mask := self._filtered_mask()) is None:
            return Matcher.advance(self, token_id)
        token = as_integer(token_id, "token_id")
        shared, extras = self._never_empty(mask)
        if token not in extras and not (
            0 <= token < self._dfa.size and TokenSets.holds(shared, token)
        ):
            return False
        self._take(token)
        return True

    def _filtered_mask(self) -> Mask | None:
        """None if the budget takes nothing away."""
        state = self._state
        room = self._room - self._earlier_count - len(self._tokens)
        ample = self._filter.ample_rooms.get(state.number)
        if ample is None:
            ample = self._filter.find_ample_room(state)
        return None if room >= ample else self._filter.budget_mask(state, room).mask

    def _is_empty(self, mask: Mask | None) -> bool:
        return mask is not None and self._filter.is_empty(mask)

    def _never_empty(self, mask: Mask) -> Mask:
        """Groups of tokens are judged by their worst case, so it can happen that none passes."""
        return (mask[0], (self._plan().token,)) if self._is_empty(mask) else mask

    def _plan(self) -> Completion:
        """A completion that fits: at worst, the one promised when a token last passed."""
        earlier = self.fork()
        dictated = 0
        while not earlier._fits(completion := self._filter.completion(earlier._state)):
            if not earlier.token_count:
                break
            token = earlier._last_token()
            earlier.rollback()
            if not self._is_empty(earlier._filtered_mask()):
                completion = self._filter.promise(earlier._state, token)
                break
            dictated += 1
        for _ in range(dictated if dictated < completion.count < math.inf else 0):
            completion = completion.after
        if not self._fits(completion):
            raise GenerationError("no way was found to finish the output within its token budget")
        return completion

    def _fits(self, completion: Completion) -> bool:
        return self.token_count + completion.count < self._max_tokens

    def _unused_twin(self) -> BudgetMatcher:
        return BudgetMatcher(self._dfa, self._state, self._new, self._filter, self._max_tokens)
