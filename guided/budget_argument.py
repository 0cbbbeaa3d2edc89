"""Checks a token budget that an integration is given, and blames the argument that carried it."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import SupportsIndex

from guided.errors import BudgetError, GuidedError
from guided.fsm.index import Index


def check_budget(budget: object, name: str, indexes: Sequence[Index | None]) -> int | None:
    """Give the budget as an int, once every index is seen to have an output that fits in it."""
    if budget is None:
        return None
    if isinstance(budget, bool) or not isinstance(budget, SupportsIndex) or int(budget) < 1:
        raise GuidedError(f"{name} must be a whole number, at least 1, or None, not {budget!r:.60}")
    count = operator.index(budget)
    failures = []
    for place, index in enumerate(indexes):
        try:
            if index is not None:
                index.matcher(count)
        except BudgetError as error:
            failures.append((place, error))
    if not failures:
        return count
    # The hungriest one, so that the number in the message does for all of them.
    place, worst = max(failures, key=lambda failure: failure[1].needed or float("inf"))
    where = name if len(indexes) == 1 else f"{name}, for constraint {place}"
    raise BudgetError(f"{where}: {worst}", worst.needed)
