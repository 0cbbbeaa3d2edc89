"""Notes where the caller's stopping criteria end a row.

`generate()` pads such a row, often with an end token, so afterwards it would look finished.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
import transformers


class Stops(transformers.StoppingCriteria):
    """Stands in for `criteria`. Rows are known by their ids, since beams change places."""

    def __init__(self, criteria: Iterable[Any]) -> None:
        self.criteria = transformers.StoppingCriteriaList(criteria)
        self._rows_by_length: dict[int, set[tuple[int, ...]]] = {}

    def __call__(self, input_ids: Any, scores: Any, **options: Any) -> Any:
        is_done: torch.Tensor = self.criteria(input_ids, scores, **options)
        for row in input_ids[is_done].tolist():
            self._rows_by_length.setdefault(len(row), set()).add(tuple(row))
        return is_done

    def find_length(self, row: list[int]) -> int | None:
        """How many ids, its prompt included, a row had when it was stopped. None if it was not."""
        lengths = sorted(self._rows_by_length)
        return next((n for n in lengths if tuple(row[:n]) in self._rows_by_length[n]), None)
