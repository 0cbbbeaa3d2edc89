"""Fits an index to a token limit: by refusing the request, or as nearly as can be done."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import SupportsIndex

from guided.errors import BudgetError, GuidedError
from guided.fsm.index import Index
from guided.fsm.matcher import Matcher


def check_budget(
    budget: object, name: str, indexes: Sequence[Index | None], *, needs_end: bool = True
) -> int | None:
    """Give the budget as an int, once every index is seen to have an output that fits in it.

    Without `needs_end` only the text must fit, so that one token can pick yes or no.
    """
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
            if needs_end or error.needed != count + 1:
                failures.append((place, error))
    if not failures:
        return count
    # The hungriest one, so that the number in the message does for all of them.
    place, worst = max(failures, key=lambda failure: failure[1].needed or math.inf)
    where = name if len(indexes) == 1 else f"{name}, for constraint {place}"
    raise BudgetError(f"{where}: {worst}", worst.needed)


def matcher_within(index: Index, budget: int | None) -> Matcher:
    """If nothing fits, head for the shortest output, which the engine will cut off."""
    try:
        return index.matcher(budget)
    except BudgetError as error:
        return index.matcher(error.needed)
