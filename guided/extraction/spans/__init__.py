"""Finds where in a text each value stands."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from guided.extraction.result import Span


class Wanted(NamedTuple):
    path: tuple[str | int, ...]  # keys and indexes from the root
    value: str | int | float | Decimal  # JSON data, as the model wrote it: a date is an ISO string
    words: str = ""  # the schema's title and description of it


def locate(text: str, wanted: Sequence[Wanted]) -> list[Span | None]:
    """The span of each value, or None. `wanted` is in the order in which they were written."""
    uses: Counter[str] = Counter()
    spans: list[Span | None] = []
    for one in wanted:
        pattern = r"\s+".join(map(re.escape, str(one.value).split()))
        found = list(re.finditer(rf"(?i)(?<!\w){pattern}(?!\w)", text)) if pattern else []
        spans.append(Span(*found[uses[pattern] % len(found)].span()) if found else None)
        uses[pattern] += 1
    return spans
