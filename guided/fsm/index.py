"""The engine's public face: one constraint on one vocabulary."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from guided.fsm.budget.filter import BudgetFilter
from guided.fsm.budget.matcher import BudgetMatcher
from guided.fsm.dfa import Dfa
from guided.fsm.matcher import Matcher, as_integer


class Index:
    """Shared by any number of sequences and threads. `guided.compile` makes one."""

    def __init__(self, dfa: Dfa, recipe: tuple[Callable[..., Index], tuple[Any, ...]]) -> None:
        """`recipe` is the call that makes this index, which is all that a pickle holds."""
        self.dfa = dfa
        self.size = dfa.size
        self._recipe = recipe
        self._filter: BudgetFilter | None = None

    def matcher(self, max_tokens: int | None = None) -> Matcher:
        """A matcher at the start of a new sequence.

        With `max_tokens`, whichever allowed tokens are picked, the output is valid and has ended
        within that many. End-of-sequence counts as one.
        """
        dfa = self.dfa
        if max_tokens is None:
            return Matcher(dfa, dfa.start_state(), self.matcher)
        if self._filter is None:
            self._filter = BudgetFilter(dfa.table, dfa.account, dfa.pruner)
        max_tokens = as_integer(max_tokens, "max_tokens")
        matcher = BudgetMatcher(dfa, dfa.start_state(), self.matcher, self._filter, max_tokens)
        matcher.check_budget()
        return matcher

    def __reduce__(self) -> tuple[Callable[..., Index], tuple[Any, ...]]:
        return self._recipe

    def __deepcopy__(self, memo: dict[int, object]) -> Index:
        return self
