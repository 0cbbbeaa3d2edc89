"""Follows the rows of a batch from one decoding step to the next.

Beam search reorders the rows and assisted decoding takes tokens back, so a row is known by the
tokens generated in it, never by its place. It takes few of them: each row of a step is a row of
the last step, perhaps cut short, and one more token. The columns at which those rows first differ,
the *forks*, say which one, and there are fewer forks than rows however long the rows get.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from guided import Index, Matcher


@dataclass(frozen=True)
class Row:
    """A matcher that has taken all it could of a row's generated tokens. None for a free row."""

    matcher: Matcher | None
    length: int = 0
    taken: int = 0

    @property
    def is_dead(self) -> bool:
        """Whether it holds a forbidden token, as a spare beam or a row stopped early does."""
        return self.matcher is not None and not self.matcher.is_finished and not self.is_running

    @property
    def is_running(self) -> bool:
        if self.matcher is None:
            return False
        return self.taken == self.length and not self.matcher.is_finished

    def branch(self, kept: int, token: int) -> Row:
        """Make the row that has the first `kept` tokens of this one, and then `token`."""
        matcher = self.matcher
        if matcher is None or kept > self.taken or (kept == self.taken and matcher.is_finished):
            return Row(matcher, kept + 1, self.taken)
        matcher = matcher.fork()
        if kept < self.taken:
            matcher.rollback(self.taken - kept)
        return Row(matcher, kept + 1, kept + matcher.advance(token))


class Batch:
    """The rows of one `generate()` call, as they were at its latest step."""

    def __init__(
        self, indexes: Sequence[Index | None], rows: int, prompt_length: int, budget: int | None
    ) -> None:
        self._indexes = indexes
        self._budget = budget
        self.prompt_length = prompt_length
        self.length = prompt_length
        self.rows = [
            Row(self.new_matcher(place))
            for place in range(len(indexes))
            for _ in range(rows // len(indexes))
        ]
        self.last_tokens: list[int] = []
        self._rows_per_constraint = rows // len(indexes)
        self._forks: list[int] = []
        self._tokens_at_forks: list[list[int]] = [[] for _ in self.rows]

    def new_matcher(self, place: int) -> Matcher | None:
        """A matcher like the one that the rows of a constraint began with."""
        index = self._indexes[place]
        return None if index is None else index.matcher(self._budget)

    def could_reach(self, rows: int, length: int) -> bool:
        """Whether the next step could have ids of this shape."""
        return rows == len(self.rows) and self.prompt_length < length <= self.length + 1

    def columns(self, length: int) -> list[int]:
        """The columns that `follow` needs of a step with `length` ids a row: forks, then last."""
        return [*self._forks[: bisect_left(self._forks, length - 1)], length - 1]

    def follow(self, length: int, tokens: list[list[int]]) -> bool:
        """Move on to the step that has `tokens` in its `columns`. False if it is no such step."""
        columns = self.columns(length)
        forks = len(columns) - 1
        parents = {
            (number // self._rows_per_constraint, *known[:forks]): self.rows[number]
            for number, known in enumerate(self._tokens_at_forks)
        }
        rows = []
        for number, (*known, token) in enumerate(tokens):
            parent = parents.get((number // self._rows_per_constraint, *known))
            if parent is None:
                return False
            rows.append(parent.branch(length - 1 - self.prompt_length, token))

        places = _first_differences(tokens)
        self._forks = [columns[place] for place in places]
        self._tokens_at_forks = [[row[place] for place in places] for row in tokens]
        self.length = length
        self.rows = rows
        self.last_tokens = [row[-1] for row in tokens]
        return True


def _first_differences(tokens: list[list[int]]) -> list[int]:
    """Give each place at which some two rows first differ. Sorted, such rows are neighbours."""
    places = set()
    for row, neighbour in pairwise(sorted(tokens)):
        if row != neighbour:
            places.add(next(n for n, token in enumerate(row) if token != neighbour[n]))
    return sorted(places)
