"""Decides how much of each draft a model call is worth."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import accumulate
from operator import mul

from guided.fsm.draft.drafter import Draft


def trim(drafts: Sequence[Draft], fed: int, cost: Callable[[int], float]) -> list[list[int]]:
    """Keep the likeliest draft tokens, as many as give the most right tokens for the time.

    The call has `fed` tokens without them.
    """
    rows = len(drafts)
    offers = sorted(
        (-chance, row)
        for row, draft in enumerate(drafts)
        for chance in accumulate(draft.chances, mul)
    )
    if not offers:
        return [[] for _ in drafts]
    expected = list(accumulate((-chance for chance, _ in offers), initial=float(rows)))
    # A prefill takes its time with or without drafts.
    prefill = cost(fed) - cost(rows)
    count = max(range(len(expected)), key=lambda n: expected[n] / (cost(fed + n) - prefill))
    lengths = Counter(row for _, row in offers[:count])
    return [draft.tokens[: lengths[row]] for row, draft in enumerate(drafts)]
